"""Write reference.md from the docstrings of the public names: python docs/write_reference.py"""

import ast
import inspect
import re
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from docstring_parser import google

PAGE = Path(__file__).with_name("reference.md")
HEAD = """# Python reference

<!-- Generated from the docstrings. After changing one, run: python docs/write_reference.py -->

Every public name. What is not listed here is internal, and may change. Arrays are in millimetres and LPS, and a path is
a string or a `Path`. [Commands](commands.md) is the reference for the command line.

The examples take for granted `navlib`, `np`, `pv` and the names of their own section; a prepared `organ`, an
intra-operative point `cloud` and its registration `result`; a `tumour` mesh and `targets` in the model's frame; and the
files that they name.
"""
# Each package's `__all__` is public, and so are these names in its modules.
PACKAGES = {
    "navlib": "",
    "navlib.registration": "completing.Completion recording.Recording",
    "navlib.io": "",
    "navlib.output": "",
    "navlib.completion": "",
    "navlib.view": "screen.save_screenshot",
    "navlib.ops": "",
    "navlib.evaluation": "",
    "navlib.evaluation.registration": "",
    "navlib.simulation": """
        phantom.liver_phantom vessels.vessel_segment solid.solidify sampling.sample_inside simulator.Simulator
        simulator.Recipe generation.simulate dataset.Dataset lattice.embed elasticity.Body loads.Fixed loads.Displaced
        loads.Springs loads.Force loads.Gravity loads.Bed solver.solve solver.SolveError sensors.capture sensors.Sensor
        sensors.Noise sensors.scan camera.Camera protocols.crop protocols.random_crop protocols.depth_views
        protocols.TEST_VIEWPOINTS theatre.record theatre.Errors theatre.Recording anatomy.Anatomy""",
}
# Values have no docstring of their own.
VALUES = {
    "NETWORKS": "The [ten torch modules](completion.md#networks), by name.",
    "LAYERS": "The [layers](viewer.md#the-window), by name.",
    "TEST_VIEWPOINTS": "The eight viewpoints of [the papers' tests](simulation.md#the-papers-partial-clouds).",
}
# Members without an underscore that users are not promised.
INTERNAL = {
    "Organ": "from_solid centre probes tissue zones diagonals probe_modes region_modes modes_at "
    "zone_nearness distance_outside scale",
    "Registration": "of with_transform",
    "Body": "energy forces energy_and_forces under_pressure swelling_slopes at_nodes volume_ratios stiffness",
    "Camera": "project back_project",
    "Noise": "add",
    "Dataset": "has",
    "Recipe": "needs_anatomy",
    "State": "undeformed joined freed stepped region_centres",
    "Convention": "of unless_stated factors",
    "DepthImage": "camera",
    "Completer": "organ complete_as_in_paper check",
    "Budget": "spent",
    "Results": "groups difference",
}


def public_names() -> dict[str, list[str]]:
    """For each package, its public names, each class followed by its methods and properties."""
    found = {}
    for package, more in PACKAGES.items():
        own = getattr(resolve_name(package), "__all__", [])
        # Functions first, and exceptions last.
        names = [*sorted(own, key=lambda name: (name.endswith("Error"), name[0].isupper())), *more.split()]
        found[package] = [name + member for name in names for member in ["", *_members(f"{package}.{name}")]]
    return found


def _members(name: str) -> list[str]:
    if not inspect.isclass(kind := resolve_name(name)):
        return []
    bases = [base for base in kind.__mro__ if base.__module__.startswith("navlib.")]
    hidden = INTERNAL.get(kind.__name__, "").split()
    members = {
        member: None
        for base in bases
        for member, value in vars(base).items()
        if inspect.isfunction(value) or isinstance(value, classmethod | staticmethod | property | cached_property)
        if not member.startswith("_") and member not in hidden
    }
    return [f".{member}" for member in members]


def docstring(name: str) -> str:
    thing = resolve_name(name)
    text = VALUES.get(name.rpartition(".")[2]) or (thing.__doc__ if inspect.isclass(thing) else inspect.getdoc(thing))
    made_up = inspect.isclass(thing) and (text or "").startswith(f"{thing.__name__}(")  # by dataclass or NamedTuple
    return "" if made_up else inspect.cleandoc(text or "")


def parameters(thing: Any) -> list[inspect.Parameter] | None:
    """Those of a call, or None for what users do not call: values, exceptions, and classes with internal fields."""
    if not callable(thing):
        return None
    described = google.parse(inspect.cleandoc(thing.__doc__ or "")).params
    if inspect.isclass(thing) and not described:
        return None
    found = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
    has_args = any(each.args[0] == "param" for each in described)
    hides_some = not {each.name for each in found} <= {each.arg_name for each in described}
    return None if inspect.isclass(thing) and not has_args and (hides_some or not found) else found


class _Elided:
    def __repr__(self) -> str:
        return "..."


def _plain(parameter: inspect.Parameter) -> inspect.Parameter:
    """Without its annotation, and with `...` for a default that is long or no literal."""
    default = parameter.default
    if default is not parameter.empty:
        try:
            default = default if len(repr(ast.literal_eval(repr(default)))) <= 30 else _Elided()
        except (SyntaxError, ValueError):
            default = _Elided()
    return parameter.replace(annotation=parameter.empty, default=default)


def _entry(package: str, name: str) -> str:
    found = parameters(resolve_name(f"{package}.{name}"))
    call = "" if found is None else str(inspect.Signature(map(_plain, found))).replace("'", '"')  # type: ignore[arg-type]
    is_member = "." in name and inspect.isclass(resolve_name(f"{package}.{name.rpartition('.')[0]}"))
    parsed = google.parse(docstring(f"{package}.{name}"))
    parts = [f"{'####' if is_member else '###'} `{name}{call}`", parsed.description or ""]
    for kind, head in (("param", "parameter"), ("attribute", "attribute")):
        if rows := [
            f"| `{each.arg_name}` | {_cell(each.description)} |" for each in parsed.params if each.args[0] == kind
        ]:
            parts.append("\n".join([f"| {head} | meaning |", "|---|---|", *rows]))
    parts += [f"**{each.args[0].title()}:** {_returned(each)}" for each in parsed.many_returns]
    parts += [f"**Raises `{each.type_name}`:** {_cell(each.description)}" for each in parsed.raises]
    parts += [f"```pycon\n{each.description}\n```" for each in parsed.examples]
    return "\n\n".join(part.strip() for part in parts if part)


def _returned(section: Any) -> str:
    """The parser takes whatever precedes a colon for a type."""
    return _cell(": ".join(filter(None, [section.type_name, section.description])))


def _cell(text: str | None) -> str:
    return re.sub(r"\s+", " ", text or "").replace("|", r"\|")


def reference() -> str:
    parts = [HEAD.strip()]
    for package, names in public_names().items():
        parts += [f"## `{package}`", docstring(package), *(_entry(package, name) for name in names)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
