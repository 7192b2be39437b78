"""The mouse and the keys. A drag that starts on no control turns the camera."""

from collections.abc import Callable
from functools import partial

import numpy as np
from vtkmodules.vtkCommonCore import vtkCommand
from vtkmodules.vtkInteractionStyle import vtkInteractorStyleTrackballCamera

from navlib.errors import NavlibError
from navlib.view.controls import Control, Controls
from navlib.view.panes import Panes

CLICK_PIXELS = 4  # a press that moves farther is a drag


class Events:
    def __init__(self, window: Panes, controls: Controls) -> None:
        self.window, self._controls, interactor = window, controls, window.plotter.iren
        assert interactor
        self._interactor, self._camera = interactor.interactor, vtkInteractorStyleTrackballCamera()
        self._camera.AutoAdjustCameraClippingRangeOff()  # linked panes would each clip to their own contents
        self._held: Control | None = None
        self._pressed_at = (0, 0)
        self._keys: dict[str, Callable[[], None]] = {
            "l": window.pick_or_return,
            "u": window.picking.undo,
            "return": window.register_again,
            "kp_enter": window.register_again,
            "space": window.play_or_pause,
            "left": partial(window.step, -1),
            "right": partial(window.step, 1),
            "r": window.reset_view,
        }
        interactor.clear_key_event_callbacks()
        interactor.style = self._camera
        # An observer of a style takes the place of what the style would do.
        for event, handler in {
            "LeftButtonPressEvent": self._press,
            "LeftButtonDoubleClickEvent": self._press,
            "MouseMoveEvent": self._move,
            "LeftButtonReleaseEvent": self._release,
            "KeyPressEvent": self._key,
            "CharEvent": lambda *_: None,
        }.items():
            self._camera.AddObserver(vtkCommand.GetEventIdFromString(event), handler)
        self._interactor.AddObserver("TimerEvent", self._tick)

    def _position(self) -> tuple[int, int]:
        x, y = self._interactor.GetEventPosition()
        return x, self.window.hud.canvas.image.height - 1 - y

    def _act(self, action: Callable[[], None]) -> None:
        try:
            action()
        except NavlibError as error:  # such as a damaged frame, which should not end the session
            self.window.message = str(error)
        self.window.refresh()

    def _press(self, *_: object) -> None:
        self._pressed_at = place = self._position()
        em, controls = self.window.hud.canvas.em, self._controls.by_name.values()
        self._held = next((c for c in controls if c.box.grown(0.7 * em * bool(c.slide)).holds(*place)), None)
        if self._held is None:
            self._camera.OnLeftButtonDown()
        elif self._held.click:
            self._act(self._held.click)
        else:
            self._move()

    def _move(self, *_: object) -> None:
        if self._held is None:
            self._camera.OnMouseMove()
        elif self._held.slide:
            box = self._held.box
            self._act(partial(self._held.slide, float(np.clip((self._position()[0] - box.left) / box.width, 0, 1))))

    def _release(self, *_: object) -> None:
        held, self._held = self._held, None
        if held is None:
            self._camera.OnLeftButtonUp()
            if (
                self.window.picking.active
                and np.hypot(*np.subtract(self._position(), self._pressed_at)) <= CLICK_PIXELS
            ):
                self._act(partial(self.window.picking.click, *self._pressed_at))

    def _key(self, *_: object) -> None:
        key = (self._interactor.GetKeySym() or "").lower()
        if key == "q":
            self._interactor.ExitCallback()
        elif key in self._keys:
            self._act(self._keys[key])

    def _tick(self, *_: object) -> None:
        if self.window.playing:
            self._act(partial(self.window.step, 1))
