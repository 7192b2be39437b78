import re
from pathlib import Path

import numpy as np
import pytest

LOOP, SERVER = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/tracking.md").read_text("utf-8"), re.S
)


def test_the_examples_run(organ, cloud, start, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    organ.save("patient.organ")
    centre, shown = start.warp(organ.centre), []
    names = {
        "frames": [(cloud, centre + np.array([30, 0, 0])), (cloud[:0], centre), (cloud, centre)],
        "show": lambda mesh, distance, bound: shown.append(distance),
        "hide": shown.append,
    }
    exec(LOOP, names)
    assert shown[::2] == pytest.approx([18, -12], abs=1.5)
    assert "too few points" in shown[1]
    exec(SERVER, names)
    assert "WAITING" in capsys.readouterr().out
