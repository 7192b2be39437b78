import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

ROOT = Path(__file__).parents[2]


def run(module, **environment):
    command = [sys.executable, "-m", f"tests.cuda.{module}"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_kernels_match_the_cpu_in_the_interpreter():
    assert re.search(r"Ran [1-9]\d* tests", run("kernel_checks", TRITON_INTERPRET="1").stderr)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_kernels_match_the_cpu_on_a_gpu():
    assert "skipped" not in run("kernel_checks", TRITON_INTERPRET="0").stderr


def test_every_kernel_compiles_for_sm_90(tmp_path):
    source = "".join(path.read_text() for path in (ROOT / "navlib" / "cuda").glob("*.py"))
    launched = set(re.findall(r"launch\(\s*(_\w+)", source))
    compiled = run("compile_kernels", TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path)).stdout
    assert {line.split()[0] for line in compiled.splitlines()} == launched
