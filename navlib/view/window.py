"""The panes together with their controls."""

from navlib.view.canvas import Canvas
from navlib.view.controls import Controls
from navlib.view.events import Events
from navlib.view.panes import Panes
from navlib.view.state import ViewState


class Window(Panes):
    def __init__(self, viewer: ViewState, *, off_screen: bool, sliders: bool = True) -> None:
        super().__init__(viewer, off_screen=off_screen)
        self.controls = Controls(self, buttons=not off_screen, sliders=sliders)
        self._events = None if off_screen else Events(self, self.controls)

    def _paint(self, canvas: Canvas) -> None:
        self._paint_panes(canvas, self.controls.paint(canvas))
