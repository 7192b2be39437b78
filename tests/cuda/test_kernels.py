import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

ROOT = Path(__file__).parents[2]
ABSENT_ON_GPU_SERVERS = ["SimpleITK", "fpsample", "igl", "open3d", "ot", "pytest", "pyvista", "threadpoolctl", "vtk"]


def run(module, **environment):
    script = f"import runpy, sys; sys.modules.update(dict.fromkeys({ABSENT_ON_GPU_SERVERS})); "
    script += f"runpy.run_module('{module}', run_name='__main__', alter_sys=True)"
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_kernels_match_the_cpu_in_the_interpreter():
    """By way of the GPU command, which runs the checks and then rehearses its benchmarks."""
    done = run("benchmarks.ops_gpu", TRITON_INTERPRET="1")
    assert re.search(r"Ran [1-9]\d* tests", done.stderr)
    assert "emd_loss" in done.stdout


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_kernels_match_the_cpu_on_a_gpu():
    assert "skipped" not in run("tests.cuda.kernel_checks", TRITON_INTERPRET="0").stderr


def test_every_kernel_compiles_for_sm_90(tmp_path):
    source = "".join(path.read_text() for path in (ROOT / "navlib" / "cuda").glob("*.py"))
    launched = set(re.findall(r"launch\(\s*(_\w+)", source))
    compiled = run("tests.cuda.compile_kernels", TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path)).stdout
    assert {line.split()[0] for line in compiled.splitlines()} == launched
