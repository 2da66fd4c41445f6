"""A prediction as a baseline and a part for each term, as R's predict(type = "terms") gives it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from linmod.arrays import Floats
from linmod.errors import LinmodError, in_backticks
from linmod.estimators.model import LinearModel
from linmod.estimators.prediction import Predicted, predict, prediction_frame
from linmod.evaluation.fit import Fit
from linmod.evaluation.inputs import by_term
from linmod.formula.nodes import Name
from linmod.frozen import frozen
from linmod.io import Batch
from linmod.result import Result, in_render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LIMIT = "(limit)"
_TAKEN = {"baseline", "fit", "fit_original", "reason", "outside_range", "stand_in"}


@frozen
class Decomposition:
    """What is taken off each term, and so stands in the baseline."""

    model: LinearModel
    shifts: Floats  # per term: its training mean, less its value at the model's `means`
    offset_means: tuple[float, ...]
    effect_weights: Floats  # that turn an absorbed level's parts into its effect
    effect_means: tuple[float, ...]
    centre: float  # the sum of the terms where every part is 0

    @classmethod
    def of(cls, fit: Fit) -> Decomposition:
        origin, slopes = fit.equation.origin, fit.equation.slopes
        shifts: Floats = np.zeros(len(fit.design.spans))
        if fit.training.unweighted_term_means:
            shifts = fit.training.unweighted_term_means - by_term(fit, fit.means)
        weights = np.append(-slopes[1:], 1.0)
        effects = fit.design.absorbed.effects
        means = tuple(float(np.average(weights @ e.parts, weights=e.weights)) for e in effects)
        moved = slopes[1:] @ (fit.means[1:-1] - origin[1:-1])
        offsets = (0.0,) * len(fit.design.terms.offsets)
        if fit.design.intercept and fit.training.offset_means:  # which older files lack
            offsets = fit.training.offset_means
        centre = math.fsum([origin[-1], slopes[0], moved, *shifts, *offsets, *means])
        return cls(fit.portable, shifts, offsets, weights, means, centre)

    @property
    def baseline(self) -> float:
        """The sum where every part is 0, with the correction for any log that the model undoes."""
        response = self.model.response
        scale = None if response.is_linear else response.transform
        return self.centre + (math.log(scale.smearing[0]) if scale and scale.log_base else 0.0)

    @property
    def is_limited(self) -> bool:
        return any(map(math.isfinite, self.model.response.limits))

    @property
    def inputs(self) -> dict[str, tuple[str, ...]]:
        """Each part's name, with the columns that it comes from."""
        design = self.model.design
        found = [
            (label, [name for text in term for name in design.variables[text].node.inputs])
            for label, term in zip(self.model.term_names, design.terms.terms, strict=True)
        ]
        nodes = (*design.terms.offsets, *design.terms.absorbed)
        found += [(node.text, list(node.inputs)) for node in nodes]
        names: dict[str, tuple[str, ...]] = {}
        for name, columns in [*found, *[(_LIMIT, [])] * self.is_limited]:
            # SQL cannot tell apart names that differ only in case.
            while name.lower() in _TAKEN or name in names:
                name = in_backticks(name)
            names[name] = tuple(dict.fromkeys(columns))
        return names

    def parts(self, predicted: Predicted) -> list[Floats]:
        """Each part, in the order of `inputs`, for the rows that could be coded."""
        model, rows = self.model, predicted.encoded
        design, slopes = model.design, model.equation.slopes
        block = rows.coded_for(design.without_effects).block
        found = []
        for span, shift in zip(design.spans, self.shifts, strict=True):
            own = block.take(np.append(0, span).astype(np.intp))
            found.append(
                own.combine(np.append(-shift, slopes[span]), np.append(0, model.means[span]))
            )
        for node, mean in zip(design.terms.offsets, self.offset_means, strict=True):
            found.append(design.evaluator(rows.batch).number(node) - mean)
        for effect, mean, levels in zip(
            design.absorbed.effects, self.effect_means, rows.levels, strict=True
        ):
            found.append((self.effect_weights @ effect.parts)[levels] - mean)
        if self.is_limited:
            found.append(np.clip(predicted.linear, *model.response.limits) - predicted.linear)
        return found

    def frame(self, batch: Batch) -> pl.DataFrame:
        """baseline and the parts, which are null in a row without a prediction."""
        predicted = predict(self.model, batch)
        columns = [np.full(len(predicted.linear), self.baseline), *self.parts(predicted)]
        pairs = zip(["baseline", *self.inputs], columns, strict=True)
        return pl.DataFrame(
            [pl.Series(name, predicted.spread(one + 0.0), nan_to_null=True) for name, one in pairs]
        )


@frozen
class Part:
    term: str
    inputs: dict[str, str | None]  # as the row has them
    part: float  # on the scale on which the model is linear
    ratio: float  # what it multiplies the prediction or the odds by, where the model multiplies
    reached: float  # the prediction in own units, with this part and all before it


@frozen
class Explanation(Result):
    """How one row's prediction comes about, the largest parts first."""

    _view = "use_view:explanation"

    response: str  # whose units `start` and `prediction` are in
    row: str
    start: float  # the prediction where every part is 0
    prediction: float
    scale: str  # on which the parts add up
    baseline: float  # on that scale
    parts: tuple[Part, ...]
    notes: tuple[str, ...]
    _probability: bool = False

    def plot(self) -> Figure:
        """A waterfall from the baseline to the prediction."""
        figure: Figure = in_render("use_plots:waterfall")(self)
        return figure


def explanation(decomposition: Decomposition, batch: Batch) -> Explanation:
    """Explain the prediction for a batch of one row, in steps from the baseline."""
    model = decomposition.model
    said = prediction_frame(model, None, batch).row(0, named=True)
    if said["fit"] is None:
        raise LinmodError(f"There is no prediction for {batch.where(0)}: {said['reason']}.")
    scale, inputs = model.response.transform, decomposition.inputs
    rows = model.design.evaluator(batch)
    offsets = [node.text for node in model.design.terms.offsets]
    # Terms of the same columns, such as x and its square, mean little apart.
    together: dict[object, dict[str, float]] = {}
    for name, value in zip(inputs, decomposition.parts(predict(model, batch)), strict=True):
        key = name if name in (*offsets, _LIMIT) else frozenset(inputs[name])
        together.setdefault(key, {})[name] = float(value[0])
    values = {" + ".join(own): sum(own.values()) for own in together.values()}
    inputs = {" + ".join(own): inputs[next(iter(own))] for own in together.values()}
    order = sorted(
        values, key=lambda name: (name not in offsets, name == _LIMIT, -abs(values[name]))
    )
    sums = decomposition.centre + np.cumsum([0.0, *(values[name] for name in order)])
    start, *reached = model.response.own_mean(sums).tolist()
    parts = tuple(
        Part(
            name,
            {column: rows.label(Name(column))[0] for column in inputs[name]},
            values[name],
            model.response.multiplier(values[name]),
            value,
        )
        for name, value in zip(order, reached, strict=True)
        if name != _LIMIT or values[name]
    )
    notes = []
    if said["outside_range"]:
        notes.append(f"Outside the training range: {said['outside_range']}.")
    if said.get("stand_in"):
        notes.append(f"A gap or a rare or unseen level got a stand-in: {said['stand_in']}.")
    if scale and scale.log_base and scale.shift:
        notes.append(f"The percentages are of {model.outcome} + {scale.shift:g}.")
    if scale and not scale.log_base:
        notes.append(
            f"The parts add up on the scale of {model.scale_text}, so the size of each step in "
            f"{model.outcome} depends on those before it."
        )
    if not model.design.intercept:
        notes.append("Without an intercept, each part is measured from zero.")
    return Explanation(
        model.outcome,
        batch.where(0),
        start,
        [start, *reached][-1],
        model.scale_text,
        decomposition.baseline,
        parts,
        tuple(notes),
        model.response.is_probability,
    )
