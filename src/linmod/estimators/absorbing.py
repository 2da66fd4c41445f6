"""Finds the effects after `|`: each level's part of every column. The rows are held in memory."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from linmod import seeded
from linmod.arrays import EPS, Floats, Ints, Mask
from linmod.backends import Threads
from linmod.design import Design, encode, screen
from linmod.design.absorbed import APART, Absorbed, FixedEffect, level_keys
from linmod.design.encoding import Working, with_effects_taken_out
from linmod.design.keys import Keys
from linmod.design.timeline import check_size
from linmod.errors import LinmodError, TooFewRows, listing
from linmod.estimators.model import LinearModel
from linmod.formula.nodes import Name, Node
from linmod.io import Batch, Table
from linmod.io.column_type import number_labels
from linmod.linalg import demeaning
from linmod.linalg.demeaning import Column, Factors, NotConverged, Projection
from linmod.linalg.factor import RANK_MARGIN

_GONE = 1e-7  # of a column's length
_MOST_RANKED = 3_000  # levels beside the largest effect's; past this, pairs of effects must tell


class _Rows(NamedTuple):
    columns: list[Sequence[Floats]]  # each but the constant, then the response; in pieces
    weights: Floats | None
    levels: list[Keys]
    codes: list[Ints]

    def means(self) -> Floats:
        if self.weights is None:
            return np.array([sum(map(np.sum, one)) / len(self.codes[0]) for one in self.columns])
        return np.array(
            [np.average(np.concatenate(one), weights=self.weights) for one in self.columns]
        )

    def less(self, centres: Floats) -> list[Column]:
        return [partial(_joined_less, *pair) for pair in zip(self.columns, centres, strict=True)]


def absorbed_in_memory(
    design: Design, table: Table, clusters: Sequence[str]
) -> tuple[Design, Table]:
    """The design with its effects found, and the rows made ready for several passes with it."""
    if not design.terms.absorbed:
        return design, table
    _check_size(design, table, len(design.terms.absorbed))
    table = table.in_memory()
    design, codes = _absorbed(design, table, clusters)
    return design, table.in_memory(partial(with_effects_taken_out, design, codes))


def absorb(
    design: Design, table: Table, clusters: Sequence[str] = (), working: Working | None = None
) -> Design:
    """The design with its effects found on these rows. One that has none comes back as it is."""
    return _absorbed(design, table, clusters, working)[0] if design.terms.absorbed else design


def _absorbed(
    design: Design, table: Table, clusters: Sequence[str], working: Working | None = None
) -> tuple[Design, list[Ints]]:
    """With each row's levels."""
    nodes = design.terms.absorbed
    plain = design.without_effects
    others = [Name(name) for name in clusters if Name(name) not in nodes]
    idle = _without_main_effect(plain)
    rows = _gathered(plain, table, [*nodes, *others], working)
    codes = rows.codes[: len(nodes)]
    n_alone, alone = _alone(codes)
    if alone[0].all():
        raise _level_for_every_row(nodes)
    centres, factors = rows.means(), Factors(codes, rows.weights)
    columns, count = rows.less(centres), len(centres)
    # A column made of random effects gets them back, but for what the rows cannot tell apart.
    planted = [
        seeded.uniform(np.arange(len(one)), at) - 0.5 for at, one in enumerate(factors.totals)
    ]
    probe = [partial(factors.summed, planted)] if len(nodes) > 1 else []
    inputs = [partial(_as_numbers, table, name) for name in idle]
    found = _projected(factors, [*columns, *inputs, *probe], count + len(idle), nodes)
    links = [a - b[-1] for a, b in zip(planted, found.effects, strict=True)]
    connected = len(nodes) == 1 or max(map(np.ptp, links)) < APART / len(nodes)
    redundant = [0] * len(nodes) if connected else _redundant(codes, alone)
    if table.height - n_alone <= sum(int((~one).sum()) - 1 for one in alone) - sum(redundant) + 1:
        raise _level_for_every_row(nodes)
    parts = _each_of_mean_zero([one[:count] for one in found.effects], factors.totals)

    level = np.abs(centres) * math.sqrt(factors.totals[0].sum())
    lengths, within = found.lengths[:count], found.within[:count]
    noise = np.maximum(plain.eps[1:], EPS) * np.hypot(lengths, level) + found.noise[:count]
    gone, slack = within <= RANK_MARGIN * noise, np.zeros(count)
    if gone[-1]:
        raise TooFewRows(
            f"The effects of {_names(nodes)} leave nothing of {design.terms.response.text} to "
            "explain. Take out the effect within whose levels it never changes."
        )
    for column in np.flatnonzero(gone):
        left = factors.left_of(columns[column], parts, int(column))
        size = np.abs(columns[column]()).max() + abs(centres[column])
        slack[column] = 2 * np.abs(left).max() + 100 * EPS * size
    eps = np.divide(noise, np.hypot(within, level), out=np.full(count, EPS), where=~gone)

    pairs = zip([*nodes, *others], rows.codes, strict=True)
    groups = [own for node, own in pairs if node in [Name(name) for name in clusters]]
    effects = tuple(
        FixedEffect(
            node,
            rows.levels[at],
            parts[at],
            factors.totals[at],
            alone[at],
            np.empty(0) if connected else links[at],
            any(_lies_within(codes[at], group) for group in groups),
            redundant[at],
        )
        for at, node in enumerate(nodes)
    )
    squares = float(lengths[-1] ** 2)
    fixed = tuple(
        name for at, name in enumerate(idle, count) if found.within[at] <= _GONE * found.lengths[at]
    )
    absorbed = Absorbed(effects, centres, eps, slack, squares, n_alone, fixed)
    return replace(design, absorbed=absorbed), codes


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


def _as_numbers(table: Table, name: str) -> Floats:
    """A column about its mean. A label or a gap gets a number of its own."""
    cells = pl.concat(table.map(lambda batch: batch.frame.get_column(name), "Reading rows"))
    values = cells.cast(pl.Float64) if cells.dtype.is_numeric() else cells.rank("dense")
    numbers = np.nan_to_num(values.fill_null(0).to_numpy().astype(float))
    return np.asarray(numbers - numbers.mean())


def _redundant(codes: Sequence[Ints], alone: Sequence[Mask]) -> list[int]:
    """Per effect, how many of its levels add no rank to the effects that have more levels.

    Beside one other, that is one for each further group of levels that no rows connect. Beside
    several it can be more, as for age, period and cohort, which takes the rank of a matrix.
    """
    from scipy.sparse import csgraph, csr_array, hstack

    rows = ~np.any([one[own] for one, own in zip(alone, codes, strict=True)], axis=0)
    numbered = (np.unique(own[rows], return_inverse=True)[1] for own in codes)
    dummies = [csr_array((np.ones(len(own)), (np.arange(len(own)), own))) for own in numbered]
    order, found = sorted(range(len(codes)), key=lambda at: -dummies[at].shape[1]), [0] * len(codes)
    for larger, smaller in itertools.combinations(order, 2):
        both = hstack([dummies[larger], dummies[smaller]])
        found[smaller] = max(found[smaller], csgraph.connected_components(both.T @ both)[0] - 1)
    first, *rest = (at for at in order if at == order[0] or found[at] < dummies[at].shape[1] - 1)
    if len(rest) > 1 and sum(dummies[at].shape[1] for at in rest) <= _MOST_RANKED:
        others = hstack([dummies[at] for at in rest])
        shared = dummies[first].T @ others
        left = (
            others.T @ others - shared.T @ (shared / dummies[first].sum(axis=0)[:, None])
        ).toarray()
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
    rows = _gathered(partly, usable, new)
    factors = Factors(rows.codes, rows.weights)
    found = _projected(factors, rows.less(absorbed.centres), design.width, new)
    own = zip(new, rows.levels, found.effects, factors.totals, _alone(rows.codes)[1], strict=True)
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


def _projected(
    factors: Factors, columns: Sequence[Column], judged: int, nodes: Sequence[Node]
) -> Projection:
    try:
        return factors.project(columns, judged)
    except NotConverged:
        raise LinmodError(
            f"The effects of {_names(nodes)} did not converge in {demeaning.MOST_ITERATIONS:,} "
            "iterations, as too few rows connect their levels. Absorb fewer or coarser effects."
        ) from None


def _any_seen(design: Design, batch: Batch) -> Mask:
    return np.array([(own >= 0).any() for own in design.absorbed.codes(design.evaluator(batch))])


def _lacking(keys: pl.Series) -> Mask:
    return np.isnan(keys.to_numpy()) if keys.dtype.is_float() else keys.is_null().to_numpy()


def _check_size(design: Design, table: Table, effects: int) -> None:
    check_size(table.height, design.width + effects + 2, "Absorbing effects")


def _numbered(cells: Sequence[pl.Series]) -> tuple[Keys, Ints]:
    return Keys.of(pl.concat(cells, rechunk=True))


def _joined_less(pieces: Sequence[Floats], centre: float) -> Floats:
    values = np.concatenate(pieces, dtype=float)
    values -= centre
    return values


def _gathered(
    design: Design, table: Table, nodes: Sequence[Node], working: Working | None = None
) -> _Rows:
    _check_size(design, table, len(nodes))
    found = table.map(partial(_of_batch, design, nodes, working), "Reading rows")
    columns, weights, cells = zip(*found, strict=True)
    numbered = Threads().map(_numbered, list(zip(*cells, strict=True)), "Absorbing")
    levels, codes = map(list, zip(*numbered, strict=True))
    joined = None if weights[0] is None else np.concatenate(weights)
    return _Rows(list(zip(*columns, strict=True)), joined, levels, codes)


def _of_batch(
    design: Design, nodes: Sequence[Node], working: Working | None, batch: Batch
) -> tuple[list[Floats], Floats | None, list[pl.Series]]:
    encoded = encode(design, batch)
    encoded = working(encoded).applied_to(encoded) if working else encoded
    keys = [level_keys(node, design.evaluator(batch)) for node in nodes]
    for node, own in zip(nodes, keys, strict=True):
        if own.null_count():
            where = batch.where(own.is_null().arg_true()[0])
            raise LinmodError(f"The effect {node.text} has no value in {where}. Give it one.")
    return [*encoded.block.written_out(), encoded.response], encoded.weights, keys


def _each_of_mean_zero(parts: list[Floats], weights: Sequence[Floats]) -> list[Floats]:
    """The rows fix only their sum, which for a centred column has a mean of zero."""
    for own, total in zip(parts[1:], weights[1:], strict=True):
        mean = (own @ total / total.sum())[:, None]
        own -= mean
        parts[0] += mean
    return parts


def _alone(codes: Sequence[Ints]) -> tuple[int, list[Mask]]:
    """How many rows are or become alone in a level; and per effect, the levels with no others."""
    counts = [np.bincount(own) for own in codes]
    if not any((one == 1).any() for one in counts):
        return 0, [one == 0 for one in counts]
    # Once a level is down to one row, the sum of its rows' numbers is that row's.
    numbers = np.arange(len(codes[0]), dtype=float)
    sums = [np.bincount(own, numbers) for own in codes]
    levels, total = [np.flatnonzero(one == 1) for one in counts], 0
    while len(
        rows := np.unique(np.concatenate([s[at] for s, at in zip(sums, levels, strict=True)]))
    ):
        total, levels = total + len(rows), []
        for own, count, summed in zip(codes, counts, sums, strict=True):
            touched = own[rows.astype(np.intp)]
            np.subtract.at(count, touched, 1)
            np.subtract.at(summed, touched, rows)
            levels.append(touched[count[touched] == 1])
    return total, [one == 0 for one in counts]


def _lies_within(levels: Ints, groups: Ints) -> bool:
    if levels is groups:
        return True
    one_of = np.empty(levels.max() + 1, dtype=np.intp)
    one_of[levels] = groups
    return bool((one_of.take(levels) == groups).all())
