import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from navlib.demo import WEIGHTS

APPS = Path(__file__).parents[2] / "apps"


def test_the_shipped_weights_beat_the_input_and_the_demo_draws_it(tmp_path):
    words = [sys.executable, APPS / "vessel_demo.py", "--picture", "demo.png"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done
    given, completed, floor = map(float, re.findall(r"(?m)^(?:one view|completed|true surface) +([\d.]+)", done.stdout))
    assert floor < completed < given
    assert np.asarray(Image.open(tmp_path / "demo.png")).std() > 10
    assert (WEIGHTS / "vessel_msenet.safetensors").stat().st_size < 5e6
