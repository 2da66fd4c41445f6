"""The command line. It imports no numeric library until a command runs."""

from linmod.cli.running import main

__all__ = ["main"]
