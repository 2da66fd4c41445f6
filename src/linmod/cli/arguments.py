"""From the words that were typed to options, and from options in a message back to flags."""

import ast
import functools
import re
import shlex
from argparse import SUPPRESS, Namespace
from collections.abc import Container, Sequence

from linmod.cli.commands import COMMANDS
from linmod.cli.parser import INPUTS, Group, Parser, add_reading
from linmod.errors import LinmodError, check_choice, nearest, quoted
from linmod.version import VERSION

_SCALAR = r'"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?|True|False|None'
_LIST = rf"\[(?:{_SCALAR})(?:, (?:{_SCALAR}))*\]"
# Users' own text stands in single quotes or backticks, and is passed over.
_ADVICE = re.compile(
    rf"(?<!\w)'[^']*'(?!\w)|`[^`]*`|(?<![^ (])(?P<name>[a-z_\d]+)=(?P<value>{_LIST}|{_SCALAR})?"
)


def parse(words: Sequence[str]) -> tuple[str, Namespace]:
    """The command and its arguments. Help and the version are printed here, and end the run."""
    if not words or words[0] in ("-h", "--help", "--version"):
        _overview().parse_args(words[:1] or ["--help"])
    check_choice("The command", words[0], [*COMMANDS, "--help", "--version"])
    parser = parser_of(words[0])
    for word in words[1 : words.index("--") if "--" in words else None]:
        flag = word.partition("=")[0]
        if re.match(r"--[a-z]|-(?!o|inf)[a-z]{2}", flag) and flag not in parser.flags:
            close = nearest(flag, parser.flags)
            hint = f"Did you mean {close}?" if close else f"See `{parser.prog} --help`."
            hint += " Put -- before an argument that begins with a minus." * (flag[1] != "-")
            raise LinmodError(f"{words[0]} has no option {quoted(flag)}. {hint}")
    return words[0], parser.parse_intermixed_args(words[1:])


@functools.cache
def _flags_of(command: str) -> frozenset[str]:
    return frozenset(parser_of(command).flags)


@functools.cache
def all_flags() -> frozenset[str]:
    return frozenset().union(*map(_flags_of, COMMANDS))


class KnownFlags:
    """Those of all commands. One's own come first, since making all the parsers takes a while."""

    def __init__(self, command: str) -> None:
        self._command = command

    def __contains__(self, flag: object) -> bool:
        return flag in _flags_of(self._command) or flag in all_flags()


def _overview() -> Parser:
    parser = Parser(
        prog="linmod",
        description="Linear regression as analysts practise it.",
        epilog="Exit status: 0 done, 1 a verdict failed under --strict, 2 refused.",
    )
    parser.add_argument("--version", action="version", version=f"linmod {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        commands.add_parser(name, help=command.help)
    return parser


def parser_of(name: str) -> Parser:
    command = COMMANDS[name]
    parser = Parser(
        prog=f"linmod {name}",
        usage=f"linmod {name} {command.inputs} [options]",
        description=command.help,
        argument_default=SUPPRESS,
    )
    for word in command.inputs.split():
        destination, settings = INPUTS[word]
        parser.add_argument(destination, metavar=word.strip("[.]"), **settings)
    for add in (*command.flags, *[add_reading] * command.reads_tables):
        add(parser)
    output = Group(parser, "output")
    output.add("--json", None, "print the result as JSON")
    if command.has_formats:
        output.add("--format", "NAME", "text (the default), markdown, latex or html")
    return parser


def as_flags(text: str, flags: Container[str]) -> str:
    def spelled(match: re.Match[str]) -> str:
        flag = f"--{match['name']}".replace("_", "-")
        negated = f"--no{flag[1:]}"
        if match["value"] == "False" and negated in flags:
            return negated
        if flag not in flags:
            return match[0]
        try:
            value = ast.literal_eval(match["value"] or "True")
        except (ValueError, SyntaxError):
            return match[0]
        if value is True:
            return flag
        values = value if isinstance(value, list) else ["none" if value is None else value]
        if not all(isinstance(one, str) for one in values):
            values = [",".join("" if one is None else str(one) for one in values)]
        return " ".join(f"{flag}{'=' if v[:1] == '-' else ' '}{shlex.quote(v)}" for v in values)

    return _ADVICE.sub(spelled, text)
