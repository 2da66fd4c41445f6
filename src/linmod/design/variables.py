"""The two kinds of variable, what training fixed for each, and how a term codes its factors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from linmod.arrays import EPS, Floats, Ints
from linmod.errors import LinmodError
from linmod.formula import Term
from linmod.formula.nodes import Name, Node
from linmod.frozen import frozen
from linmod.io.column_type import number_labels
from linmod.transforms import Evaluator
from linmod.transforms.factor import Among, wrappers
from linmod.transforms.levels import CONTRASTS, MISSING, MOST_LEVELS, OTHER, loosely, ordered

__all__ = ["MISSING", "OTHER", "Factor", "Numeric", "Variable", "factor_of", "ordered"]
# Per variable of a term: is its baseline left out? None is for a factor with contrasts of its own,
# in a search's pool, that needs the columns for either answer.
Flags = tuple[bool | None, ...]
Coding = tuple[Flags, ...]


@frozen
class Numeric:
    node: Node
    eps: float = EPS  # its relative rounding noise
    fill: tuple[float, ...] | None = None  # what stands in for a gap, beside an indicator

    @property
    def suffixes(self) -> tuple[str, ...]:
        width = self.node.width
        own = [str(number) for number in range(1, width + 1)] if width > 1 else [""]
        return (*own, *([MISSING] if self.fill else []))

    def picks(self, reduced: bool | None) -> range:
        return range(self.node.width + bool(self.fill))

    @property
    def takes_gaps(self) -> bool:
        return self.fill is not None

    def values(self, evaluator: Evaluator) -> list[Floats]:
        columns = evaluator.columns(self.node)
        if self.fill is None:
            return columns
        gaps = evaluator.missing(self.node)
        if gaps is None:
            return [*columns, np.zeros(evaluator.batch.size)]
        filled = [np.where(gaps, fill, x) for fill, x in zip(self.fill, columns, strict=True)]
        return [*filled, gaps.astype(float)]


class LevelGroup(NamedTuple):
    """Levels that share one column."""

    levels: tuple[str, ...]
    other: float = 0.0  # the column's value at OTHER, where that is not among them


@frozen
class Factor:
    node: Node
    levels: tuple[str, ...]  # the first is the baseline
    pooled: int = 0  # how many rare levels OTHER stands for; it then takes unseen ones too
    takes_gaps: bool = False  # whether a gap is the level MISSING
    eps: float = EPS
    takes_unseen: bool = False  # whether an unseen level is OTHER, though none was pooled
    loose: bool = False  # whether a label is a level's in any case, and with any spaces
    groups: tuple[LevelGroup, ...] = ()  # if any, it has their columns and no others

    @cached_property
    def contrast(self) -> str | None:
        named = (call.contrast for call in wrappers(self.node) if call.contrast)
        return "groups" if self.groups else next(named, None)

    @cached_property
    def suffixes(self) -> tuple[str, ...]:
        """Of the columns that it can have: one for each level, then one for each contrast."""
        if self.groups:
            listed = isinstance(self.node, Among)
            return ("",) if listed else tuple(", ".join(group.levels) for group in self.groups)
        return (*self.levels, *(map(str, range(1, len(self.levels))) if self.contrast else ()))

    @cached_property
    def matrix(self) -> Floats:
        """For a factor with a contrast: each level's row of all those columns."""
        count = len(self.levels)
        if self.groups:
            levels = np.array(self.levels)
            columns = [
                np.where(np.isin(levels, one.levels), 1.0, one.other * (levels == OTHER))
                for one in self.groups
            ]
            return np.column_stack(columns)
        if count > MOST_LEVELS:
            raise LinmodError(
                f"{self.node.text} has {count:,} levels, and the limit for such contrasts is "
                f"{MOST_LEVELS}. Write factor() in its place, which gives the same predictions."
            )
        return np.hstack([np.eye(count), CONTRASTS[str(self.contrast)].matrix(count)])

    def picks(self, reduced: bool | None) -> range:
        """Its columns in a term: one fewer than levels, one for each, or with None both sets."""
        count = len(self.levels)
        if reduced is None or self.groups:
            return range(len(self.suffixes))
        return range(count, 2 * count - 1) if reduced and self.contrast else range(reduced, count)

    @cached_property
    def _type(self) -> pl.Enum:
        return pl.Enum(self.levels)

    @property
    def pools(self) -> bool:
        """Whether a label that is no level counts as OTHER."""
        return bool(self.pooled or self.takes_unseen)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """What a label that is no level may be written as, with the level that it means."""
        levels = pl.Series(self.levels)
        if self.loose:
            return dict(zip(loosely(levels), self.levels, strict=True))
        numbers = levels.cast(pl.Float32, strict=False)  # 0.1, from a column of single precision
        pairs = zip(number_labels(numbers), self.levels, numbers.is_unique(), strict=True)
        return {label: level for label, level, alone in pairs if label and alone and "." in level}

    def codes(self, evaluator: Evaluator) -> Ints:
        """Each row's index into the levels, or -1."""
        labels = evaluator.label(self.node)
        if self.takes_gaps and (gaps := evaluator.missing(self.node)) is not None:
            labels = labels.set(pl.Series(gaps), MISSING)
        levels = labels.cast(self._type, strict=False)
        if levels.null_count() > labels.null_count() and self._spellings:
            written = loosely(labels) if self.loose else labels
            meant = written.replace_strict(self._spellings, default=None, return_dtype=self._type)
            levels = levels.fill_null(meant)
        codes = levels.to_physical().cast(pl.Int64)
        if self.pools:
            codes = codes.fill_null(self.levels.index(OTHER)).set(labels.is_null(), -1)
        return codes.fill_null(-1).to_numpy()


Variable = Numeric | Factor


def labelled_column(node: Node) -> Name | None:
    """The column whose own values are a factor's levels, if there is one."""
    calls = wrappers(node)
    inner = calls[-1].operand if calls else node
    return inner if isinstance(inner, Name) else None


def factor_of(
    node: Node, counts: Mapping[str, int], declared: Sequence[str], lump: int | None, indicate: bool
) -> Factor:
    """`counts` are the rows per level; `lump` applies unless the formula has its own."""
    calls = wrappers(node)
    least = next((call.least_rows for call in calls if call.least_rows), lump or 0)
    common = {level for level, count in counts.items() if count >= least}
    pooled = len(counts) - len(common)
    levels = ordered(common - {OTHER} if pooled else common, declared) + [OTHER] * bool(pooled)
    for call in reversed(calls):
        levels = call.arranged(levels)
    groups = (LevelGroup(node.listed),) if isinstance(node, Among) else ()
    takes_gaps = indicate and (MISSING in levels or pooled > 0)
    return Factor(node, tuple(levels), pooled, takes_gaps, groups=groups)


class Containment:
    """Finds the terms that hold given variables, without comparing every pair."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._count = len(terms)
        self._holders: defaultdict[str, set[int]] = defaultdict(set)
        for index, term in enumerate(terms):
            for variable in term:
                self._holders[variable].add(index)

    def holding(self, variables: Collection[str]) -> set[int]:
        sets = sorted((self._holders[variable] for variable in variables), key=len)
        return sets[0].intersection(*sets[1:]) if sets else set(range(self._count))


def _margin(term: Term, variable: str) -> Term:
    return tuple(other for other in term if other != variable)


def coding_of(
    terms: Sequence[Term], factors: Collection[str], intercept: bool, format_1: bool = False
) -> Coding:
    """A factor loses its baseline where an earlier term holds the rest of its term.

    Without an intercept, the first factor of all keeps it. In a model file of format 1, the first
    that would lose it does.
    """
    containment, covered, coding = Containment(terms), intercept, []
    for index, term in enumerate(terms):
        flags = []
        for variable in term:
            contrast = variable in factors and (
                len(term) == 1 or min(containment.holding(_margin(term, variable))) < index
            )
            flags.append(contrast and covered)
            covered = covered or (contrast if format_1 else variable in factors)
        coding.append(tuple(flags))
    return tuple(coding)


def widest_coding(terms: Sequence[Term], factors: Mapping[str, Factor], intercept: bool) -> Coding:
    """Columns for every model that a search can visit.

    A baseline can be left out for good only where the rest of the term is the intercept or a term
    itself, since a search keeps those for as long as it keeps the term.
    """
    present = {*terms, ()}

    def flag(term: Term, name: str) -> bool | None:
        if name in factors and intercept and _margin(term, name) in present:
            return True
        return None if name in factors and factors[name].contrast else False

    return tuple(tuple(flag(term, name) for name in term) for term in terms)
