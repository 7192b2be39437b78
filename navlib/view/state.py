"""What a viewer shows at present: its result, frame, stage and layers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats
from navlib.completion.choosing import NAMES
from navlib.errors import NavlibError
from navlib.model.organ import Organ
from navlib.pipeline import register
from navlib.registration.result import Registration, checked_result
from navlib.view.layers import USUAL, checked_layers
from navlib.view.parts import DrawnModel, Structures
from navlib.view.scene import DEFORMED, RIGID, Scene, Truth

SIZE = (1600, 800)
SIDES = (320, 8192)


@dataclass(frozen=True, eq=False)
class Pane:
    """One of a viewer's panes, which share a camera. What is left out follows the viewer and its controls.

    Args:
        title: The heading. By default the name of the stage.
        caption: The line under it. By default the median distance from the capture to the surface.
        stage: From 0, pre-operative, through 1, rigidly aligned, to 2, deformed.
        layers: The only layers that this pane may show.
        result: Another registration of the same organ, to show in this pane.
        behind: Whether to look from the other side.

    Example:
        >>> panes = [navlib.view.Pane("Front"), navlib.view.Pane("Back", behind=True)]
        >>> viewer = navlib.view.Viewer(result, panes=panes)
    """

    title: str = ""
    caption: str = ""
    stage: float | None = None
    layers: Collection[str] | None = None
    result: Registration | None = None
    behind: bool = False


class ViewState:
    """The part of a `Viewer` that a window reads and changes."""

    def __init__(
        self,
        source: Organ | Registration | Sequence[Registration],
        *,
        structures: Structures | None = None,
        layers: Collection[str] = USUAL,
        panes: Sequence[Pane] = (),
        truth: Truth | None = None,
        table: Sequence[Sequence[str]] = (),
        register_again: Callable[[Floats], Registration] | None = None,
        size: tuple[int, int] = SIZE,
    ) -> None:
        if not SIDES[0] <= min(size) <= max(size) <= SIDES[1]:
            raise NavlibError(
                f"A size of {size[0]} by {size[1]} is out of range. Give {SIDES[0]} to {SIDES[1]} pixels."
            )
        self.results: Sequence[Registration] = []
        if not isinstance(source, Organ):
            many = hasattr(source, "__len__") and not isinstance(source, str)
            self.results = source if many else [checked_result(source)]  # type: ignore[assignment]
            if not len(self.results):
                raise NavlibError("There are no results to view. Give at least one.")
            source = checked_result(self.results[0]).organ
        self.model, self.truth, self.table, self.size = DrawnModel(source, structures), truth, table, size
        self.layers, self.stage = checked_layers(layers), DEFORMED
        self.panes = list(panes) or ([Pane(stage=RIGID), Pane()] if len(self.results) == 1 else [Pane()])
        self.can_pick = len(self.results) == 1 and self.results[0].capture is not None and not panes
        self.landmarks: Floats = np.empty((0, 2, 3))  # the picked pairs that `result` was registered with
        self._register_again = register_again or self._register
        # Until a tracker has found the organ, its frames may lie anywhere, and are nothing to aim the camera at.
        self.go_to(next((n for n, result in enumerate(self.results) if checked_result(result).trusted), 0))

    @property
    def result(self) -> Registration | None:
        """The registration on show, or `None` for an organ alone. After `rescue`, it is the new one."""
        return self.scene.result

    def go_to(self, frame: int) -> None:
        """Show another frame of a sequence.

        Args:
            frame: Its number, from 0.
        """
        if not 0 <= frame < max(len(self.results), 1):
            raise NavlibError(f"There is no such frame. This sequence has {len(self.results)}.")
        result = checked_result(self.results[frame]) if len(self.results) else None
        self.frame, self.scene = frame, Scene(self.model, result, truth=self.truth)

    def switch(self, layer: str) -> None:
        """Turn a layer on or off. `uncertainty` and `completion` would hide each other, so each turns the other off.

        Args:
            layer: A name in `LAYERS`.
        """
        self.layers ^= checked_layers([layer])
        if layer in (exclusive := {"uncertainty", "completion"}):
            self.layers -= exclusive - {layer}

    def rescue(self, pairs: Floats) -> None:
        """Register again with landmark correspondences, and show the new result.

        Args:
            pairs: (k, 2, 3) pairs of a model point and a patient point.
        """
        self.results, self.landmarks = [self._register_again(pairs)], pairs
        self.go_to(0)

    def _register(self, pairs: Floats) -> Registration:
        assert self.result is not None and self.result.capture is not None
        result = self.result
        completer = result.completer if result.completer in NAMES else "auto"  # a network is not stored with its result
        sensor = result.given.sensor if result.given else None  # the other hints led to the result that is being mended
        return register(
            result.organ, self.result.capture, sensor=sensor, landmarks=pairs, method=result.method, completer=completer
        )
