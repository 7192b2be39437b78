import re

import pytest

from navlib.cli.options import spread_lists

OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def options(command):
    return {name: each for each in command.params for name in (*each.opts, *each.secondary_opts) if name[0] == "-"}


def split(words, commands):
    """The command that these words start with, and the rest of them."""
    length = 2 if words[0] == "evaluate" else 1
    return commands[" ".join(words[:length])], words[length:]


@pytest.fixture(scope="module")
def documented(pages, commands):
    """For each command, the row of the reference that describes each option."""
    page = pages["docs/commands.md"]
    shared = page.rows("Shared options")
    found = {}
    for name in commands:
        rows = page.rows(f"`navlib {name}`") + [row for row in shared if name in row[1].split(", ")]
        found[name] = {option: " ".join(row) for row in rows for option in OPTION.findall(row[0])}
    return found


def test_the_reference_has_every_command_and_no_other(pages, commands):
    headings = [heading for heading in pages["docs/commands.md"].sections() if heading.startswith("`")]
    assert sorted(headings) == sorted(f"`navlib {name}`" for name in commands)


def test_the_reference_has_every_option_and_no_other(documented, commands):
    assert {name: set(rows) for name, rows in documented.items()} == {
        name: set(options(command)) for name, command in commands.items()
    }


def test_the_reference_gives_every_default(documented, commands):
    for name, command in commands.items():
        for option, parameter in options(command).items():
            if parameter.default not in (None, "") and not isinstance(parameter.default, bool):
                values = parameter.default if isinstance(parameter.default, tuple) else [parameter.default]
                text = " ".join(f"{value:g}" if isinstance(value, float) else str(value) for value in values)
                assert re.search(rf"(?<![\w.]){re.escape(text)}(?!\w)", documented[name][option]), (name, option, text)


def test_every_command_line_parses(page, commands):
    for words in (words for block in page.blocks for words in block.commands()):
        if "--help" not in words:
            command, rest = split(spread_lists(words), commands)
            command.make_context("navlib", rest)


def test_commands_and_options_in_the_prose_exist(page, commands):
    every = {option for command in commands.values() for option in options(command)} | {"--help"}
    for span in re.findall(r"`([^`]+)`", page.prose):
        if re.match(r"navlib [a-z]", span) and span != "navlib evaluate":
            command, _ = split(span.split()[1:], commands)
            assert set(OPTION.findall(span)) <= {*options(command), "--help"}, span
        elif span.startswith("--") and "benchmarks" not in page.prose:  # whose scripts have options of their own
            assert set(OPTION.findall(span)) <= every, span
