"""The entry point `python -m analysis`."""

import pytest

from analysis.__main__ import COMMANDS, main

COMMAND_NAMES = [name for descriptions in COMMANDS.values() for name in descriptions]


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_command_imports_and_prints_help(name, capsys):
    with pytest.raises(SystemExit) as exit_info:
        main([name, "--help"])
    assert exit_info.value.code == 0
    assert capsys.readouterr().out.startswith(f"usage: python -m analysis {name}")


def test_no_arguments_lists_every_command(capsys):
    assert main([]) == 0
    listed_names = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    assert listed_names == COMMAND_NAMES


def test_unknown_command_is_refused(capsys):
    assert main(["no-such-command"]) == 2
    assert "no-such-command" in capsys.readouterr().err
