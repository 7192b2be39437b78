import ast
import dataclasses
import inspect
import re
import runpy
from pathlib import Path
from pkgutil import resolve_name, walk_packages
from types import SimpleNamespace

import pytest
from docstring_parser import google

import navlib

generator = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "docs/write_reference.py")))
PROMISED = Path(__file__).with_name("promised_names.txt").read_text(encoding="utf-8").splitlines()[1:]
# Their `__all__` serves other parts of navlib.
INTERNAL_PACKAGES = {
    "navlib.model.anatomy",
    "navlib.completion.networks",
    "navlib.cuda",
    "navlib.ops.cpu",
    "navlib.registration.baselines",
}


def entries(rows):
    """Each `name` or `name(parameters)` in the first column."""
    return [entry for row in rows for entry in re.findall(r"`([\w.]+)(\(.*?\))?`", row[0])]


@pytest.fixture(scope="module")
def listed():
    return [f"{package}.{name}" for package, names in generator.public_names().items() for name in names]


def check_parameters(name, written):
    """A call that was written for these parameters must mean the same. `...` stands for any default."""
    (definition,) = ast.parse(f"def f{written}: ...").body
    scope = {}
    exec(ast.unparse(definition), scope)
    given = inspect.signature(scope["f"]).parameters
    real = {key: each for key, each in inspect.signature(resolve_name(name)).parameters.items() if key != "self"}
    positional = [key for key, each in given.items() if each.kind == each.POSITIONAL_OR_KEYWORD]
    assert [key for key, each in real.items() if each.kind == each.POSITIONAL_OR_KEYWORD][
        : len(positional)
    ] == positional, name
    assert set(given) <= set(real), name
    for key, theirs in real.items():
        default = given[key].default if key in given else ...
        assert theirs.default is not theirs.empty if default is ... else default in (theirs.default, theirs.empty), name


def test_the_page_is_what_the_docstrings_give():
    is_current = generator.PAGE.read_text(encoding="utf-8") == generator.reference()
    assert is_current, "Run: python docs/write_reference.py"


def test_every_package_with_public_names_is_in_the_reference():
    packages = [each.name for each in walk_packages(navlib.__path__, "navlib.") if each.ispkg]
    exporting = {name for name in packages if hasattr(resolve_name(name), "__all__")}
    assert exporting - INTERNAL_PACKAGES - set(generator.PACKAGES) == set()


def test_every_public_name_has_a_docstring_with_its_parameters(listed):
    faults = []
    for name in listed:
        text, thing = generator.docstring(name), resolve_name(name)
        described = {each.arg_name.lstrip("*"): each.args[0] for each in google.parse(text).params}
        real = {each.name for each in generator.parameters(thing) or ()}
        if not text or not {key for key, kind in described.items() if kind == "param"} <= real <= set(described):
            faults.append(name)
    assert faults == []


def test_every_function_has_an_example(listed):
    functions = [name for name in listed if inspect.isroutine(resolve_name(name))]
    free = [name for name in functions if inspect.ismodule(resolve_name(name.rpartition(".")[0]))]
    assert "navlib.io.read_cloud" in free
    assert [name for name in free if ">>>" not in generator.docstring(name)] == []


@pytest.mark.parametrize("entry", PROMISED)
def test_a_name_of_the_last_release_works_where_it_was_and_is_still_documented(entry, listed):
    name, written = re.fullmatch(r"([\w.]+)(.*)", entry).groups()
    owner, _, last = name.rpartition(".")
    if name not in listed:  # a field, which its class describes
        assert last in [each.arg_name for each in google.parse(generator.docstring(owner)).params]
        source = "".join(inspect.getsource(base) for base in resolve_name(owner).__mro__ if "navlib" in base.__module__)
        assert re.search(rf"^    {last}\b|\bself\.{last}\b", source, re.MULTILINE)
    if written:
        check_parameters(name, written)
        assert generator.parameters(resolve_name(name)) is not None


@pytest.mark.parametrize(
    ("name", "heading", "module"),
    [
        ("docs/operations.md", "Operations", "navlib.ops"),
        ("docs/operations.md", "Metrics", "navlib.evaluation"),
        ("docs/simulation.md", "Your own loads", "navlib.simulation.loads"),
        ("docs/simulation.md", "The papers' partial clouds", "navlib.simulation.protocols"),
    ],
)
def test_the_calls_in_the_tables_of_other_pages(pages, name, heading, module):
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
