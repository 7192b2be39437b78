"""`navlib train`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

Size = Annotated[str, typer.Option(metavar="small|paper", help="small learns in minutes on a CPU.")]
Seed = Annotated[int, typer.Option(metavar="S", help="The same seed gives the same examples and starting weights.")]
Samples = Annotated[int | None, typer.Option(metavar="N", help="Stop after this many examples.")]
Searches = Annotated[int, typer.Option(metavar="N", help="Captures to run the pose search on, and train from.")]
Precision = Annotated[str | None, typer.Option(metavar="32|bf16|16", help="Default: bf16 on a GPU, else 32.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Loader processes. Default: up to 8 for a GPU.")]


def train(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="A folder from `navlib simulate`, IntrA, PCN, ShapeNet-55, a folder of meshes, or generated-vessels.",
        ),
    ],
    network: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="msenet, adapointr, pointr, foldingnet, pcn, topnet, grnet, atlasnet, msn or sparenet."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The weights to write, *.safetensors.")],
    size: Size = "small",
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="Stop after this long. Default: 10, or the paper's epochs.")
    ] = None,
    samples: Samples = None,
    points: Annotated[
        tuple[int, int] | None, typer.Option(metavar="IN OUT", help="Default: 512 2048, or the paper's.")
    ] = None,
    frame: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="search (default for simulations), equivariant (for others), centred, paper."
        ),
    ] = None,
    views: Annotated[
        str | None, typer.Option(metavar="KIND", help="camera, crop, depth or stored. Default: the data's own.")
    ] = None,
    visible: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The share seen, in camera and crop views.")
    ] = None,
    rotation: Annotated[str, typer.Option(metavar="none|z|so3", help="For the frames centred and paper.")] = "none",
    noise: Annotated[float | None, typer.Option(metavar="MM", help="The most noise added to a cloud.")] = None,
    outliers: Annotated[float | None, typer.Option(metavar="SHARE", help="The most stray points in a cloud.")] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="PART", help="MSENet's ablations: multi-scope, partial-input.")
    ] = None,
    searches: Searches = 2000,
    batch: Annotated[int | None, typer.Option(metavar="N", help="Clouds a step on each device.")] = None,
    seed: Seed = 0,
    devices: Annotated[int, typer.Option(metavar="N", help="GPUs, or else CPU processes, on each node.")] = 1,
    nodes: Annotated[int, typer.Option(metavar="N", help="Machines, started by SLURM or torchrun.")] = 1,
    precision: Precision = None,
    workers: Workers = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Train again, and replace the model there.")] = False,
) -> None:
    """Train a completion network. After a stop, run the same command again to go on."""
    from navlib import completion

    augmentation = completion.Augmentation(views, visible, rotation, noise, outliers)
    budget, ablations = completion.Budget(minutes, samples), tuple(without or ())
    settings = completion.Settings(
        network.lower(), size, points, frame, augmentation, budget, batch, ablations, searches, seed
    )
    hardware = completion.Hardware(devices, nodes, precision, workers)
    record = completion.train(data, out, settings, hardware, overwrite=overwrite)
    if record is None:
        return
    best = min(row["validation_chamfer_mm"] for row in record["history"])
    typer.echo(
        f"Trained on {record['samples']:,} samples, {record['samples'] / record['seconds']:.0f} a second. "
        f"Validation Chamfer L1 {best:.3g} mm: {out}"
    )
    if find_spec("pyvista"):  # A GPU server may lack it. The curves are in a CSV file too.
        from navlib.view.curves import save_curves

        save_curves(record["history"], out.with_suffix(".curves.png"))
