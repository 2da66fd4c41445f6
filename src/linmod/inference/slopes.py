"""Each predictor's average effect over some rows, through every term that it enters.

The effect of a number is the derivative of the prediction. It is taken numerically through the
design's own coding, so that any function of a formula has one. That of a level is the change from
the baseline, with every row set to each in turn. Both are linear in the coefficients.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import polars as pl

from linmod.arrays import EPS, Floats, Ints, Mask
from linmod.design import encode
from linmod.design.encoding import Encoded, screen
from linmod.design.expressions import Grouping, Span
from linmod.errors import LinmodError, check_share, listing, quoted, suggestion
from linmod.estimators.caveats import caveats
from linmod.estimators.model import LinearModel
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.inference.coefficients import Estimates
from linmod.inference.grid import Subdesign, batch_of, columns_of, moves_effects, with_effects
from linmod.inference.predictors import Predictor, Predictors, level_column, listed_values
from linmod.io import Batch, Table
from linmod.linalg import Block
from linmod.merging import merged
from linmod.result import Result

_STEPS = 10.0 ** -np.arange(5, 25, 2)  # as shares of the range, tried in turn
_AGREEMENT = 2e-4  # of two difference quotients; a central one is then right to about its square
_MOST_GROUPS = 200
_PER = {"date": "per day", "timestamp": "per second", "duration": "per second"}


@frozen
class Slope:
    variable: str
    contrast: str  # such as "per unit", or "Good - Bad"
    by: str | None  # the value of the column that the rows are split by
    estimate: float
    std_error: float
    t_value: float
    p_value: float
    conf_low: float
    conf_high: float


@frozen
class Slopes(Result):
    """The average effect of each variable on the prediction."""

    _view = "questions_view:slopes"

    response: str
    n: int
    level: float  # of the intervals
    df: float
    slopes: tuple[Slope, ...]
    notes: tuple[str, ...]
    by: str | None = None


def slopes(
    predictors: Predictors,
    chosen: Sequence[Predictor],
    rows: Table,
    level: float,
    by: str | None = None,
    at: object = None,
) -> Slopes:
    """Average each chosen predictor's effect over `rows`, all of which the model can code."""
    check_share("level", level)
    model, design = predictors.model, predictors.design
    held = _settings(predictors, at)
    several = [name for name, values in held.items() if len(values) > 1 or name == by]
    if len({*several, *filter(None, [by])}) > 1:
        raise LinmodError("Slopes can be split by one column. Give the others one value in at=.")
    movers = [_Mover.of(predictors, one) for one in chosen]
    by = next(iter(several), by)
    fewer = f'For a few of them, give at={{"{by}": [...]}}.'
    grouping = replace(Grouping.of(by, rows), most=_MOST_GROUPS, way_out=fewer)
    totals: dict[str, tuple[Floats, ...]] = {}
    for index in range(len(held[several[0]]) if several else 1):
        cells = [one.slice(index if name in several else 0, 1) for name, one in held.items()]
        task = partial(_by_group, model.portable, movers, grouping, cells)
        sums = rows.reduce(task, merged, "Slopes")
        totals |= grouping.listed(sums) or {"": sums[""][0]}
    grouping.check_count(len(totals))
    found: list[Slope] = []
    steep: dict[str, None] = {}
    for at_mover, mover in enumerate(movers):
        for label, of_movers in totals.items():
            total = of_movers[at_mover]
            if not (mover.predictor.levels or mover.is_smooth or total[:, :-1].any()):
                total = total * np.nan  # a staircase, whose flat treads say nothing of its rise
            found += _averaged(predictors, mover, total, level, label if by else None)
            steep |= {} if np.isfinite(total).all() else {mover.predictor.name: None}
    setting = design.evaluator(batch_of([one[:1] for one in held.values()], 1))
    fixed = [f"{name} = {setting.label(Name(name))[0]}" for name in held if name != by]
    notes = (
        *[f"In every row, {listing(fixed)}."] * bool(fixed),
        *predictors.beyond_range(held),
        *_notes(predictors, chosen, found, list(steep)),
        *caveats(model),
    )
    response = design.terms.response.text
    return Slopes(response, rows.height, level, model.df_tests, tuple(found), notes, by)


def _settings(predictors: Predictors, at: object) -> dict[str, pl.Series]:
    """The values of `at=`, by the data's own columns, since each row keeps its other values."""
    design, found = predictors.design, {}
    for name, values in listed_values(at).items():
        if name not in design.inputs:
            hint = suggestion(str(name), design.inputs, "inputs")
            raise LinmodError(f"The model has no input {quoted(name)}. {hint}")
        if name in predictors.fixed_by_effects:
            raise LinmodError(f"The effects after | fix {name}, so at= cannot set it. Use by=.")
        found[name] = predictors.cells(name, values)
    return found


def _by_group(
    model: LinearModel,
    movers: Sequence[_Mover],
    grouping: Grouping,
    held: Sequence[pl.Series],
    batch: Batch,
) -> dict[str, tuple[tuple[Floats, ...], Span]]:
    if held:
        every = np.zeros(batch.size, dtype=np.intp)
        batch = replace(batch, frame=batch.frame.with_columns(one.gather(every) for one in held))
        for fault in screen(model.design, batch):
            raise LinmodError(f"With the values in at=, {fault.reason}. Give others.")
    return grouping.apply(partial(_sums, model, movers), batch)


def _averaged(
    predictors: Predictors, mover: _Mover, total: Floats, level: float, by: str | None
) -> Iterator[Slope]:
    model, one = predictors.model, mover.predictor
    bent, functions = not model.response.is_linear, np.zeros((len(total), model.design.width + 1))
    with np.errstate(invalid="ignore"):
        functions[:, slice(None) if bent else mover.columns] = total[:, :-1] / total[:, -1:]
    names = [f"{name} - {one.levels[0]}" for name in one.levels[1:]]
    kind = "duration" if one.name in model.design.durations else one.kind
    names = names if one.levels else [_PER.get(kind, "per unit")]
    figured = Estimates.of_functions(model, _with_levels(predictors, one, functions, bent), level)
    for name, row in zip(names, figured.rows(), strict=True):
        yield Slope(one.name, name, by, *row)


def _with_levels(predictors: Predictors, one: Predictor, changes: Floats, bent: bool) -> Floats:
    """Add to each change what the absorbed effects do, which under a link is no constant."""
    if bent:
        return changes * (np.nan if moves_effects(predictors, one) else 1.0)
    values = one.values if one.levels else pl.Series([0.0, 1.0])
    functions = np.vstack([np.zeros(changes.shape[1]), changes])
    functions = with_effects(predictors, functions, {one: values}, equally=False)
    return np.asarray(functions[1:] - functions[0])


def _notes(
    predictors: Predictors,
    chosen: Sequence[Predictor],
    found: Sequence[Slope],
    steep: Sequence[str],
) -> Iterator[str]:
    design = predictors.design
    numbers = {one.name for one in chosen if not one.levels}
    if predictors.model.response.is_probability:
        yield "An effect is a change in the probability."
    if predictors.model.response.has_link and predictors.fixed_by_effects:
        yield "The errors allow for the overall level, but not for that of each absorbed effect."
    if mixed := [one.name for one in chosen if predictors.partners(one)]:
        yield f"The effects of {listing(mixed)} share a term with others, so can vary by row."
    tied = (text for text in design.factors if text not in predictors.given)
    if jumps := [text for text in tied if numbers & set(design.factors[text].node.inputs)]:
        yield f"A slope leaves out the jumps that come from {listing(jumps)}."
    gappy = (one for one in design.variables.values() if one.takes_gaps)
    if names := sorted(numbers & {name for one in gappy for name in one.node.inputs}):
        yield f"A slope is averaged over the rows that have a value, for {listing(names)}."
    if steep:
        yield (
            f"There is no average slope for {listing(steep)}: the curve moves only in steps, or "
            "has no finite slope in some rows, as a square root at zero. See effects."
        )
    unknown = (row.variable for row in found if math.isnan(row.estimate))
    if names := [name for name in dict.fromkeys(unknown) if name not in steep]:
        yield (
            f"The effect of {listing(names)} cannot be estimated: it rests on aliased columns, "
            "absorbed effects or an empty cell."
        )


def _sums(model: LinearModel, movers: Sequence[_Mover], batch: Batch) -> tuple[Floats, ...]:
    """Per predictor and contrast: the sum of each column's change, and the rows' count or weight.

    Under a link, the change of the prediction is made linear in all the coefficients, about their
    estimates. That is the delta method.
    """
    design, rows = model.design, model.design.evaluator(batch)
    factors = {level_column(one): one for one in design.factors.values()}
    levels = [pl.Series(name, one.levels).gather(one.codes(rows)) for name, one in factors.items()]
    whole = None if model.response.is_linear else encode(design, batch)
    weights = design.weights_of(batch) if design.sampling else None
    weights = np.ones(batch.size) if weights is None else weights
    batch = replace(batch, frame=batch.frame.with_columns(levels))
    return tuple(_Moved(model, mover, batch, weights, whole).sums() for mover in movers)


@frozen
class _Mover:
    predictor: Predictor
    part: Subdesign  # the terms that it enters
    columns: Ints
    alone: bool  # whether those hold nothing else

    @classmethod
    def of(cls, predictors: Predictors, one: Predictor) -> _Mover:
        design, terms = predictors.design, predictors.terms[one]
        # While a number moves by a hair, every factor stays at the level that the row has.
        part = Subdesign.of(design, terms, predictors.given if one.levels else design.factors)
        alone = all(len(predictors.by_term[term]) == 1 for term in terms)
        return cls(one, part, columns_of(design, terms), alone)

    @property
    def is_smooth(self) -> bool:
        """Whether some term holds it as it is, so that a slope of exactly 0 is one."""
        return Name(self.predictor.name).text in self.part.variables

    @cached_property
    def is_straight(self) -> bool:
        """Whether its terms hold it only as it is, so that each row's slope is that of any step."""
        nodes = (*(one.node for one in self.part.variables.values()), *self.part.terms.offsets)
        column = self.predictor.column
        gappy = any(one.takes_gaps for one in self.part.variables.values())
        return not gappy and all(one == Name(column) for one in nodes if column in one.inputs)


@frozen
class _Moved:
    """One predictor, moved in one batch."""

    model: LinearModel
    mover: _Mover
    batch: Batch
    weights: Floats
    whole: Encoded | None  # under a link, the rows in all the columns

    def sums(self) -> Floats:
        return self._differences() if self.mover.predictor.levels else self._derivative()

    @cached_property
    def _coefficients(self) -> Floats:
        return np.append(0.0, np.append(self.model.estimates, 1.0)[self.mover.columns])

    def _block(self, batch: Batch, values: pl.Series | Floats) -> Block:
        frame = batch.frame.with_columns(pl.Series(self.mover.predictor.column, values))
        return self.mover.part.block(replace(batch, frame=frame))

    def _added_by(self, block: Block) -> Floats:
        """What these terms add to each row's prediction."""
        return block.combine(self._coefficients, np.zeros(block.width))

    def _tangent(self, block: Block, weights: Floats) -> Floats:
        """Under a link: the predictions' weighted sum, once these terms are as in `block`.

        It is given as a linear function of all the coefficients, with its constant last.
        """
        assert self.whole is not None
        model, (now, rest) = self.model, self._as_they_are
        linear = rest + self._added_by(block)
        slopes = model.response.slope(linear) * weights
        function = np.append(self.whole.block.sums(slopes), 0.0)
        function[self.mover.columns] += block.sums(slopes)[1:] - now.sums(slopes)[1:]
        function[-1] = model.response.mean(linear) @ weights - function[:-1] @ model.estimates
        return function

    @cached_property
    def _as_they_are(self) -> tuple[Block, Floats]:
        """These terms' columns, and the sum of all the others."""
        assert self.whole is not None
        block = self.mover.part.block(self.batch)
        return block, self.model.linear(self.whole) - self._added_by(block)

    def _differences(self) -> Floats:
        size, values = self.batch.size, self.mover.predictor.values
        batch = self.batch.filter(
            np.arange(size) < (1 if self.mover.alone and not self.whole else size)
        )
        sums, total = [], self.weights.sum(keepdims=True)
        for index in range(len(values)):
            block = self._block(batch, values.gather(np.full(batch.size, index)))
            if self.whole:
                sums.append(self._tangent(block, self.weights))
            else:
                sums.append(block.sums(self.weights if batch.size == size else total)[1:])
        changes = np.array(sums)[1:] - sums[0]
        return np.column_stack([changes, np.full(len(changes), total[0])])

    def _derivative(self) -> Floats:
        if self.mover.is_straight and not self.whole:
            return self._straight()
        x = self.batch.numbers(self.mover.predictor.column)
        present = ~np.isnan(x)
        low, high = x.copy(), x.copy()
        low[present], high[present] = self._ends(self.batch.filter(present), x[present])
        if np.isnan(low[present]).any():
            width = self.model.design.width + 1 if self.whole else len(self.mover.columns)
            return np.full((1, width + 1), np.nan)
        weights = np.where(present, self.weights / (high - low), 0.0)
        below, above = self._block(self.batch, low), self._block(self.batch, high)
        if self.whole:
            sums: Floats = self._tangent(above, weights) - self._tangent(below, weights)
        else:
            sums = above.less(below).sums(weights)[1:]
        return np.append(sums, self.weights @ present)[None]

    def _straight(self) -> Floats:
        total = self.weights.sum(keepdims=True)
        alike = self.mover.alone  # in every row
        batch, weights = (self.batch.slice(0, 1), total) if alike else (self.batch, self.weights)
        below, above = (self._block(batch, np.full(batch.size, x)) for x in (0.0, 1.0))
        rise = above.less(below)
        return np.append(rise.sums(weights)[1:], total)[None]

    def _ends(self, batch: Batch, x: Floats) -> tuple[Floats, Floats]:
        """Per row, two close values between which the curve is straight; NaN if there are none.

        The step shrinks until the quotients on both sides agree. At a kink, a jump or the end of
        the range they never do, and a side counts once its own quotient has stopped changing.
        """
        least, most = self.model.design.ranges[self.mover.predictor.column]
        span = (most - least) or max(abs(most), 1.0)
        # Past the training range a curve may be another, so no step leads out of that.
        inside = (least <= x) & (x <= most) & (least < most)
        limits = np.where(inside, [[least], [most]], [[-np.inf], [np.inf]])
        typical = math.sqrt(self.model.total_squares / self.model.total_weight) / span
        typical = 0.0 if self.whole else typical
        block = self._block(batch, x)
        centre, noise = self._added_by(block), 16 * EPS * _sizes(block, self._coefficients)
        ends, before = np.full((2, len(x)), np.nan), np.full((2, len(x)), np.nan)
        left = np.ones(len(x), dtype=bool)
        for share in _STEPS:
            if not left.any():
                break
            some, at = batch.filter(left), x[left]
            step = np.maximum(share * span, 4 * np.spacing(np.abs(at)))
            sides = np.array([at - step, at + step])
            rises = np.array([self._added_by(self._block(some, side)) for side in sides])
            quotients = (rises - centre[left]) / (sides - at)
            quotients[(sides < limits[0, left]) | (sides > limits[1, left])] = np.nan
            slack = noise[left] / step + _AGREEMENT * typical
            smooth = _agree(quotients[0], quotients[1], slack)
            usable = smooth | _agree(quotients, before[:, left], slack)
            settled = usable.any(axis=0)
            ends[:, left] = np.where(settled, np.where(usable, sides, at), np.nan)
            # A step that is down to the spacing of the numbers would only repeat itself.
            before[:, left] = np.where(step > 8 * np.spacing(np.abs(at)), quotients, np.nan)
            left[left.copy()] = ~settled
        return ends[0], ends[1]


def _agree(one: Floats, other: Floats, slack: Floats) -> Mask:
    gap = np.abs(one - other)
    return np.asarray(np.isfinite(gap) & (gap <= _AGREEMENT * np.abs(one + other) + slack))


def _sizes(block: Block, coefficients: Floats) -> Floats:
    """Per row, the sum of the sizes of what is added up, which sets its rounding."""
    parts = block.project(np.abs(coefficients)[:, None], np.zeros(block.width), absolute=True)
    return np.concatenate([np.empty(0), *(part[:, 0] for _, part in parts)])
