"""Finds the effects after `|`: each level's part of every column. It works from sums by level."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from linmod import seeded
from linmod.arrays import EPS, Floats, Ints, Mask
from linmod.design import Design, screen
from linmod.design.absorbed import APART, Absorbed, FixedEffect, level_keys
from linmod.design.encoding import Working, with_effects_taken_out
from linmod.errors import LinmodError, TooFewRows, listing
from linmod.estimators.level_sums import LevelBatch, LevelRows
from linmod.estimators.model import LinearModel
from linmod.formula.nodes import Name, Node
from linmod.frozen import replace
from linmod.io import Batch, Table
from linmod.io.column_type import number_labels
from linmod.linalg import demeaning
from linmod.linalg.demeaning import Crossed, Factors, NotConverged, products
from linmod.linalg.factor import RANK_MARGIN

_GONE = 1e-7  # of a column's length
_NEARLY_ABSORBED = 1e-3  # likewise
_MOST_RANKED = 3_000  # levels beside the largest effect's; past this, pairs of effects must tell


class _Projection(NamedTuple):
    factors: Factors
    counts: Sequence[Ints]  # of each level's rows
    effects: list[Floats]  # for each, columns x levels
    lengths: Floats  # of each column
    within: Floats  # the length of what the effects leave of it
    noise: Floats  # and of the error in that


def absorbed_for_passes(
    design: Design, table: Table, clusters: Sequence[str], *, refitted: bool
) -> tuple[Design, Table]:
    """The design with its effects found, and the rows made ready for several passes with it.

    A small table keeps what the effects leave of its rows, unless they are to be `refitted`.
    """
    if not design.terms.absorbed:
        return design, table
    design, rows = _absorbed(design, table, clusters)
    if refitted or not rows.held:
        return design, table.for_width(design.width)  # even a wide factor's columns are dense

    def within(batch: Batch) -> Batch:
        own = rows.read(batch)
        return with_effects_taken_out(design, own.codes[: rows.effects], own.encoded)

    return design, rows.table.holding(rows.table.map(within, "Absorbing"))


def absorb(
    design: Design, table: Table, clusters: Sequence[str] = (), working: Working | None = None
) -> Design:
    """The design with its effects found on these rows. One that has none comes back as it is."""
    return _absorbed(design, table, clusters, working)[0] if design.terms.absorbed else design


def _absorbed(
    design: Design, table: Table, clusters: Sequence[str], working: Working | None = None
) -> tuple[Design, LevelRows]:
    nodes, plain, groups = design.terms.absorbed, design.without_effects, list(map(Name, clusters))
    others = [node for node in groups if node not in nodes]
    idle, count = _without_main_effect(plain), plain.width
    rows = LevelRows.of(plain, table, nodes, others, idle, working)
    if table.height in rows.sizes:
        raise _level_for_every_row(nodes)
    with _converging(nodes):
        found = _projected(rows, rows.means)
        # A column made of random effects gets them back, but for what the rows cannot tell apart.
        planted = [seeded.uniform(np.arange(size), at) - 0.5 for at, size in enumerate(rows.sizes)]
        links = found.factors.lost(planted) if nodes[1:] else [np.zeros(1)]
    n_alone, alone = _alone(rows, found.counts)
    if alone[0].all():
        raise _level_for_every_row(nodes)
    connected = max(map(np.ptp, links)) < APART / len(nodes)
    redundant = (
        [0] * len(nodes) if connected else _redundant(rows.crossed(found.counts, alone), alone)
    )
    if table.height - n_alone <= sum(int((~one).sum()) - 1 for one in alone) - sum(redundant) + 1:
        raise _level_for_every_row(nodes)
    centres, totals = rows.means[:count], found.factors.totals
    parts = _each_of_mean_zero([one[:count] for one in found.effects], totals)

    level = np.abs(centres) * math.sqrt(totals[0].sum())
    lengths, within = found.lengths[:count], found.within[:count]
    noise = np.maximum(plain.eps[1:], EPS) * np.hypot(lengths, level) + found.noise[:count]
    gone, slack = within <= RANK_MARGIN * noise, np.zeros(count)
    if gone[-1]:
        raise TooFewRows(
            f"The effects of {_names(nodes)} leave nothing of {design.terms.response.text} to "
            "explain. Take out the effect within whose levels it never changes."
        )
    if which := np.flatnonzero(gone).tolist():
        left = rows.largest(partial(_left, centres, which, [one[which] for one in parts]))
        size = rows.largest(partial(_left, centres, which, ())) + np.abs(centres[which])
        slack[which] = 2 * left + 100 * EPS * size
    eps = np.divide(noise, np.hypot(within, level), out=np.full(count, EPS), where=~gone)

    clustered = [[*nodes, *others].index(node) for node in groups]
    effects = tuple(
        FixedEffect(
            node,
            rows.levels[at],
            parts[at],
            totals[at],
            alone[at],
            np.empty(0) if connected else links[at],
            any(rows.lies_within(at, group) for group in clustered),
            redundant[at],
        )
        for at, node in enumerate(nodes)
    )
    squares = float(lengths[-1] ** 2)
    fixed = tuple(
        name for at, name in enumerate(idle, count) if found.within[at] <= _GONE * found.lengths[at]
    )
    absorbed = Absorbed(effects, centres, eps, slack, squares, n_alone, fixed)
    return replace(design, absorbed=absorbed), rows


def _level_for_every_row(nodes: Sequence[Node]) -> TooFewRows:
    return TooFewRows(
        f"The effects of {_names(nodes)} have a level for every row, so nothing is left to "
        "fit. After |, name columns whose values repeat, such as a firm or a year. For "
        "instruments, write y ~ x | educ ~ z."
    )


def _without_main_effect(design: Design) -> list[str]:
    """The inputs for which no aliased column would show that the effects leave nothing of them."""
    mains = (design.variables[term[0]].node.inputs for term in design.terms.terms if len(term) == 1)
    own = {inputs[0] for inputs in mains if len(inputs) == 1}
    return [name for name in design.inputs if name not in own]


def _redundant(crossed: Crossed, alone: Sequence[Mask]) -> list[int]:
    """Per effect, how many of its levels add no rank to the effects that have more levels.

    Beside one other, that is one for each further group of levels that no rows connect. Beside
    several it can be more, as for age, period and cohort, which takes the rank of a matrix.
    """
    from scipy.sparse import block_array, csgraph, csr_array

    kept = [np.flatnonzero(~one) for one in alone]
    crossed = {(f, g): csr_array(one)[kept[f]][:, kept[g]] for (f, g), one in crossed.items()}
    sizes, found = [len(one) for one in kept], [0] * len(kept)
    order, counts = sorted(range(len(kept)), key=lambda at: -sizes[at]), [np.empty(0)] * len(kept)
    for (f, g), one in crossed.items():
        counts[f], counts[g] = (one.sum(axis=axis, dtype=float) for axis in (1, 0))
        graph = block_array([[None, one], [csr_array((sizes[g], sizes[f]), dtype=one.dtype), None]])
        smaller = max(f, g, key=order.index)
        found[smaller] = max(found[smaller], csgraph.connected_components(graph)[0] - 1)
    first, *rest = (at for at in order if at == order[0] or found[at] < sizes[at] - 1)
    if len(rest) > 1 and sum(sizes[at] for at in rest) <= _MOST_RANKED:
        shared, own = (products(counts, crossed, one, rest) for one in ([first], rest))
        left = (own - shared.T @ (shared / counts[first][:, None])).toarray()
        lacking = np.count_nonzero(np.linalg.eigvalsh(left) < 1e-9 * left.max())
        found[rest[-1]] += int(lacking) - sum(found[at] + 1 for at in rest)
    return found


def for_held_out(design: Design, table: Table) -> Design:
    """For rows that training did not see. An effect with only new levels is found on those rows.

    Such rows cannot be predicted. What can be judged is how they differ within the new levels.
    """
    absorbed = design.absorbed
    if not absorbed:
        return design
    seen = table.reduce(partial(_any_seen, design), operator.or_, "Checking levels")
    new = [one.node for one, known in zip(absorbed.effects, seen, strict=True) if not known]
    if not new:
        return design
    none = np.empty(0)
    kept = tuple(replace(one, links=none) for one in absorbed.effects if one.node not in new)
    rest = replace(absorbed, effects=kept, slack=0 * absorbed.slack)
    partly = replace(design, absorbed=rest) if kept else design.without_effects
    usable = table.where(partial(can_code, partly, new))
    if not usable.height:
        return design
    rows = LevelRows.of(partly, usable, new)
    with _converging(new):
        found = _projected(rows, absorbed.centres)
    alone = _alone(rows, found.counts)[1]
    own = zip(new, rows.levels, found.effects, found.factors.totals, alone, strict=True)
    effects = (*kept, *(FixedEffect(*one, none) for one in own))
    names = tuple(node.text for node in new)
    slack = absorbed.slack + 1e-7 * (absorbed.slack > 0) * found.lengths
    return replace(
        design, absorbed=replace(absorbed, effects=effects, slack=slack, found_anew=names)
    )


def can_code(design: Design, also: Sequence[Node], batch: Batch) -> Mask:
    """The rows that have a response, a weight, all the columns, and a level of each of `also`."""
    keep = np.ones(batch.size, dtype=bool)
    for fault in screen(design, batch, [design.terms.response]):
        keep &= ~fault.rows
    for node in also:
        keep &= ~_lacking(level_keys(node, design.evaluator(batch)))
    if design.weights and design.weights in batch.frame.columns:
        weights = batch.numbers(design.weights)
        keep &= (weights > 0) & np.isfinite(weights)
    return keep


def effect_tables(model: LinearModel) -> dict[str, pl.DataFrame]:
    """The first effect holds the constant, and each other's first level is 0."""
    absorbed, estimates = model.design.absorbed, model.estimates
    values = [one.parts[-1] - estimates[1:] @ one.parts[:-1] for one in absorbed.effects]
    values[0] += estimates[0] + sum(one[0] for one in values[1:])
    return {
        effect.node.text: pl.DataFrame(
            {"level": effect.levels.values, "effect": own - own[0] if at else own}
        )
        for at, (effect, own) in enumerate(zip(absorbed.effects, values, strict=True))
    }


def effect_list(model: LinearModel) -> pl.DataFrame:
    if not model.design.absorbed:
        raise LinmodError("The model absorbs no effects. Name them after |, as in y ~ x | firm.")
    tables = []
    for name, table in effect_tables(model).items():
        levels = table["level"]
        labels = number_labels(levels) if levels.dtype.is_float() else levels
        tables.append(pl.select(effect=pl.lit(name), level=labels, estimate=table["effect"]))
    return pl.concat(tables)


def _names(nodes: Sequence[Node]) -> str:
    return listing(node.text for node in nodes)


def _projected(rows: LevelRows, centres: Floats) -> _Projection:
    sums = rows.sums(partial(_left, centres, range(len(centres)), ()), len(centres))
    factors, lengths = Factors(sums.totals, rows.crossed(sums.counts)), np.sqrt(sums.squares)
    (effects, within), noise = factors.solved(sums.columns, sums.squares), factors.error * lengths
    # To tell little from nothing, what is left of such a column is projected once more.
    if close := np.flatnonzero(within < _NEARLY_ABSORBED * lengths).tolist():
        left = partial(_left, centres, close, [one[close] for one in effects])
        sums = rows.sums(left, len(close))
        more, within[close] = factors.solved(sums.columns, sums.squares)
        for one, added in zip(effects, more, strict=True):
            one[close] += added
        noise[close] *= _NEARLY_ABSORBED
    return _Projection(factors, sums.counts, effects, lengths, within, noise)


def _left(
    centres: Floats, which: Sequence[int], effects: Sequence[Floats], rows: LevelBatch
) -> Iterator[Floats]:
    """Some columns, less their centres and any effects, which have a row for each."""
    for row, at in enumerate(which):
        values = np.subtract(rows.column(at), centres[at], dtype=float)
        parts = [one[row].take(codes) for one, codes in zip(effects, rows.codes, strict=False)]
        yield values - sum(parts) if parts else values


@contextmanager
def _converging(nodes: Sequence[Node]) -> Iterator[None]:
    try:
        yield
    except NotConverged:
        raise LinmodError(
            f"The effects of {_names(nodes)} did not converge in {demeaning.MOST_ITERATIONS:,} "
            "iterations, as too few rows connect their levels. Absorb fewer or coarser effects."
        ) from None


def _any_seen(design: Design, batch: Batch) -> Mask:
    return np.array([(own >= 0).any() for own in design.absorbed.codes(design.evaluator(batch))])


def _lacking(keys: pl.Series) -> Mask:
    return np.isnan(keys.to_numpy()) if keys.dtype.is_float() else keys.is_null().to_numpy()


def _each_of_mean_zero(parts: list[Floats], weights: Sequence[Floats]) -> list[Floats]:
    """The rows fix only their sum, which for a centred column has a mean of zero."""
    for own, total in zip(parts[1:], weights[1:], strict=True):
        mean = (own @ total / total.sum())[:, None]
        own -= mean
        parts[0] += mean
    return parts


def _alone(rows: LevelRows, counts: Sequence[Ints]) -> tuple[int, list[Mask]]:
    """How many rows are or become alone in a level; and per effect, the levels with no others."""
    due = [np.flatnonzero(one == 1) for one in counts]
    if len(counts) == 1 or not any(map(len, due)):
        return len(due[0]), [one == 1 for one in counts]
    # Once a level is down to one row, the sums of its rows' codes are that row's codes.
    sums = rows.sums(partial(_codes, len(counts)), len(counts), weighted=False)
    left = [np.array(one) for one in sums.counts]
    coded, total = [one.astype(np.intp) for one in sums.columns], 0
    while any(map(len, due)):
        for at, count in enumerate(left):
            levels, due[at] = np.unique(due[at][count[due[at]] == 1]), due[at][:0]
            codes, total = coded[at][:, levels], total + len(levels)
            for other, touched in enumerate(codes):
                np.subtract.at(left[other], touched, 1)
                np.subtract.at(coded[other].T, touched, codes.T)
                due[other] = np.append(due[other], touched[left[other][touched] == 1])
    return total, [one == 0 for one in left]


def _codes(count: int, rows: LevelBatch) -> Iterator[Floats]:
    return (own.astype(float) for own in rows.codes[:count])
