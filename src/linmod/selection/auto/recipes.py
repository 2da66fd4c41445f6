"""The recipes, each a size on a scale, fitted to one set of training rows and to nothing else."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from linmod import seeded
from linmod.arrays import Floats
from linmod.estimators.response import Response
from linmod.frozen import frozen
from linmod.selection.auto.backward import backward, signed_solve
from linmod.selection.auto.columns import Axes, Column, axes_of, swing_of, values_of
from linmod.selection.auto.forward import Target, forward, sign_of
from linmod.selection.auto.inputs import Input, Rows
from linmod.selection.auto.reference import Reference, reference_of
from linmod.selection.auto.scales import Scale
from linmod.selection.auto.wishes import Wishes

# In coefficients, with the constant.
SIZES = (*range(1, 13), 14, 16, 18, 20, 23, 26, 30, 35, 40, 46, 53, 60, 70, 80, 90, 100, 120)
SEARCHED_ROWS = 4_500  # the reference has smoothed the response, so more would add little

_HALF_TRUSTED = 10_000  # rows, at which their own response would count as much as the reference
_LEAST_GAIN = 2e-4  # of the reference's error, for the search to go on
_PENALTY = 0.5  # as if no column were likely to move a prediction by much more than they all do
_LOG_RISK = 0.15  # per coefficient per row: in a new row, an exponential magnifies their errors
_PAIRED_INPUTS = 12
_SPARE = 1.6  # the search goes this far past the largest size, and then prunes
_STEPS = 3


class Recipe(NamedTuple):
    size: int  # the most coefficients
    scale: str


@frozen
class Candidate:
    scale: Scale
    axes: Axes
    columns: Sequence[Column]
    slopes: Floats
    usual: float  # the sum of the terms where every input has a gap, which lies within the ranges
    extremes: Floats  # of that sum on the training rows
    distance: float  # its mean squared difference from the reference, over the reference's error

    @property
    def size(self) -> int:
        return len(self.columns) + 1

    @property
    def parts(self) -> int:
        """What a reader has to take in, to which an interaction adds two."""
        return sum(map(len, self.columns))

    @property
    def shape(self) -> str:
        if any(len(column) > 1 for column in self.columns):
            return "interactions"
        bends = any(not self.axes[part.input].is_plain(part) for (part,) in self.columns)
        return "curves" if bends else "linear" if self.columns else "mean"

    def response(self, reach: float) -> Response:
        return self.scale.response(self.extremes, reach)

    def intercept(self, reach: float) -> float:
        gaps = np.full((max(self.axes, default=0) + 1, 1), np.nan)
        columns = (values_of(one, self.axes, gaps, reach)[0] for one in self.columns)
        return self.usual - float(self.slopes @ np.fromiter(columns, float))


def predictions(candidates: Sequence[Candidate], values: Floats, reach: float) -> Iterator[Floats]:
    """Predict by each candidate. Being of one set of rows, they share most of their columns."""
    known: dict[Column, Floats] = {}
    values = np.column_stack([values, np.full(len(values), np.nan)])
    for one in candidates:
        total = np.zeros(values.shape[1])
        for column, slope in zip(one.columns, one.slopes, strict=True):
            if column not in known:
                known[column] = values_of(column, one.axes, values, reach)
            total += slope * known[column]
        yield one.response(reach).mean(one.usual + (total[:-1] - total[-1]))


def fit_recipes(
    inputs: Sequence[Input],
    rows: Rows,
    scales: Sequence[Scale],
    wishes: Wishes,
    signs: Mapping[int, int],
) -> dict[Recipe, Candidate]:
    """Each is the largest model on the search's path that is within its size."""
    most = wishes.max_coefficients or SIZES[-1]
    sizes = [*(size for size in SIZES if size < most), most]
    reference = reference_of(inputs, rows, scales, pairs=wishes.interactions)
    searched = seeded.uniform(np.arange(rows.size), 0) * rows.size < SEARCHED_ROWS
    axes = axes_of(inputs, rows.only(searched)) if np.ptp(rows.response) else {}
    reference = reference.only(searched)
    ranked = sorted(axes, key=lambda index: -reference.strengths[index])
    multiplying = [one for one in ranked if wishes.interactions and axes[one].multiplies]
    paired = multiplying[:_PAIRED_INPUTS]
    found = {}
    for scale in scales:
        imitation = _Imitation(scale, axes, reference, signs)
        path = imitation.path(paired, min(int(_SPARE * most), SIZES[-1] + 20, rows.size // 2))
        candidate = None
        for size in reversed(sizes):
            while candidate is None or candidate.size > size:
                columns, values = next(path)
                candidate = imitation.fitted(columns, values) if len(columns) < size else None
            found[Recipe(size, scale.name)] = candidate
    return found


class _Imitation:
    """Small models of the reference on one scale."""

    def __init__(
        self, scale: Scale, axes: Axes, reference: Reference, signs: Mapping[int, int]
    ) -> None:
        self.scale, self.axes, self.reference, self.signs = scale, axes, reference, signs
        smooth, actual, weights = reference.predictions, reference.response, reference.weights
        count = len(actual)
        # Many rows show what the reference has missed, and little of their noise gets through.
        self.wanted = smooth.copy()
        self.wanted[:count] += (actual - smooth[:count]) * count / (count + _HALF_TRUSTED)
        linear = scale.near(smooth)
        response, information = scale.working(self.wanted, linear)
        self.centre = float(np.average(response, weights=weights * information))
        response = response - self.centre
        spread = float(np.average(response**2, weights=weights * information))
        errors = (actual - reference.left_out) ** 2
        self.error = float(np.average(errors, weights=weights[:count])) or 1.0
        noise = float(np.average(errors / information[:count], weights=weights[:count]))
        noise += 1e-9 * spread * float(information.mean())
        self.least_gain = _LEAST_GAIN * noise * float(weights.sum())
        penalty = _PENALTY * noise / (spread or 1.0)
        self.target = Target(reference.values, response, weights * information, penalty, noise)

    def path(self, paired: Sequence[int], most: int) -> Iterator[tuple[list[Column], list[Floats]]]:
        axes, target, signs = self.axes, self.target, self.signs
        columns = forward(axes, target, signs, paired, most, self.least_gain) if axes else []
        return backward(columns, axes, target, signs)

    def fitted(self, columns: list[Column], values: list[Floats]) -> Candidate:
        target, scale, given = self.target, self.scale, self.reference.weights
        table = np.array(values).reshape(len(columns), len(given))
        penalties = np.diag([target.penalty * swing_of(one, self.axes) ** 2 for one in columns])
        signs = np.array([sign_of(one, self.signs) for one in columns], dtype=float)
        response, weights = target.response + self.centre, target.weights
        for _ in range(_STEPS if scale.iterates else 1):
            means, centre = table @ weights / weights.sum(), np.average(response, weights=weights)
            centred = (table - means[:, None]) * np.sqrt(weights)
            pulls = centred @ ((response - centre) * np.sqrt(weights))
            slopes = signed_solve(centred @ centred.T + penalties, pulls, signs)
            linear = centre + slopes @ table - slopes @ means
            response, information = scale.working(self.wanted, linear)
            weights = given * information
        gaps = np.full((len(target.values), 1), np.nan)
        usual = np.array([values_of(one, self.axes, gaps)[0] for one in columns]) - means
        own = linear[: len(self.reference.response)]
        misses = (scale.response(own).mean(linear) - self.wanted) ** 2
        distance = float(np.average(misses, weights=given)) / self.error
        if scale.name == "log":
            distance += (1 + distance) * _LOG_RISK * (len(columns) + 1) / len(own)
        extremes = np.array([own.min(), own.max()])
        return Candidate(
            scale, self.axes, columns, slopes, float(centre + slopes @ usual), extremes, distance
        )
