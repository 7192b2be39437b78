import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="torch uses another OpenMP elsewhere")
@pytest.mark.parametrize(("given", "used"), [({}, 3000), ({"GOMP_SPINCOUNT": "77"}, 77)])
def test_torchs_threads_spin_briefly_unless_the_user_says_otherwise(given, used):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name} | given
    command = [sys.executable, "-c", "from navlib.completion import load"]
    run = subprocess.run(command, env=environment | {"OMP_DISPLAY_ENV": "VERBOSE"}, capture_output=True, check=True)
    assert f"GOMP_SPINCOUNT = '{used}'" in run.stderr.decode()
