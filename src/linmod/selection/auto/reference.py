"""The reference: a large, shrunk model of some training rows, which a small one is to imitate.

Its predictions have little of the response's noise, so a search that fits them is seldom led astray
by that noise, and inherits the shrinking. This is projection predictive selection (Piironen,
Paasiniemi and Vehtari, 2020).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.spatial.distance import cdist

from linmod.arrays import Floats, Mask
from linmod.backends.threads import check_wanted
from linmod.design.variables import Factor
from linmod.frozen import replace
from linmod.linalg.evidence import Posterior, Prior, RidgeProblem
from linmod.selection.auto.features import Basis, Features, Kind, Stock
from linmod.selection.auto.inputs import Input, Rows
from linmod.selection.auto.scales import Scale

_SPREADS = np.array([1.4, 1.4, 1.4, 1.2, 1.2])  # by kind
_STEPS, _STEPS_FROM_NEARBY, _STEPS_WITH_PAIRS = 8, 2, 3
_WIDE = 1.3  # columns per row, past which it is quicker to work on the rows
_STRONGEST, _ALL_UP_TO = 12, 30
_MOST_COLUMNS = 500
_LEAST_GAIN = -3.0  # in log likelihood; a doubtful pair does little harm under its own penalty
_HEREDITY = 0.15  # a pair's prior size grows as this power of its inputs' variances
_PAIR_STRENGTH = 10
_EVENNESS = 20  # in rows
_NEIGHBOURS_UP_TO = 800  # rows, since the work grows with their cube
_MADE_UP, _MADE_UP_WEIGHT = 1_500, 600  # rows, and the most that they count for


class Reference(NamedTuple):
    """The large model's predictions of the training rows, and then of any made-up ones."""

    values: Floats  # inputs x rows
    predictions: Floats
    weights: Floats
    response: Floats  # of the training rows alone, like the next
    left_out: Floats  # each row's prediction, had it been left out
    strengths: Floats  # how likely each input is to matter in an interaction

    def only(self, kept: Mask) -> Reference:
        """Keep some of the training rows, and all that were made up."""
        every = np.pad(kept, (0, len(self.weights) - len(kept)), constant_values=True)
        own = (self.values[:, every], self.predictions[every], self.weights[every])
        return Reference(*own, self.response[kept], self.left_out[kept], self.strengths)


def reference_of(
    inputs: Sequence[Input], rows: Rows, scales: Sequence[Scale], *, pairs: bool
) -> Reference:
    """A mean of several models, weighted by how well together they predict rows left out."""
    values, size = np.hstack([rows.values, _made_up(inputs, rows)]), rows.size
    mean = np.full(values.shape[1], rows.weights @ rows.response / size)
    members: list[tuple[Floats, Floats]] = [(mean, mean[:size])]
    strengths: Floats = np.zeros(len(inputs))
    stock = Stock.of(inputs, rows)
    if stock.straight and np.ptp(rows.response):
        ridges = _Ridges(rows, values, scales)
        members = [(one.predictions, one.left_out) for one in ridges.fitted(stock, pairs=pairs)]
        strengths = ridges.strengths(len(inputs))
        if pairs and size <= _NEIGHBOURS_UP_TO:
            members.append(_by_neighbours(inputs, rows, values, members[-1][0][:size]))
    predictions, left_out = map(np.array, zip(*members, strict=True))
    errors = (left_out - rows.response) * np.sqrt(rows.weights)
    least = float(np.mean(errors**2, axis=1).min()) or 1.0
    # Least squares with shares that are not negative and sum to 1, drawn towards equal ones.
    system = [errors.T / math.sqrt(least), math.sqrt(_EVENNESS) * np.eye(len(errors))]
    system.append(np.full((1, len(errors)), math.sqrt(size)))
    shares = nnls(matrix := np.vstack(system), np.arange(len(matrix)) == len(matrix) - 1)[0]
    shares /= shares.sum()
    blend = shares @ predictions
    # A made-up row on which the models disagree is unlike any real one, and counts for little.
    doubt = shares @ (predictions - blend)[:, size:] ** 2 / least
    weights = min(3 * size, _MADE_UP_WEIGHT) / _MADE_UP / (1 + 2 * doubt) ** 2
    weights = np.append(rows.weights, weights)
    return Reference(values, blend, weights, rows.response, shares @ left_out, strengths)


def _made_up(inputs: Sequence[Input], rows: Rows) -> Floats:
    """Rows between those of a small table, so that a search cannot fit the reference by chance.

    Each moves a real row towards another: half by taking some of its values, half by mixing them.
    """
    if rows.size >= _MADE_UP:
        return rows.values[:, :0]
    random = np.random.default_rng(0)
    order = np.lexsort((*rows.values, rows.response))  # so that the table's own does not matter
    own = rows.values[:, order[np.linspace(0, rows.size - 1, _MADE_UP).round().astype(np.intp)]]
    other = rows.values[:, random.choice(order, _MADE_UP)]
    shares = random.uniform(0.1, 0.5, _MADE_UP)
    mixed = own + shares * (other - own)
    pairs = zip(inputs, rows.values, strict=True)
    smooth = np.array([not isinstance(one, Factor) and len(np.unique(x)) > 2 for one, x in pairs])
    mixes = np.logical_and.outer(smooth, random.random(_MADE_UP) < 0.5) & ~np.isnan(mixed)
    return np.where(mixes, mixed, np.where(random.random(own.shape) < shares, other, own))


def _by_neighbours(
    inputs: Sequence[Input], rows: Rows, values: Floats, guide: Floats
) -> tuple[Floats, Floats]:
    """A Gaussian process on the inputs' ranks, each weighted by its correlation with `guide`."""
    size, centred, places = rows.size, guide - guide.mean(), []
    for one, given in zip(inputs, values, strict=True):
        x = np.nan_to_num(given, nan=-1.0)
        if isinstance(one, Factor):
            codes = x.astype(np.intp) + 1
            totals, counts = (
                np.bincount(codes[:size], w, codes.max() + 1) for w in (centred, None)
            )
            x = (totals / (counts + 1))[codes]
        elif not np.isnan(given[:size]).all():
            x = np.where(np.isnan(given), np.nanmedian(given[:size]), given)
        ordered = np.sort(x[:size])
        ranks = ordered.searchsorted(x) + ordered.searchsorted(x, "right")
        places.append(ranks * abs(ranks[:size] @ centred) / (ranks[:size].std() or 1.0))
    distances = cdist(points := np.array(places).T, points[:size], "cityblock")
    kernel, roots = np.exp(-distances / (distances[:size].mean() or 1.0)), np.sqrt(rows.weights)
    sizes, axes = np.linalg.eigh(kernel[:size] * roots * roots[:, None])
    mean = rows.weights @ rows.response / size
    effects = ((rows.response - mean) * roots) @ axes
    variances = np.maximum(sizes, 0) + np.logspace(-3, 1, 13)[:, None]
    costs = size * np.log((effects**2 / variances).sum(axis=1)) + np.log(variances).sum(axis=1)
    pulls = axes @ (effects / variances[costs.argmin()])
    errors = pulls / (axes**2 @ (1 / variances[costs.argmin()])) / roots
    return mean + kernel @ (pulls * roots), rows.response - errors


class _Ridge(NamedTuple):
    posterior: Posterior
    linear: Floats  # its sum, on the training rows
    residuals: Floats  # working ones, times the roots of their weights
    predictions: Floats
    left_out: Floats


class _Ridges:
    """Ridge regressions on each scale, whose columns grow from lines to curves to interactions."""

    def __init__(self, rows: Rows, values: Floats, scales: Sequence[Scale]) -> None:
        self.rows, self.values = rows, values
        # A skewed response is also fitted by its logarithm, which few large values cannot sway.
        self.scales = [*((one, True) for one in scales if one.name == "log")]
        self.scales += [(one, False) for one in scales]
        self.blocks: list[Features] = []
        self.columns = values[:0]
        self.last: list[_Ridge] = []

    def fitted(self, stock: Stock, *, pairs: bool) -> Iterator[_Ridge]:
        """Each starts from the penalties of the one before."""
        self._add(stock.straight)
        self._fit([self._prior(np.full(len(Kind), -math.log(len(self.blocks))))], _STEPS)
        for _ in range(2 * any(scale.iterates for scale, _ in self.scales)):
            self._fit([one.posterior.prior for one in self.last], 1, links_only=True)
        yield from self.last
        if stock.bends:
            prior, by_input = self.last[0].posterior.prior, np.zeros(len(self.values))
            means = prior.means.copy()
            means[[Kind.LINE, Kind.RANK, Kind.WAVES]] = means[Kind.LINE] - np.array([0.7, 0.7, 2])
            by_input[[one.bases[0].input for one in self.blocks]] = prior.deviations
            self._add(stock.bends)
            deviations = [
                by_input[one.bases[0].input] / (1 + (one.kind == Kind.WAVES)) for one in self.blocks
            ]
            yield from self._fit([self._prior(means, np.array(deviations))], _STEPS)
        if not pairs:
            return
        residuals = np.array([one.residuals for one in self.last]) / np.sqrt(self.rows.weights)
        strengths = self.strengths(len(self.values))
        if blocks := likely_pairs(stock.for_pairs, strengths, self.rows, residuals):
            self._add(blocks)
            priors = []
            for before in (one.posterior.prior for one in self.last):
                means = before.means.copy()
                means[Kind.PAIR] = math.log(10 / self.rows.size)
                priors.append(self._prior(means, np.pad(before.deviations, (0, len(blocks)))))
            yield from self._fit(priors, _STEPS_WITH_PAIRS)

    def strengths(self, count: int) -> Floats:
        """The variance of each input's effect over that of the errors; its pairs count manifold."""
        slopes = np.array(
            [one.posterior.coefficients / one.posterior.variance**0.5 for one in self.last]
        )
        effects: dict[tuple[int, ...], Floats] = {}
        for at, block in enumerate(self.blocks):
            own, key = (
                self.last[0].posterior.prior.blocks == at,
                tuple(b.input for b in block.bases),
            )
            effects[key] = (
                effects.get(key, 0.0) + slopes[:, own] @ self.columns[own, : self.rows.size]
            )
        found = np.zeros(count)
        for key, effect in effects.items():
            found[list(key)] += effect.var(axis=1).mean() * (_PAIR_STRENGTH if key[1:] else 1)
        return found

    def _add(self, blocks: list[Features]) -> None:
        ends = np.cumsum([len(self.columns), *(block.width for block in blocks)])
        both = np.empty((ends[-1], self.values.shape[1]))
        both[: ends[0]] = self.columns
        for block, (start, end) in zip(blocks, itertools.pairwise(ends), strict=True):
            both[start:end] = block.features(self.values)
        self.blocks, self.columns = self.blocks + blocks, both

    def _prior(self, means: Floats, deviations: Floats | None = None) -> Prior:
        count = len(self.blocks)
        blocks = np.repeat(np.arange(count), [block.width for block in self.blocks])
        kinds = np.array([block.kind for block in self.blocks], dtype=np.intp)
        return Prior(
            blocks, kinds, _SPREADS, means, np.zeros(count) if deviations is None else deviations
        )

    def _weighted(self, weights: Floats) -> tuple[Floats, Floats, Floats | None]:
        """The means; the columns about those, times the roots of the weights; and their Gram."""
        own = self.columns[:, : len(weights)]
        means = own @ weights / weights.sum()
        centred = own - means[:, None]
        centred *= np.sqrt(weights)
        return means, centred, centred @ centred.T if len(own) <= _WIDE * len(weights) else None

    def _fit(
        self, priors: Sequence[Prior], steps: int, *, links_only: bool = False
    ) -> list[_Ridge]:
        """A scale without a prior starts from the first's. Under a link, this is one more step."""
        rows, size, found, shared = self.rows, self.rows.size, list[_Ridge](), None
        for at, (scale, logged) in enumerate(self.scales):
            check_wanted()
            if links_only and (logged or not scale.iterates):
                found.append(self.last[at])
                continue
            response = rows.response
            information: Floats = np.ones(size)
            shift = 0.0 if scale.ends[0] or not logged else np.quantile(response[response > 0], 0.1)
            if logged:
                response = np.log(response + shift)
            elif scale.iterates:
                halfway = scale.near((response + response.mean()) / 2)
                linear = self.last[at].linear if self.last else halfway
                response, information = scale.working(response, linear)
                shared = None
            unit = float(information @ rows.weights) / size
            weights = information * rows.weights / unit
            means, centred, gram = shared = shared or self._weighted(weights)
            centre, roots = float(weights @ response) / size, np.sqrt(weights)
            known = 1 / unit if rows.binary else None
            problem = RidgeProblem(centred.T, gram, (response - centre) * roots, known)
            start = priors[at] if at < len(priors) else found[0].posterior.prior
            posterior = problem.tuned(start, steps if at < len(priors) else _STEPS_FROM_NEARBY)
            linear = centre + posterior.coefficients @ self.columns - posterior.coefficients @ means
            residuals = response - linear[:size]
            freedom = np.maximum(1 - problem.leverages(posterior) - weights / size, 1e-3)
            both = scale.response().mean(np.append(linear, response - residuals / freedom))
            if logged:  # Duan's smearing, so that it estimates the mean
                both = (
                    both * (rows.weights @ (rows.response + shift)) / (rows.weights @ both[:size])
                )
                both -= shift
            found.append(
                _Ridge(posterior, linear[:size], residuals * roots, both[:-size], both[-size:])
            )
        self.last = found
        return found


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

    blocks, room = [], min(_MOST_COLUMNS, rows.size)
    relative = strengths / np.sqrt(strengths[order[0]] * strengths[order[1]])
    for pick in np.argsort(-gains[second, first], kind="stable"):
        if gains[second[pick], first[pick]] < _LEAST_GAIN:
            break
        pair = sorted(order[side[pick]] for side in (first, second))
        one, other = (bases[index] for index in pair)
        size = max(float(relative[pair].prod()), 1e-4) ** _HEREDITY
        block = Features(Kind.PAIR, (replace(one, table=one.table * size), other))
        if block.width <= room:
            blocks.append(block)
            room -= block.width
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
