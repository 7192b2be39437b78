import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def run_page(run):
    """Run a page's `python` and `sh` blocks in order, in an empty folder, and return the Python names that they leave.

    `section` keeps to the text under one heading, and `names` are what the page takes for granted. A shell block holds
    `navlib` commands, which must succeed. A block that follows `<!-- not run -->` is skipped.
    """

    def page(name, section=None, **names):
        text = (ROOT / name).read_text(encoding="utf-8")
        start = text.index(f"## {section}\n") if section else 0
        end = (section and text.find("\n## ", start) + 1) or len(text)
        blocks = [block for block in BLOCK.finditer(text, start, end) if not block[1]]
        assert blocks, f"{name} has no code to run"
        for block in blocks:
            if block[2] == "python":
                exec(compile("\n" * text.count("\n", 0, block.start(3)) + block[3], ROOT / name, "exec"), names)
                continue
            for line in block[3].replace("\\\n", " ").splitlines():
                program, *words = shlex.split(line, comments=True)
                done = run(*words)
                assert (program, done.status) == ("navlib", 0), (line, done)
        return names

    return page
