"""`navlib simulate`"""

from pathlib import Path
from typing import Annotated

import typer

from navlib.cli.options import Label, ModelOrOrgan, Space, Units, load_or_prepare


def simulate(
    model: ModelOrOrgan,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write. Cases already there are kept.")],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many deformations.")] = 1000,
    seed: Annotated[int, typer.Option(metavar="S", min=0, help="The same seed gives the same cases.")] = 0,
    size: Annotated[
        tuple[float, float], typer.Option(metavar="LOW HIGH", help="Mean deformation in mm, after the best rigid fit.")
    ] = (3.0, 8.0),
    kinds: Annotated[
        str,
        typer.Option(
            metavar="KIND,...",
            help="Any of instruments, packing, gravity and paper; for a liver also insufflation, tilt, retraction, "
            "mobilisation and perihepatic_packing, or anatomical for those five.",
        ),
    ] = "instruments,packing,gravity",
    front: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="L P S", help="The side that faces the surgeon; 0 -1 0 is anterior. Default: any side."),
    ] = None,
    spacing: Annotated[
        float | None, typer.Option(metavar="MM", help="Of the lattice. Default: about 10 for a liver.")
    ] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", min=1, help="Processes. Default: one a core.")] = None,
    label: Label = None,
    units: Units = None,
    space: Space = None,
) -> None:
    """Simulate deformations of an organ into a data set. Run it again to resume, or with a larger count to add more."""
    from navlib.simulation import generation
    from navlib.simulation.simulator import Recipe

    recipe = Recipe(kinds.lower().replace(",", " ").split(), size, front)
    organ = load_or_prepare(model, label, units, space)
    dataset = generation.simulate(
        organ.solid, out, count, seed=seed, recipe=recipe, spacing=spacing, anatomy=organ.anatomy, workers=workers
    )
    failures = dataset.failures()
    failed, solves = failures.total(), failures.total() + len(dataset)
    split = ", ".join(f"{len(dataset.split(name))} {name}" for name in ("train", "validation", "test"))
    typer.echo(f"{len(dataset)} deformations ({split}): {dataset.folder}")
    reasons = "".join(f"\n  {number} {reason}" for reason, number in failures.most_common())
    typer.echo(f"{failed} of {solves} solves failed ({failed / solves:.1%}) and were drawn again.{reasons}")
