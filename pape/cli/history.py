"""The arguments of the commands that keep a history."""

from argparse import _SubParsersAction


def add_commands(commands: _SubParsersAction) -> None:
    """Each is declared with `flags.add_command`."""
