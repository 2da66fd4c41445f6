"""Where test rows differ: which inputs have moved since training, and the errors by segment."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from linmod import distributions
from linmod.arrays import Floats
from linmod.design.encoding import Encoded
from linmod.design.expressions import Grouping, Span
from linmod.estimators.response import Response
from linmod.evaluation.fit import Fit
from linmod.evaluation.inputs import Input, by_term, inputs_in_summary
from linmod.frozen import frozen
from linmod.merging import merged
from linmod.transforms.levels import MISSING

_LEVEL = 0.01  # for all inputs together
# An input has moved when it is clearly past one of these.
_SHIFT_MATTERS = 0.2  # training standard deviations
_SPREAD_MATTERS = 1.25  # times as wide, or as narrow
_SHARE_MATTERS = 0.05  # of the rows at another level


@frozen
class Drift:
    input: str
    moved: bool
    level: str | None  # of a factor, the one whose share changed most
    train: float  # the mean, or that level's share
    test: float
    shift: float  # in training standard deviations; for a factor, the share of rows that moved
    spread_ratio: float  # the test's standard deviation over the training's
    outside_range: float  # the share of rows beyond the training range
    prediction_shift: float  # a term of several inputs counts equally for each


def drift_of(
    fit: Fit,
    tested: Mapping[str, Input],
    term_means: Floats,
    outside: Mapping[str, int],
    rows: int,
    effective_rows: float,
) -> tuple[Drift, ...]:
    """The largest change of the prediction first."""
    trained = fit.training.inputs or inputs_in_summary(fit)  # all that an old model file tells
    shifts = _prediction_shifts(fit, term_means)
    z = -float(distributions.normal_quantile(_LEVEL / 2 / max(len(trained), 1)))
    found = []
    for name, before in trained.items():
        now, known = tested[name], []
        if before.n and now.n:
            chance = math.sqrt(1 / before.n + 1 / (now.n * effective_rows / rows))
            ends = fit.design.ranges.get(name)
            compared = _of_labels if before.shares else partial(_of_numbers, ends)
            known.append(compared(before, now, chance, z))
            if _is_stuck(ends, before, now, effective_rows / rows):
                known = [(True, *known[0][1:])]
        chance = math.sqrt(1 / fit.n + 1 / effective_rows)
        gaps = _of_labels(_gaps(before, fit.n), _gaps(now, rows), chance, z)
        if gaps[0] and not (known and known[0][0]):
            known = [gaps]
        is_time = name == fit.provenance.time or fit.design.kinds[name] in ("date", "timestamp")
        for figures in () if is_time else known:  # later rows are later, and no more
            beyond = outside.get(name, 0) / max(now.n, 1)
            found.append(Drift(name, *figures, beyond, shifts[name]))
    return tuple(sorted(found, key=lambda one: -abs(one.prediction_shift)))


_Figures = tuple[bool, str | None, float, float, float, float]


def _gaps(values: Input, rows: int) -> Input:
    return Input(rows, shares={MISSING: 1 - values.n / rows, "": values.n / rows})


def _of_numbers(
    ends: tuple[float, float] | None, before: Input, now: Input, chance: float, z: float
) -> _Figures:
    if not before.sd:
        return now.mean != before.mean, None, before.mean, now.mean, math.nan, math.nan
    shift, ratio = (now.mean - before.mean) / before.sd, now.sd / before.sd
    # The error of a spread is taken at twice the normal one, since tails are often heavier. Where
    # a few training rows make the spread, it is twice what the farthest alone would give.
    farthest = max((abs(end - before.mean) / before.sd for end in ends or ()), default=0.0)
    error = max(math.sqrt(2), farthest**2 / math.sqrt(before.n)) * chance
    widened = abs(math.log(ratio or 1)) - z * error > math.log(_SPREAD_MATTERS)
    moved = abs(shift) - z * chance > _SHIFT_MATTERS or widened
    return moved, None, before.mean, now.mean, shift, ratio


def _is_stuck(ends: tuple[float, float] | None, before: Input, now: Input, worth: float) -> bool:
    """Whether a number has one value in more rows than its training spread would allow."""
    if not (ends and before.sd > 0 and now.sd == 0):
        return False
    likeliest = 1 - min(before.sd / max(abs(end - now.mean) for end in ends), 1.0) ** 2
    return bool(likeliest ** (now.n * worth) < _LEVEL / 10)


def _of_labels(before: Input, now: Input, chance: float, z: float) -> _Figures:
    levels = {**before.shares, **now.shares}
    pairs = {one: (before.shares.get(one, 0.0), now.shares.get(one, 0.0)) for one in levels}
    distance = sum(abs(a - b) for a, b in pairs.values()) / 2
    spreads = {one: math.sqrt(max(a * (1 - a), b * (1 - b))) for one, (a, b) in pairs.items()}
    by_chance = chance * sum(spreads.values()) / math.sqrt(2 * math.pi)  # of like samples
    level = max(pairs, key=lambda one: round(abs(pairs[one][0] - pairs[one][1]), 12))
    moved = distance - by_chance - z * chance / 3 > _SHARE_MATTERS
    moved |= abs(pairs[level][0] - pairs[level][1]) - z * chance * spreads[level] > _SHARE_MATTERS
    return moved, level, *pairs[level], distance, math.nan


def _prediction_shifts(fit: Fit, term_means: Floats) -> dict[str, float]:
    design = fit.design
    before = list(fit.training.term_means) or by_term(fit, fit.means).tolist()
    known = bool(fit.training.term_means) or design.intercept
    shifts = dict.fromkeys(design.inputs, 0.0 if known else math.nan)
    for term, then, now in zip(design.terms.terms, before, term_means.tolist(), strict=True):
        names = dict.fromkeys(n for text in term for n in design.variables[text].node.inputs)
        for name in names:
            shifts[name] += (now - then) / len(names)
    return {
        name: fit.response.change(fit.training.accuracy.mean, by) for name, by in shifts.items()
    }


@frozen
class Segment:
    segment: str
    n: int
    rmse: float
    mae: float
    bias: float
    coverage: float
    # Means in the response's own units, where a transform can be undone
    actual: float
    predicted: float
    actual_over_predicted: float
    log_loss: float  # of probabilities, which have no RMSE or MAE
    # Shares in those own units, where the response keeps to one sign
    mape: float
    relative_bias: float


@frozen
class SegmentSums:
    grouping: Grouping
    # Per label: rows, rows covered and weight; and weighted, the errors, their sizes and squares,
    # the actual and predicted values, the log losses, and the errors' shares of the actual values.
    table: dict[str, Floats]
    spans: dict[str, Span]

    @classmethod
    def of(
        cls,
        grouping: Grouping,
        rows: Encoded,
        response: Response,
        pair: tuple[Floats, Floats],
        own: tuple[Floats, Floats],
        covered: Floats,
    ) -> SegmentSums:
        """Sum the errors of each group.

        `pair` has the actual and predicted values, and `own` those in the response's units.
        """
        if not grouping.text:
            return cls(grouping, {}, {})
        errors, weights, losses = pair[1] - pair[0], rows.root_weights**2, response.losses(*pair)
        sizes = np.abs(errors) if losses is None else errors * np.nan
        means = [errors, sizes, sizes**2, *own, errors * np.nan if losses is None else losses]
        means.append(np.abs(own[1] / own[0] - 1) if losses is None else sizes)
        figures = np.array([np.ones(len(errors)), covered, weights, *(weights * np.array(means))])
        groups = list(grouping.groups(rows.batch))
        sums = {label: figures[:, places].sum(axis=1) for label, places, _ in groups}
        return cls(grouping, sums, {label: span for label, _, span in groups})

    def merge(self, other: SegmentSums) -> SegmentSums:
        table, spans = merged((self.table, self.spans), (other.table, other.spans))
        self.grouping.check_count(len(table))
        return SegmentSums(self.grouping, table, spans)

    def segments(self, *, shares: bool) -> tuple[Segment, ...]:
        """Each group's errors. `shares` is whether a percentage of the response means anything."""
        found = []
        for label in self.grouping.in_order(self.spans):
            (n, covered, weight), sums = self.table[label][:3].tolist(), self.table[label][3:]
            bias, mae, mse, actual, predicted, loss, mape = (sums / weight).tolist()
            ratio = actual / predicted if predicted > 0 and actual >= 0 else math.nan
            errors = math.sqrt(mse), mae, bias, covered / n
            mape = mape if shares and math.isfinite(mape) else math.nan
            off = (predicted - actual) / abs(actual) if shares and actual else math.nan
            means = actual, predicted, ratio
            found.append(Segment(label, round(n), *errors, *means, loss, mape, off))
        return tuple(found)
