"""What a table of models shows: which rows, in what order, and under what names."""

import fnmatch
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from linmod import defaults
from linmod.design.design import Design
from linmod.errors import LinmodError, check_choice, check_count, check_share, quoted, suggestion
from linmod.frozen import frozen
from linmod.inference.coefficients import Coefficient

OF_FIT = (  # which are on the response's scale
    *("sigma", "r_squared", "r_squared_change", "adj_r_squared", "within_r_squared", "f_statistic"),
    *("deviance", "aic", "bic"),
)
FIGURES = (
    *("response", "fixed_effects", "weights", "se", "n"),
    *OF_FIT,
    *("rmse", "test_rmse", "test_mae", "test_r_squared"),
    *("test_log_loss", "test_auc", "f_tests"),
)
ON_REQUEST = ("r_squared_change", "f_statistic")
_MOST_DIGITS = 15


@frozen
class TableLayout:
    """The options of `compare` that shape its table."""

    keep: Sequence[str] | None
    drop: Sequence[str]
    order: Sequence[str]
    rename: Mapping[str, str]
    digits: int | None
    stars: Sequence[float]
    beneath: defaults.Beneath
    level: float
    figures: Sequence[str] | None
    note: str
    caption: str
    add_rows: Mapping[str, Sequence[object]]
    standardized: bool

    def __post_init__(self) -> None:
        for name in ("keep", "drop", "order", "figures"):
            names = getattr(self, name) or ()
            if not isinstance(names, Sequence) or not all(isinstance(n, str) for n in names):
                raise LinmodError(f"{name} must be a name or a list of names, not {quoted(names)}.")
        pairs = self.rename.items() if isinstance(self.rename, Mapping) else [(None, None)]
        if not all(isinstance(old, str) and isinstance(new, str) and new for old, new in pairs):
            raise LinmodError("rename must give each old name a new one that is not empty.")
        if self.digits is not None:
            check_count("digits", self.digits, 0)
            if self.digits > _MOST_DIGITS:
                raise LinmodError(f"digits can be {_MOST_DIGITS} at most, not {self.digits}.")
        if not isinstance(self.stars, list | tuple):
            raise LinmodError("stars must be True, False, or levels such as [0.1, 0.05, 0.01].")
        for level in self.stars:
            check_share("Each level of stars", level)
        check_choice("beneath", self.beneath, get_args(defaults.Beneath))
        check_share("level", self.level)
        if self.level != defaults.LEVEL and self.beneath != "interval":
            raise LinmodError('level is that of the intervals. Add beneath="interval".')
        for figure in self.figures or ():
            check_choice("A figure", figure, FIGURES)
        for name in ("note", "caption"):
            if not isinstance(text := getattr(self, name), str):
                raise LinmodError(f"{name} must be text, not {quoted(text)}.")

    def check_rows(self, models: int) -> None:
        rows = self.add_rows.values() if isinstance(self.add_rows, Mapping) else [None]
        if not all(isinstance(row, list | tuple) and len(row) == models for row in rows):
            raise LinmodError(
                f"add_rows takes each row's label with a cell for each of the {models} models, as "
                'in {"Controls": ["No", "Yes"]}.'
            )

    def label(self, name: str) -> str:
        """Of a response or an effect."""
        return self.rename.get(name) or self.rename.get(bare := unquoted(name, name), bare)

    def part_label(self, term: str, name: str) -> str:
        """Of one of a term's coefficients. A level stays beside the term's new name."""
        if name in self.rename or term not in self.rename:
            return self.rename.get(name, name)
        return f"{self.rename[term]}: {name.removeprefix(term)}"


class Row(NamedTuple):
    label: str
    coefficients: tuple[Coefficient | None, ...]  # one for each model


def unquoted(name: str, term: str) -> str:
    """Without the backticks that only a formula needs. Those of a level are its own."""
    for found in re.finditer(r"`((?:[^`\\]|\\.)*)`", term):
        name = name.replace(found[0], re.sub(r"\\(.)", r"\1", found[1]), 1)
    return name


def rows_of(
    tables: Sequence[tuple[Design, Sequence[Coefficient]]],
    layout: TableLayout,
    others: Collection[str],
) -> list[Row]:
    """`others` are the responses and effects, which can be renamed too."""
    by_key: list[dict[tuple[str, str], Coefficient]] = []
    spelled: dict[frozenset[tuple[str, str]], tuple[str, str]] = {}  # as the first model has it
    parts: dict[tuple[str, str], list[tuple[str, str]]] = {}  # each variable, with its column
    for design, listed in tables:
        by_key.append({})
        pieces = {
            (name, ":".join(dict(key))): [(text, design.part_name(text, at)) for text, at in key]
            for key, name in zip(design.keys, design.names, strict=True)
        }
        for one in listed:
            own = pieces.get((one.name, one.term)) or [(one.name, one.name)]
            key = spelled.setdefault(frozenset(own), (one.name, one.term))
            parts.setdefault(
                key, [(unquoted(text, text), unquoted(part, text)) for text, part in own]
            )
            by_key[-1][key] = one
    keys = list(dict.fromkeys(key for table in by_key for key in table))
    uses = Counter(unquoted(*key) for key in keys)
    labels = {key: unquoted(*key) for key in keys}
    # The level Child of age and a column ageChild have one name.
    labels |= {key: f"{key[0]} (of {key[1]})" for key in keys if uses[labels[key]] > 1}

    known = dict.fromkeys(
        [
            *labels.values(),
            *(name for own in parts.values() for pair in own for name in pair),
            *(unquoted(name, name) for name in sorted({*others, *(term for _, term in keys)})),
        ]
    )
    for old in layout.rename.keys() - {*known, *others, *(name for name, _ in keys)}:
        raise LinmodError(f"There is no {quoted(old)} to rename. {suggestion(old, known, 'names')}")
    kept = keys if layout.keep is None else _matching("keep", layout.keep, labels)
    shown = set(kept).difference(_matching("drop", layout.drop, labels))
    ordered = dict.fromkeys([*_matching("order", layout.order, labels), *keys])

    rows: dict[str, list[Coefficient | None]] = {}
    for key in filter(shown.__contains__, ordered):
        label = layout.rename.get(labels[key]) or layout.rename.get(key[0], labels[key])
        if label == labels[key] and layout.rename.keys() & itertools.chain(*parts[key]):
            label = ":".join(itertools.starmap(layout.part_label, parts[key]))
        elif label == labels[key]:
            label = layout.part_label(unquoted(key[1], key[1]), label)
        cells = rows.setdefault(label, [None] * len(tables))
        for at, table in enumerate(by_key):
            if cells[at] and key in table:
                raise LinmodError(
                    f"Two coefficients of one model would both be {quoted(label)}. Rename one."
                )
            cells[at] = table.get(key, cells[at])
    return [Row(label, tuple(cells)) for label, cells in rows.items()]


def _matching(
    option: str, patterns: Iterable[str], labels: Mapping[tuple[str, str], str]
) -> list[tuple[str, str]]:
    """A pattern is a coefficient or a term. If it is neither, a * in it stands for any text."""
    names = {key: {label, *key, unquoted(key[1], key[1])} for key, label in labels.items()}
    found = []
    for pattern in patterns:
        pieces = sorted(pattern.split(":"))  # b:a is a:b
        alike = [key for key, own in names.items() if pieces in (sorted(n.split(":")) for n in own)]
        matches = (
            [key for key in alike if pattern in names[key]]
            or alike
            or [key for key, own in names.items() if any(_fits(pattern, name) for name in own)]
        )
        if not matches:
            hint = suggestion(pattern, list(labels.values()), "coefficients")
            raise LinmodError(f"{option} names {quoted(pattern)}, which no model has. {hint}")
        found += matches
    return found


def _fits(pattern: str, name: str) -> bool:
    # Brackets and question marks are common in names, so only the star is special.
    return fnmatch.fnmatchcase(name, re.sub(r"([\[?])", r"[\1]", pattern))
