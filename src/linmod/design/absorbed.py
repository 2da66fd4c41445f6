"""The effects after `|` in a formula, and what they take out of each column.

By the theorem of Frisch, Waugh and Lovell, the other coefficients are those of a regression on what
the effects leave of the columns and of the response. So a design keeps each level's part of every
column, and takes it off as a row is coded. The response's part becomes an offset, and the columns
keep their means. To all other code, the result is a model with an intercept and an offset.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import field
from functools import cached_property

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints, Mask
from linmod.design.keys import Keys
from linmod.formula.nodes import Name, Node
from linmod.formula.terms import crossed_parts
from linmod.frozen import frozen, replace
from linmod.transforms import Evaluator

APART = 1e-4  # a sum of `FixedEffect.links` that is not zero
_CACHE_ROWS = 2**15


def level_keys(node: Node, rows: Evaluator) -> pl.Series:
    """Numbers stay numbers, which is many times faster than their labels."""
    if isinstance(node, Name) and rows.kinds[node.name] == "number":
        cells = rows.batch.frame.get_column(node.name)  # new rows may have words among them
        return pl.Series(cells.cast(pl.Float64, strict=False).to_numpy())
    first, *others = map(rows.label, crossed_parts(node))
    if not others:
        return first
    parts = [one.str.replace_all(r"([\\:])", r"\$1") for one in (first, *others)]
    return pl.select(pl.concat_str(parts, separator=":")).to_series()


@frozen(eq=False)
class FixedEffect:
    node: Node
    levels: Keys
    parts: Floats  # a row for each column but the constant, and last for the response
    weights: Floats  # of each level's rows
    alone: Mask  # the levels whose rows the effects fit exactly, whatever their values
    # These add up to zero over a row's levels where training ties those together. Empty if it
    # ties all.
    links: Floats
    in_cluster: bool = False  # whether each level lies within one cluster
    redundant: int = 0  # how many of its levels add no rank to the other effects

    @cached_property
    def df(self) -> int:
        return len(self.levels) - int(self.alone.sum()) - 1

    @cached_property
    def variances(self) -> Floats:
        """An effect that others hold entirely adds none."""
        own = 1 / self.weights - 1 / self.weights.sum()
        return np.asarray(own * (not 0 < self.df <= self.redundant))


@frozen(eq=False)
class Absorbed:
    """Its vectors have an entry for each row of the effects' parts."""

    effects: tuple[FixedEffect, ...]
    centres: Floats
    eps: Floats  # the relative noise of what the effects leave
    slack: Floats  # above 0 where they leave nothing: a value this near the centre is the centre
    total_squares: float  # of the response about its mean, before the effects are taken out
    n_alone: int  # rows that are alone in a level, or become so once such rows are set aside
    fixed_inputs: tuple[str, ...] = ()  # with no term of their own, and none that the effects leave
    # The effects whose levels were found on held-out rows. Their parts are no prediction, so the
    # response is then given without any effect's part.
    found_anew: tuple[str, ...] = ()
    # Begins the names of the columns in which a table may keep what these effects leave of its
    # rows. A changed copy gets its own, and no name in users' data starts with a space.
    tag: str = field(default_factory=lambda: f" {uuid.uuid4().hex}", init=False)

    @property
    def counts(self) -> dict[str, int]:
        return {one.node.text: len(one.levels) for one in self.effects}

    def __bool__(self) -> bool:
        return bool(self.effects)

    @cached_property
    def df(self) -> int:
        """Besides the constant: the rank that a factor() for each would add."""
        return sum(one.df - one.redundant for one in self.effects) + self.n_alone

    @property
    def df_in_clusters(self) -> int:
        """Those that clustered errors do not lose, as a cluster's residuals are summed anyway.

        As in fixest, the other effects then count with all their levels.
        """
        return sum(one.df * one.in_cluster - one.redundant for one in self.effects)

    @property
    def connected(self) -> bool:
        return not any(len(one.links) for one in self.effects)

    def codes(self, rows: Evaluator) -> list[Ints]:
        """-1 for a level that training did not see."""
        return [one.levels.places(level_keys(one.node, rows)) for one in self.effects]

    def part(self, column: int, codes: Sequence[Ints]) -> Floats:
        total = np.zeros(len(codes[0]))
        for start in range(0, len(total), _CACHE_ROWS):
            rows = slice(start, start + _CACHE_ROWS)
            for one, own in zip(self.effects, codes, strict=True):
                total[rows] += one.parts[column].take(own[rows])
        return total

    def within(self, column: int, values: Floats, codes: Sequence[Ints]) -> Floats:
        left = self.part(column, codes)
        np.subtract(values, left, out=left)
        if self.slack[column]:
            left[np.abs(left - self.centres[column]) <= self.slack[column]] = self.centres[column]
        return left

    def alone(self, codes: Sequence[Ints], size: int) -> Mask:
        found = np.zeros(size, dtype=bool)
        for one, own in zip(self.effects, codes, strict=True) if self.n_alone else ():
            found |= one.alone[own]
        return found

    def apart(self, codes: Sequence[Ints]) -> Mask:
        """The rows whose levels no chain of training rows ties together."""
        pairs = zip(self.effects, codes, strict=True)
        total = sum(
            (one.links[own] for one, own in pairs if len(one.links)), np.zeros(len(codes[0]))
        )
        return np.asarray(np.abs(total) > APART)

    def variances(self, codes: Sequence[Ints]) -> Floats:
        """Of the rows' effects less the constant, over the error variance.

        Exact for one effect and for a balanced panel. Otherwise it takes the effects as unrelated.
        """
        pairs = zip(self.effects, codes, strict=True)
        return np.asarray(sum(one.variances.take(own) for one, own in pairs))

    def take(self, columns: Ints) -> Absorbed:
        """For a submodel. `columns` count the constant, as a summary's do."""
        rows = columns[1:] - 1
        effects = tuple(replace(one, parts=one.parts[rows]) for one in self.effects)
        vectors = {name: getattr(self, name)[rows] for name in ("centres", "eps", "slack")}
        return replace(self, effects=effects, **vectors)


NO_EFFECTS = Absorbed((), np.empty(0), np.empty(0), np.empty(0), 0.0, 0)
