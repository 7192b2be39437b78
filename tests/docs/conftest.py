import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest
import typer

from navlib.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [path.relative_to(ROOT).as_posix() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Too long even on a small budget. tests/demo and tests/evaluation/completion run them.
ONLY_PARSED = ("demo", "evaluate completion")


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    line: int
    runs: bool

    def commands(self):
        """The words after `navlib` on each line that calls it, directly or through srun."""
        lines = self.code.replace("\\\n", " ").splitlines() if self.language != "python" else []
        calls = [shlex.split(line, comments=True) for line in lines if re.match(r"\s*(navlib|srun) ", line)]
        return [words[words.index("navlib") + 1 :] for words in calls]


class Page:
    def __init__(self, name):
        self.name, self.path = name, ROOT / name
        self.text = self.path.read_text(encoding="utf-8")
        self.prose = BLOCK.sub("", self.text)
        self.blocks = [
            Block(found[2], found[3], self.text.count("\n", 0, found.start(3)), not found[1])
            for found in BLOCK.finditer(self.text)
        ]

    def sections(self):
        """The prose under each second-level heading."""
        return dict(part.split("\n", 1) for part in self.prose.split("\n## ")[1:])

    def rows(self, heading):
        """The cells of each row of a section's tables, with their heads."""
        lines = [line for line in self.sections()[heading].splitlines() if line.startswith("| ")]
        return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


@pytest.fixture(scope="session")
def pages():
    return {name: Page(name) for name in PAGES}


@pytest.fixture(params=PAGES)
def page(request, pages):
    return pages[request.param]


@pytest.fixture(scope="session")
def commands():
    """Every command by its full name, such as "evaluate completion"."""

    def under(group, prefix):
        for name, command in group.commands.items():
            yield from under(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]

    return dict(under(typer.main.get_command(app), ""))


@pytest.fixture
def run_page(run, pages):
    """Run a page's Python blocks and `navlib` lines in order, and return the Python names that they leave.

    `names` are what the page takes for granted. `changes` maps patterns in the code to their replacements. A block that
    follows `<!-- not run -->` is skipped.
    """

    def run_blocks(name, changes=None, **names):
        for block in (block for block in pages[name].blocks if block.runs):
            code = block.code
            for pattern, replacement in (changes or {}).items():
                code = re.sub(pattern, replacement, code, flags=re.MULTILINE)
            if block.language == "python":
                exec(compile("\n" * block.line + code, ROOT / name, "exec"), names)
            for words in Block(block.language, code, block.line, True).commands():
                if not " ".join(words).startswith(ONLY_PARSED):
                    done = run(*words)
                    assert done.status == 0, (words, done)
        return names

    return run_blocks
