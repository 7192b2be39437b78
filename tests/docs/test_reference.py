import ast
import dataclasses
import inspect
import re
from pkgutil import resolve_name, walk_packages

import pytest

import navlib

# Their `__all__` serves other parts of navlib.
INTERNAL_PACKAGES = {"navlib.completion.networks", "navlib.cuda", "navlib.ops.cpu", "navlib.registration.baselines"}
# Members without an underscore that users are not promised.
INTERNAL_MEMBERS = {
    "Organ": "lattice samples modes learned stored_structures from_solid centre probes tissue zones diagonals "
    "probe_modes region_modes modes_at",
    "Registration": "uncertainty judged",
    "Convention": "of unless_stated factors",
    "DepthImage": "camera",
    "Completer": "name patient accuracy template complete_as_in_paper check",
    "Budget": "spent",
    "Results": "groups difference",
}


def entries(rows):
    """Each `name` or `name(parameters)` in the first column."""
    return [entry for row in rows for entry in re.findall(r"`([\w.]+)(\(.*?\))?`", row[0])]


@pytest.fixture(scope="module")
def listed(pages):
    """The full name of each entry of the reference, and its parameters if they are given."""
    page = pages["docs/reference.md"]
    return {
        f"{heading.strip('`')}.{name}": parameters
        for heading in page.sections()
        for name, parameters in entries(page.rows(heading))
    }


@pytest.fixture(scope="module")
def public():
    names = ["navlib", *(each.name for each in walk_packages(navlib.__path__, "navlib.") if each.ispkg)]
    packages = [resolve_name(name) for name in names if name not in INTERNAL_PACKAGES]
    return [f"{package.__name__}.{name}" for package in packages for name in getattr(package, "__all__", ())]


def members(kind):
    own = {name for name in vars(kind) if not name.startswith("_")}
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return own | {name for name in fields if not name.startswith("_")}


def check_parameters(name, written):
    """Their names, order, kinds and defaults must be the code's. `...` stands for any default."""
    (definition,) = ast.parse(f"def f{written}: ...").body
    scope = {}
    exec(ast.unparse(definition), scope)
    given = list(inspect.signature(scope["f"]).parameters.values())
    real = [each for each in inspect.signature(resolve_name(name)).parameters.values() if each.name != "self"]
    assert [(each.name, each.kind) for each in given] == [(each.name, each.kind) for each in real], name
    for ours, theirs in zip(given, real, strict=True):
        assert theirs.default is not theirs.empty if ours.default is ... else ours.default == theirs.default, name


def test_every_public_name_is_listed(listed, public):
    assert "navlib.io.read_cloud" in public
    assert [name for name in public if name not in listed] == []


def test_every_member_of_a_public_class_is_listed(listed, public):
    for name in public:
        if inspect.isclass(kind := resolve_name(name)):
            known = {*INTERNAL_MEMBERS.get(kind.__name__, "").split(), *re.findall(r"\w+", listed[name])}
            assert [each for each in members(kind) - known if f"{name}.{each}" not in listed] == [], name


def test_every_entry_exists_with_its_parameters(listed):
    for name, parameters in listed.items():
        owner, _, last = name.rpartition(".")
        assert hasattr(resolve_name(owner), last) or last in members(resolve_name(owner)), name
        if parameters:
            check_parameters(name, parameters)


@pytest.mark.parametrize(
    ("name", "heading", "module"),
    [
        ("docs/operations.md", "Operations", "navlib.ops"),
        ("docs/operations.md", "Metrics", "navlib.evaluation"),
        ("docs/simulation.md", "Your own loads", "navlib.simulation.loads"),
        ("docs/simulation.md", "The papers' partial clouds", "navlib.simulation.protocols"),
    ],
)
def test_the_tables_that_the_reference_points_to(pages, name, heading, module):
    calls = {call: parameters for call, parameters in entries(pages[name].rows(heading)) if parameters}
    assert calls and set(calls) >= set(getattr(resolve_name(module), "__all__", ()))
    for call, parameters in calls.items():
        check_parameters(f"{module}.{call}", parameters)


def test_every_diagnostic_and_sensor_field_is_explained(pages):
    for name, heading, kind in (
        ("docs/registration.md", "Trust", "navlib.registration.diagnostics.Diagnostics"),
        ("docs/simulation.md", "Sensors", "navlib.simulation.sensors.Sensor"),
    ):
        explained = {entry for entry, _ in entries(pages[name].rows(heading))}
        assert {field.name for field in dataclasses.fields(resolve_name(kind))} <= explained
