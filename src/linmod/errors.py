"""The one exception that linmod raises on purpose, and the words that go into it."""

import difflib
import importlib
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from types import ModuleType
from typing import Any

# C0 and C1 controls, line separators, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_CHOICES = 20
_MOST_PROBLEMS = 6
_NO_SLIPS = {"aicc"}  # look like one, and are the name of something else
_PLAIN_NAME = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*")
_PASSWORD = re.compile(r"(?is)(\w://[^/:]*:).*(?=@)|(\w?password=)\S*[^\s'\",.)\]]")
_RESERVED = {"TRUE", "FALSE", "."}


class LinmodError(ValueError):
    """A refusal. Its message is one line that names the cause and the way out."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(without_password(message)))


class FitError(LinmodError):
    """Where a fold raises this, a search still gives its model, and says why it is unvalidated."""


class TooFewRows(FitError):  # noqa: N818 (reads as the reason that it is)
    pass


class ColumnError(LinmodError):
    """A refusal of some columns, each with its own sentence. The others may well be usable."""

    def __init__(self, problems: Mapping[str, str], unreadable: bool = False) -> None:
        self.problems, self.unreadable = dict(problems), unreadable
        names, told = list(problems), list(problems.values())[:_MOST_PROBLEMS]
        if len(names) > 1:
            told.insert(0, f"{len(names):,} columns are in the way.")
        if rest := names[_MOST_PROBLEMS:]:
            told.append(f"So are {listing(map(quoted, rest), 100)}: `linmod describe` says why.")
        super().__init__(" ".join(told))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems, self.unreadable)


class UnknownOptionError(LinmodError, TypeError):
    """A keyword that a call does not take, which to Python is a TypeError."""


def check_options(call: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = suggestion(name, known, "options")
            raise UnknownOptionError(f"{call} has no option {quoted(name)}. {hint}")


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def without_password(text: str) -> str:
    """With stars for the password of any database's URL in it."""
    return _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text)


def quoted(value: object) -> str:
    text = without_password(str(value))
    return f"'{text}'" if len(text) <= 60 else f"'{text[:57]}...'"


def is_mark(letter: str) -> bool:
    """Whether it is a vowel sign, an accent or a joiner, which many scripts need within a word."""
    return unicodedata.category(letter).startswith("M") or letter in "\u200c\u200d"


def quote_name(name: str) -> str:
    """A column's name as a formula must spell it."""
    letters = name if name.isascii() else name[0] + "".join(c for c in name[1:] if not is_mark(c))
    plain = _PLAIN_NAME.fullmatch(letters) and name not in _RESERVED
    return name if plain else in_backticks(name)


def in_backticks(name: str) -> str:
    return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def option(name: str, value: object) -> str:
    """Advice as Python spells it, such as na="pending". The command line turns it into a flag."""

    def literal(item: object) -> str:
        if isinstance(item, list | tuple):
            return f"[{', '.join(map(literal, item))}]"
        return json.dumps(item, ensure_ascii=False) if isinstance(item, str) else repr(item)

    return f"{name}={literal(value)}"


def listing(items: Iterable[str], most: int = 8) -> str:
    """'a, b and c', or 'a, b and 40 more'."""
    words = list(items)
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that the word is a typing slip for. A word that is merely similar gets none."""
    typed = _letters(word)
    spelled = [(_letters(choice), choice) for choice in choices]
    same = (choice for letters, choice in spelled if letters == typed)
    return next(same, next((choice for meant, choice in spelled if _is_slip(typed, meant)), None))


def _letters(word: str) -> str:
    return re.sub(r"[\s._-]", "", word.casefold())


def _is_slip(typed: str, meant: str) -> bool:
    """Two letters swapped, or one doubled, left out, added or wrong.

    In a short word that mostly makes another word (lag and log, bs and abs), and so
    does a first letter more or less (sinh and asinh), or a change to a number (HC4 and HC3).
    """
    if abs(len(typed) - len(meant)) > 1 or re.findall(r"\d+", typed) != re.findall(r"\d+", meant):
        return False
    differences = (at for at, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b)
    same = next(differences, min(len(typed), len(meant)))
    rest, right = typed[same:], meant[same:]
    if len(typed) != len(meant):
        doubled = rest[1:] == right and rest[0] == typed[same - 1] and typed not in _NO_SLIPS
        shortest = 3 if doubled else 4
        return same > 0 and len(meant) >= shortest and (rest[1:] == right or rest == right[1:])
    swapped = rest[1::-1] + rest[2:] == right
    return (swapped and len(meant) >= 3) or (rest[1:] == right[1:] and len(meant) >= 5)


def suggestion(word: str, choices: Collection[str], plural: str) -> str:
    """The sentence that follows an unknown word: the choice it is a slip for, or else a list."""
    if close := nearest(word, choices):
        return f"Did you mean {quoted(close)}?"
    if len(choices) > _MOST_CHOICES:  # so that the likely ones are among those shown
        similar = difflib.get_close_matches(word[:200], choices, n=_MOST_CHOICES // 4)
        choices = dict.fromkeys([*similar, *choices])
    shown = listing(choices, _MOST_CHOICES)
    return f"The {plural} are {shown}." if choices else f"There are no {plural}."


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        hint = suggestion(str(value), choices, "choices")
        raise LinmodError(f"{option} cannot be {quoted(value)}. {hint}")


def check_share(option: str, value: object, *, closed: bool = False) -> None:
    """Refuse what is not strictly between 0 and 1, or with `closed` from 0 to 1."""
    if not isinstance(value, int | float) or not (0 <= value <= 1 if closed else 0 < value < 1):
        raise LinmodError(f"{option} must be a number between 0 and 1, not {quoted(value)}.")


def check_count(option: str, value: object, least: int) -> None:
    if (
        isinstance(value, bool)
        or not hasattr(value, "__index__")
        or not least <= value.__index__() < 2**62
    ):
        raise LinmodError(f"{option} must be a whole number from {least} up, not {quoted(value)}.")


def first_line(error: BaseException) -> str:
    """What another library said, cut down to fit into a message of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise LinmodError(
            f"{purpose} needs the package {module}, which comes with linmod's extra '{extra}'. "
            f'In a clone of linmod, run: pip install ".[{extra}]"'
        ) from None
