import pyvista as pv

import navlib


def test_a_drawing_renders_at_once_when_trust_is_lost(case, monkeypatch):
    plotter, renders = pv.Plotter(off_screen=True), []
    drawing = navlib.view.Drawing(plotter, case.result)
    monkeypatch.setattr(pv.Plotter, "render", lambda self: renders.append(self))
    drawing.update(case.result)
    assert not renders
    drawing.update(case.doubted)
    assert renders == [plotter]
    plotter.close()
