"""Pictures of one case's completions. They need no display and no OpenGL."""

import numpy as np
from matplotlib.figure import Figure

from navlib import ops
from navlib.arrays import Floats
from navlib.evaluation.registration.scoring import Example

CAPTURE_COLOUR, ORGAN_COLOUR = "#d55e00", "0.85"
MARKER_AREA = 70_000.0  # in points^2, shared by a cloud's markers, so that its near side hides its far side
PLANE_NEIGHBOURS = 8


def completion_picture(example: Example) -> Figure:
    """A column for the capture and for each completion, seen from the capture's side and from the hidden side."""
    whole, clouds = example.fitted if example.truth is None else example.truth, example.completions
    centre = whole.mean(axis=0)
    axes = _view_axes(whole - centre, example.capture.mean(axis=0) - centre)
    errors = {
        name: each.errors if example.truth is None else surface_gaps(each.points, example.truth)
        for name, each in clouds.items()
    }
    # The middle completion sets the scale, so that one failure does not flatten the colours of the rest.
    top = max(np.ceil(np.median([np.percentile(values, 98) for values in errors.values()])), 1)
    figure = Figure((2.5 * (len(clouds) + 1) + 1, 4.4), layout="constrained")
    panels = figure.subplots(2, len(clouds) + 1, sharex=True, sharey=True)
    for row, side, label in zip(panels, (1, -1), ("captured side", "hidden side"), strict=True):
        turn = axes * [side, 1, side]
        colours = np.repeat([ORGAN_COLOUR, CAPTURE_COLOUR], [len(whole), len(example.capture)])
        shown = [
            (np.vstack([whole, example.capture]), colours),
            *((clouds[name].points, errors[name]) for name in clouds),
        ]
        for panel, (points, values) in zip(row, shown, strict=True):
            x, y, depth = ((points - centre) @ turn).T
            order, scale = np.argsort(depth), {} if values is colours else {"vmin": 0, "vmax": top}
            size = MARKER_AREA / (len(whole) / 2 if values is colours else len(points))
            dots = panel.scatter(x[order], y[order], size, values[order], linewidths=0, rasterized=True, **scale)
            panel.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
        row[0].set_ylabel(label)
    reach = 1.1 * np.abs((whole - centre) @ axes).max(axis=0)
    panels[0, 0].set(xlim=(-reach[0], reach[0]), ylim=(-reach[1], reach[1]))
    titles = [f"{name}\nmean {values.mean():.1f} mm" for name, values in errors.items()]
    first = f"capture, on the\n{'fitted' if example.truth is None else 'true'} surface"
    for panel, title in zip(panels[0], [first, *titles], strict=True):
        panel.set_title(title, fontsize="medium", parse_math=False)
    label = "Expected error, mm" if example.truth is None else "Distance from the true surface, mm"
    figure.colorbar(dots, ax=panels, label=label, extend="max", shrink=0.8)
    return figure


def surface_gaps(points: Floats, surface: Floats) -> Floats:
    """Distances to a sampled surface. Along the local normal they do not grow with the gaps between its samples."""
    distances, nearest = ops.knn(points, surface, PLANE_NEIGHBOURS)
    patches = surface[nearest] - surface[nearest].mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(patches.mT @ patches)[1][..., 0]
    along = np.abs(np.vecdot(points - surface[nearest[:, 0]], normals))
    # Beyond a sharp edge the plane goes on, but the surface does not.
    return np.maximum(along, distances[:, 0] - np.linalg.norm(patches, axis=2).mean(axis=1))


def _view_axes(offsets: Floats, towards: Floats) -> Floats:
    """Right-handed columns: the organ's longest direction across the view, up, and towards the viewer."""
    _, _, (ahead, *across) = np.linalg.svd(towards[None])
    ahead = ahead * np.copysign(1, ahead @ towards)
    right = np.linalg.eigh(np.cov(across @ offsets.T))[1][:, 1] @ across
    return np.column_stack([right, np.cross(ahead, right), ahead])
