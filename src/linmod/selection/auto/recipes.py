"""The recipes, each fitted to one set of training rows and to nothing else."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats
from linmod.backends.threads import check_wanted
from linmod.estimators.response import LINEAR, Link, Response
from linmod.linalg.evidence import Posterior, Prior, RidgeProblem
from linmod.selection.auto.features import Basis, CurveBasis, Features, Kind, Stock
from linmod.selection.auto.inputs import Input, Rows

SHAPES = ("mean", "linear", "shrunk", "curves", "interactions")  # each holds those before it
SCALES = ("identity", "log", "sqrt")

_SPREADS = np.array([1.4, 1.4, 1.4, 1.2, 1.2])  # by kind
_STEPS, _STEPS_FROM_NEARBY, _STEPS_WITH_PAIRS = 8, 2, 3
_WIDE = 1.3  # columns per row, past which it is quicker to work on the rows
_UNPENALIZED = 100.0  # a log variance past any limit
_BEYOND = 0.02  # how far past the response's range a link may reach, as a share of that range
_STRONGEST, _ALL_UP_TO = 12, 30
_MOST_COLUMNS = 500
_MOST_DESIGN_COLUMNS = 1_000
_LEAST_GAIN = -3.0  # in log likelihood; a doubtful pair does little harm under its own penalty
_HEREDITY = 0.15  # a pair's prior size grows as this power of its inputs' variances


class Recipe(NamedTuple):
    shape: str
    scale: str

    @property
    def complexity(self) -> tuple[int, bool]:
        return SHAPES.index(self.shape), self.scale != SCALES[0]


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    blocks: Sequence[Features]
    posterior: Posterior
    intercept: float
    response: Response

    def by_block(self) -> Iterator[tuple[Features, Floats]]:
        ends = np.cumsum([block.width for block in self.blocks], dtype=np.intp)
        return zip(self.blocks, np.split(self.posterior.coefficients, ends), strict=False)

    def linear(self, values: Floats) -> Floats:
        effects = (block.effect(values, part) for block, part in self.by_block())
        return sum(effects, start=np.full(values.shape[1], self.intercept))

    def beyond(self, values: Floats) -> Floats:
        """What its straight lines would add, if they went on past the training range."""
        total = np.zeros(values.shape[1])
        for block, part in self.by_block():
            if block.kind == Kind.LINE and isinstance(basis := block.bases[0], CurveBasis):
                x = values[basis.input]
                total += np.nan_to_num(x - np.clip(x, *basis.knots)) * (basis.loadings @ part)
        return total


@dataclass(frozen=True)
class _Columns:
    """Blocks on the training rows: centred, and times the roots of the weights."""

    blocks: list[Features]
    means: Floats
    columns: Floats  # features x rows
    held: Floats  # on the rows to predict, as they are
    gram: Floats | None

    @classmethod
    def none(cls, rows: Rows, held: Floats) -> _Columns:
        return cls([], np.empty(0), rows.values[:0], held[:0], np.empty((0, 0)))

    def plus(self, blocks: list[Features], rows: Rows, held: Floats) -> _Columns:
        old, size = len(self.means), rows.size
        ends = np.cumsum([old, *(block.width for block in blocks)])
        values = np.hstack([rows.values, held])
        both = np.empty((ends[-1], values.shape[1]))
        both[:old, :size], both[:old, size:] = self.columns, self.held
        for block, (start, end) in zip(blocks, itertools.pairwise(ends), strict=True):
            both[start:end] = block.features(values)
        new, gram = both[old:, :size], None
        means = new @ rows.weights / size
        new -= means[:, None]
        new *= np.sqrt(rows.weights)
        if self.gram is not None and len(both) <= _WIDE * size:
            across = self.columns @ new.T
            gram = np.block([[self.gram, across], [across.T, new @ new.T]])
        means = np.append(self.means, means)
        return _Columns(self.blocks + blocks, means, both[:, :size], both[:, size:], gram)

    @cached_property
    def inputs(self) -> np.ndarray:
        """Each block's first."""
        return np.array([block.bases[0].input for block in self.blocks], dtype=np.intp)

    def prior(self, means: Floats, deviations: Floats | None = None) -> Prior:
        count = len(self.blocks)
        blocks = np.repeat(np.arange(count), [block.width for block in self.blocks])
        kinds = np.array([block.kind for block in self.blocks], dtype=np.intp)
        return Prior(
            blocks, kinds, _SPREADS, means, np.zeros(count) if deviations is None else deviations
        )


@dataclass(frozen=True)
class _Scaled:
    """The response on one scale."""

    link: Link | None
    mean: float
    weighted: Floats  # centred, and times the roots of the weights

    @classmethod
    def of(cls, link: Link | None, rows: Rows) -> _Scaled:
        response = link.apply(rows.response) if link else rows.response
        mean = float(rows.weights @ response) / rows.size
        return cls(link, mean, (response - mean) * np.sqrt(rows.weights))

    def tuned(self, columns: _Columns, prior: Prior, steps: int) -> Posterior:
        return RidgeProblem.of(columns.columns.T, columns.gram, self.weighted).tuned(prior, steps)


def fit_recipes(
    inputs: Sequence[Input], rows: Rows, held: Floats, *, rescale: bool
) -> dict[Recipe, tuple[Candidate, Floats]]:
    """Each recipe that suits these rows, with its predictions for the `held` values."""
    scales, fitted = [_Scaled.of(link, rows) for link in (_links(rows) if rescale else [None])], {}
    for shape, columns, posteriors in _shapes(Stock.of(inputs, rows), scales, rows, held):
        check_wanted()
        for scale, posterior in zip(scales, posteriors, strict=True):
            slopes, link = posterior.coefficients, scale.link
            if link and shape == "mean":
                continue
            linear = scale.mean + slopes @ columns.columns / np.sqrt(rows.weights)
            intercept = scale.mean - float(columns.means @ slopes)
            recipe = Recipe(shape, link.function if link else SCALES[0])
            link = link and smeared(link, linear, rows)
            candidate = Candidate(recipe, columns.blocks, posterior, intercept, link or LINEAR)
            fitted[recipe] = candidate, candidate.response.mean(intercept + slopes @ columns.held)
    return fitted


def _shapes(
    stock: Stock, scales: Sequence[_Scaled], rows: Rows, held: Floats
) -> Iterator[tuple[str, _Columns, list[Posterior]]]:
    """Each on every scale. Each starts from the penalties of the one before."""

    def tuned(columns: _Columns, prior: Prior, steps: int) -> list[Posterior]:
        """The last scale lies between the others, so its penalties are a start for theirs."""
        middle = scales[-1].tuned(columns, prior, steps)
        more = min(steps, _STEPS_FROM_NEARBY)
        return [*(one.tuned(columns, middle.prior, more) for one in scales[:-1]), middle]

    columns, start = _Columns.none(rows, held), np.zeros(len(Kind))
    yield "mean", columns, tuned(columns, columns.prior(start), 0)
    if not (stock.straight and np.ptp(rows.response)):
        return
    columns = columns.plus(stock.straight, rows, held)
    yield "linear", columns, tuned(columns, columns.prior(start + _UNPENALIZED), 0)
    found = tuned(columns, columns.prior(start - math.log(len(columns.blocks))), _STEPS)
    yield "shrunk", columns, found

    if stock.bends:
        means, by_input = found[-1].prior.means.copy(), np.zeros(len(rows.values))
        means[[Kind.LINE, Kind.RANK, Kind.WAVES]] = means[Kind.LINE] - np.array([0.7, 0.7, 2.0])
        by_input[columns.inputs] = found[-1].prior.deviations
        columns = columns.plus(stock.bends, rows, held)
        halved = np.array([0.5 if one.kind == Kind.WAVES else 1.0 for one in columns.blocks])
        found = tuned(columns, columns.prior(means, by_input[columns.inputs] * halved), _STEPS)
        yield "curves", columns, found

    slopes = np.array([one.coefficients for one in found])
    residuals = np.array([scale.weighted for scale in scales]) - slopes @ columns.columns
    owners, strengths = columns.inputs[found[0].prior.blocks], np.zeros(len(rows.values))
    relative = slopes / np.sqrt([[one.variance] for one in found])
    for index in stock.for_pairs:
        own = np.flatnonzero(owners == index)
        strengths[index] = np.mean((relative[:, own] @ columns.columns[own]) ** 2)
    if pairs := likely_pairs(stock.for_pairs, strengths, rows, residuals / np.sqrt(rows.weights)):
        columns, paired = columns.plus(pairs, rows, held), []
        for scale, before in zip(scales, found, strict=True):
            means = before.prior.means.copy()
            means[Kind.PAIR] = math.log(10 / rows.size)
            prior = columns.prior(means, np.pad(before.prior.deviations, (0, len(pairs))))
            paired.append(scale.tuned(columns, prior, _STEPS_WITH_PAIRS))
        yield "interactions", columns, paired


def _links(rows: Rows) -> list[Link | None]:
    """A response that is never negative may be linear on a log or a root scale."""
    low, high = float(rows.lows[0, -1]), float(rows.highs[0, -1])
    if low < 0 or len(np.unique(rows.response)) < 3:
        return [None]
    small = float(f"{np.quantile(rows.response[rows.response > 0], 0.1):.2g}")
    links: list[Link | None] = [None]
    for function, shift in (("log", 0.0 if low else small), ("sqrt", 0.0)):
        link = Link(function, shift, (0.0, 0.0), (0.0, 0.0))
        least, most = link.apply(np.array([low, high])).tolist()
        reach = _BEYOND * (most - least)
        bottom = least - reach if function == "log" else max(least - reach, 0.0)
        links.append(replace(link, limits=(bottom, most + reach)))
    return links


def smeared(link: Link, linear: Floats, rows: Rows) -> Link:
    """With the correction that makes the mean prediction for these rows their mean response."""
    plain = rows.weights @ (link.undo(np.clip(linear, *link.limits)) + link.shift)
    actual = rows.weights @ (rows.response + link.shift)
    if link.function == "log":
        return replace(link, smearing=(float(actual / plain), 0.0))
    return replace(link, smearing=(0.0, max(float(actual - plain), 0.0) / rows.size))


def likely_pairs(
    bases: Mapping[int, Basis], strengths: Floats, rows: Rows, residuals: Floats
) -> list[Features]:
    """`strengths` are the variances of the inputs' own effects, and `residuals` are by scale."""
    order = sorted(bases, key=lambda index: -strengths[index])[:_ALL_UP_TO]
    if len(order) < 2 or not strengths[order[1]]:
        return []
    gains = _gains([bases[index].features(rows.values) for index in order], rows, residuals)
    places = np.arange(1, len(order) + 1)
    gains -= np.log(np.outer(places, places)) / 2  # a weak input has more to prove
    gains[_STRONGEST:] -= np.log(len(order)) - _LEAST_GAIN
    second, first = np.tril_indices(len(order), -1)

    blocks, room, design_room = [], min(_MOST_COLUMNS, rows.size), _MOST_DESIGN_COLUMNS
    relative = strengths / np.sqrt(strengths[order[0]] * strengths[order[1]])
    for pick in np.argsort(-gains[second, first], kind="stable"):
        if gains[second[pick], first[pick]] < _LEAST_GAIN:
            break
        pair = sorted(order[side[pick]] for side in (first, second))
        one, other = (bases[index] for index in pair)
        size = max(float(relative[pair].prod()), 1e-4) ** _HEREDITY
        block = Features(Kind.PAIR, (replace(one, table=one.table * size), other))
        columns = len(one.loadings) * len(other.loadings)
        if block.width <= room and columns <= design_room:
            blocks.append(block)
            room, design_room = room - block.width, design_room - columns
    return blocks


def _gains(features: list[Floats], rows: Rows, residuals: Floats) -> Floats:
    """What each pair would add to the log marginal likelihood, were its products orthogonal.

    It is the mean over the scales.
    """
    starts = np.cumsum([0, *map(len, features[:-1])])
    columns, n = np.vstack(features), rows.size
    weighted, squared = columns * rows.weights, columns**2
    lengths = (squared * rows.weights) @ squared.T - (weighted @ columns.T) ** 2 / n
    lengths = np.maximum(lengths, 1e-9)
    weak, total = sum(map(len, features[:_STRONGEST])), np.zeros((len(starts), len(starts)))
    for left in residuals:
        pulls = weighted * left
        variances = lengths * (rows.weights @ left**2 / n or 1.0)
        # Among the many pairs of weak inputs, one would always fit a wild row by chance.
        variances[weak:] = np.maximum(variances[weak:], pulls[weak:] ** 2 @ squared.T)
        squares, gains = (pulls @ columns.T) ** 2 / variances, []
        for variance in 4.0 ** np.arange(6) / n:
            signal = variance * lengths
            each = (squares * signal / (1 + signal) - np.log1p(signal)) / 2
            gains.append(np.add.reduceat(np.add.reduceat(each, starts, axis=0), starts, axis=1))
        total += np.max(gains, axis=0)
    return total / len(residuals)
