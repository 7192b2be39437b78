import pytest
import typer

import navlib
from navlib.cli import app
from navlib.cli.reporting import Command


@pytest.mark.parametrize(
    ("command", "message", "printed"),
    [
        ("register", "Give its `units`.", "Give its --units."),
        ("register", "State the capture's `units='m'`.", "State the capture's --capture-units m."),
        ("complete", "State the capture's `units='m'`.", "State the capture's --units m."),
        ("register", "the target's `units='m', space='RAS'`", "the target's --target-units m --target-space RAS"),
        ("track", "the depth image's `units='mm'`, `stale_after`", "the depth image's --depth-units mm, --stale-after"),
        ("export", "Give another `folder`.", "Give another --out."),
        ("train", "Give `overwrite=True`.", "Give --overwrite."),
        ("export", "Run `navlib track`, with `units`.", "Run `navlib track`, with `units`."),
    ],
)
def test_a_parameter_is_printed_as_the_option_that_the_command_has_for_it(command, message, printed, capsys):
    def fail(**_):
        raise navlib.NavlibError(message)

    failing = Command(command, params=typer.main.get_command(app).commands[command].params, callback=fail)
    with pytest.raises(typer.Exit) as end:
        failing.invoke(typer.Context(failing))
    assert (end.value.exit_code, capsys.readouterr().err) == (1, f"Error: {printed}\n")
