"""Functions that give labels, arrange a factor's levels, or turn labels into numbers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import polars as pl

from linmod.arrays import Mask
from linmod.errors import LinmodError, counted, listing, quoted, suggestion
from linmod.formula.nodes import Constant, Node, Scalar
from linmod.transforms import levels
from linmod.transforms.evaluator import Evaluator
from linmod.transforms.kinds import kind_of
from linmod.transforms.levels import LABELS, LearnsLevels, Seen, ordered, tidied
from linmod.transforms.transform import (
    ANY_NUMBER,
    FLAG,
    TEXT,
    Learned,
    Setting,
    Transform,
    ValueKind,
    as_tuple,
    length_of,
    whole_number,
)

RESPELLINGS: dict[str, Callable[[pl.Series], pl.Series]] = {
    "as.character": lambda labels: labels,
    "tolower": lambda labels: labels.str.to_lowercase(),
    "toupper": lambda labels: labels.str.to_uppercase(),
    "tidy": lambda labels: labels.replace(
        {one: tidied(one) for one in labels.drop_nulls().unique()}
    ),
}


class Labelling(Transform):
    """Takes its expressions as labels, whatever they hold."""

    takes_text = True
    smooth = False

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        return "text"

    def labels(self, rows: Evaluator) -> pl.Series:
        return rows.label(self.operand)


class Respelling(Labelling):
    """Any of RESPELLINGS."""

    def labels(self, rows: Evaluator) -> pl.Series:
        return RESPELLINGS[self.function](rows.label(self.operand))


class Interaction(Labelling, LearnsLevels):
    """A level for each combination. As in R, the first factor runs fastest."""

    expressions = (ANY_NUMBER,)
    settings: ClassVar[Mapping[str, Setting]] = {"sep": TEXT, "drop": FLAG}
    passes = 1

    def labels(self, rows: Evaluator) -> pl.Series:
        total, *others = map(rows.label, self.operands)
        for labels in others:
            total = total + self.setting("sep", ".") + labels
        return total

    def learn(self, before: Learned | None, total: Seen) -> Learned:
        orders = map(total.levels, range(len(self.operands)))
        ranks = [{level: rank for rank, level in enumerate(order)} for order in orders]

        def place(labels: tuple[str, ...]) -> list[int]:
            return [rank[label] for rank, label in zip(ranks, labels, strict=True)][::-1]

        levels = list(map(self.setting("sep", ".").join, sorted(total.combinations, key=place)))
        if len(set(levels)) < len(levels):
            raise LinmodError(
                f"In {self.text}, two combinations get the same label. Join them with a sign that "
                'no label holds, as in interaction(a, b, sep = "|").'
            )
        return {"levels": levels}

    def declared_levels(self, rows: Evaluator) -> Sequence[str]:
        return list(rows.learned[self.text]["levels"])


class Arranging(Labelling):
    """Shapes the set of levels."""

    @property
    def arranges_levels(self) -> bool:
        return True

    @property
    def least_rows(self) -> int | None:
        """A level with fewer training rows is pooled."""
        return None

    def declared_levels(self, rows: Evaluator) -> Sequence[str]:
        return rows.declared_levels(self.operand)

    def arranged(self, levels: list[str]) -> list[str]:
        return levels

    def _starting_with(self, label: str, levels: list[str]) -> list[str]:
        if label not in levels:
            hint = suggestion(label, levels, "levels")
            raise LinmodError(f"In {self.text}, no row used has the level {quoted(label)}. {hint}")
        return [label, *(level for level in levels if level != label)]


class AsFactor(Arranging, LearnsLevels):
    """With `levels`, it takes those alone, in that order. `labels` renames them."""

    settings: ClassVar[Mapping[str, Setting]] = {
        "levels": LABELS,
        "labels": LABELS,
        "ordered": FLAG,
    }

    @property
    def lists_levels(self) -> bool:
        return bool(self.argument("levels") or self.argument("labels"))

    @property
    def arranges_levels(self) -> bool:
        return not self.lists_levels

    @property
    def passes(self) -> int:
        return int(self.lists_levels)

    @property
    def domain(self) -> str | None:
        return "levels" if self.lists_levels else None

    @property
    def _given(self) -> list[str]:
        return list(map(as_label, as_tuple(self.setting("levels", ()))))

    def check(self) -> None:
        if len(set(self._given)) < len(self._given):
            raise LinmodError(f"{self.text} lists a level twice. List each once.")

    def learn(self, before: Learned | None, total: Seen) -> Learned:
        seen = total.levels()
        levels, labels = self._given or seen, self.argument("labels")
        unused, unlisted = set(levels) - set(seen), sorted(set(seen) - set(levels))
        if unused and unlisted:  # a misspelt level would drop all the rows of the right one
            level = min(unused, key=levels.index)
            hint = suggestion(level, unlisted, "levels not listed")
            raise LinmodError(f"In {self.text}, no row has the level {quoted(level)}. {hint}")
        if labels and length_of(labels) != len(levels):
            raise LinmodError(
                f"{self.text} has {counted(len(levels), 'level')}: {listing(map(quoted, levels))}. "
                "Give a label for each of them."
            )
        return {"levels": levels}

    def can_use(self, learned: Learned) -> bool:
        labels = self.argument("labels")
        return super().can_use(learned) and (
            not labels or length_of(labels) == len(learned["levels"])
        )

    def _renaming(self, rows: Evaluator) -> dict[str, str]:
        levels, labels = rows.learned[self.text]["levels"], self.argument("labels")
        return dict(zip(levels, rows.fixed_labels(labels) if labels else levels, strict=True))

    def labels(self, rows: Evaluator) -> pl.Series:
        labels = rows.label(self.operand)
        if not self.lists_levels:
            return labels
        return labels.replace_strict(self._renaming(rows), default=None, return_dtype=pl.String)

    def outside(self, rows: Evaluator) -> Mask:
        listed = rows.label(self.operand).is_in(list(self._renaming(rows)))
        return np.asarray(~listed.fill_null(True).to_numpy())

    def declared_levels(self, rows: Evaluator) -> Sequence[str]:
        if not self.lists_levels:
            return super().declared_levels(rows)
        return list(dict.fromkeys(self._renaming(rows).values()))


class Coded(AsFactor):
    """C(), which is factor() with a choice of contrasts."""

    settings: ClassVar[Mapping[str, Setting]] = {
        "contrast": Setting(
            lambda value: value in levels.SPELLINGS,
            'Treatment("a level"), Sum or Helmert (for a trend, see poly and as.numeric)',
            words=levels.SPELLINGS,
        ),
        "levels": LABELS,
        "contr": Setting(  # as R calls it
            lambda value: value in levels.SPELLINGS,
            "contr.treatment, contr.sum or contr.helmert",
            words=levels.SPELLINGS,
        ),
    }

    @property
    def _choice(self) -> Node | None:
        return self.argument("contrast") or self.argument("contr")

    def check(self) -> None:
        super().check()
        if self.argument("contrast") and self.argument("contr"):
            raise LinmodError(f"{self.text} names two contrasts. Give one.")

    @property
    def nests(self) -> bool:
        return self._choice is None

    @property
    def contrast(self) -> str | None:
        name = levels.SPELLINGS[self.setting("contrast", self.setting("contr", "Treatment"))]
        return name if name in levels.CONTRASTS else None

    def arranged(self, levels: list[str]) -> list[str]:
        choice = self._choice
        reference = choice.setting("reference", None) if isinstance(choice, Transform) else None
        if reference is None:
            return levels
        label = as_label(reference)
        if label not in levels and whole_number(len(levels) - 1, -len(levels))(reference):
            label = levels[int(reference)]  # in patsy, a number that is no level counts from 0
        return self._starting_with(label, levels)


class Lump(Arranging):
    settings: ClassVar[Mapping[str, Setting]] = {
        "n": Setting(whole_number(2**53), "a whole number of rows", required=True)
    }
    nests = False

    @property
    def least_rows(self) -> int:
        return int(self.setting("n", 0))


class Among(Arranging):
    """A factor with one column, which is 1 at the levels listed."""

    settings: ClassVar[Mapping[str, Setting]] = {"levels": LABELS._replace(required=True)}
    nests = False

    @property
    def listed(self) -> tuple[str, ...]:
        return tuple(map(as_label, as_tuple(self.setting("levels", ()))))

    def arranged(self, levels: list[str]) -> list[str]:
        for label in self.listed:
            self._starting_with(label, levels)
        return levels


class Relevel(Arranging):
    settings: ClassVar[Mapping[str, Setting]] = {
        "ref": Setting(
            lambda value: not isinstance(value, tuple), 'a level, such as "Bad"', required=True
        )
    }
    nests = False

    def arranged(self, levels: list[str]) -> list[str]:
        ref = self.setting("ref", "")
        position = whole_number(len(levels))(ref)  # in R a number is a position, never a label
        return self._starting_with(levels[int(ref) - 1] if position else as_label(ref), levels)


def as_label(value: Scalar) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.0f}" if value.is_integer() else f"{value:.15g}"
    return value if isinstance(value, str) else Constant(value).text


def wrappers(node: Node) -> list[Arranging]:
    """The calls around a variable that shape its levels, outermost first."""
    if not isinstance(node, Arranging):
        return []
    return [node, *wrappers(node.operand)] if node.arranges_levels else [node]


class AsNumeric(LearnsLevels):
    """As in R: TRUE is 1, text is read as a number, and a factor's levels count from 1."""

    passes = 1

    def tally(self, rows: Evaluator) -> Seen:
        is_text = kind_of(self.operand, rows.kinds) == "text"
        return super().tally(rows) if is_text else Seen(frozenset(), [()])

    def learn(self, before: Learned | None, total: Seen) -> Learned:
        seen, declared, x = total.levels(), total.declared[0], self.operand
        if isinstance(x, AsFactor) and not x.lists_levels:
            return {"levels": seen}
        if declared:  # a level with no rows keeps its number
            return {"levels": ordered({*seen, *declared}, declared)}
        numbers = pl.Series(seen, dtype=pl.String).cast(pl.Float64, strict=False)
        if numbers.null_count():
            word = seen[numbers.is_null().arg_true()[0]]
            raise LinmodError(
                f"{self.text} needs numbers, but {x.text} holds {quoted(word)}. To count its "
                f"levels from 1, in the order of the alphabet, write as.numeric(factor({x.text}))."
            )
        return {"levels": []}

    def note(self, learned: Learned) -> str | None:
        codes = (f"{level} = {code}" for code, level in enumerate(learned["levels"], 1))
        return f"{self.text} counts the levels: {listing(codes)}." if learned["levels"] else None

    def value(self, rows: Evaluator) -> Any:
        if kind_of(self.operand, rows.kinds) != "text":
            return rows.value(self.operand)
        labels, levels = rows.label(self.operand), rows.learned[self.text]["levels"]
        if not levels:
            return labels.cast(pl.Float64, strict=False).to_numpy()
        codes = np.arange(1.0, len(levels) + 1)
        return labels.replace_strict(
            levels, codes, default=None, return_dtype=pl.Float64
        ).to_numpy()


class AsInteger(AsNumeric):
    def value(self, rows: Evaluator) -> Any:
        return np.trunc(super().value(rows))
