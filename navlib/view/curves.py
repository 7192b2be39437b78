"""The curves of a training run."""

from matplotlib.figure import Figure

from navlib.io.files import FilePath, atomic_path


def save_curves(history: list[dict[str, float]], path: FilePath) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    titles = {"training_loss": "training loss", "validation_chamfer_mm": "validation Chamfer L1, mm"}
    for axes, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        axes.plot([row["samples"] for row in history], [row[column] for row in history], marker=".")
        axes.set(xlabel="samples", title=title)
        axes.grid(alpha=0.3)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=110)
