"""A finding, and the changes to a formula that may mend it, each tried by leave-one-out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from linmod import seeded
from linmod.arrays import EPS, Floats
from linmod.backends import Threads
from linmod.design import Design, encode
from linmod.design.absorbed import NO_EFFECTS
from linmod.design.learning import learn_transforms
from linmod.design.variables import Numeric
from linmod.errors import LinmodError
from linmod.estimators.absorbing import absorb
from linmod.estimators.families import Family
from linmod.estimators.model import LinearModel
from linmod.estimators.problem import Problem, with_enough_digits
from linmod.formula import Term
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.io import Batch, Table
from linmod.io.table import Partition
from linmod.transforms import parse_term
from linmod.transforms.response import ResponseTransform

# Of each check. There are five that can go off by chance, so about one clean model in twenty does.
LEVEL = 0.01
MOST_ROWS = 50_000  # that the changes are tried on
_LEAST_GAIN = 0.01  # of the mean squared error
_WORTH_MORE = 0.02  # what a later change must gain over an earlier, more usual one
_SPLINE_DFS = (3, 2, 5)
_CROSSED_TERMS = 4
_MOST_NEW_COLUMNS = 60


@frozen
class Finding:
    check: str
    severity: (
        float  # for ranking only: 1 at the least that matters, and more for what does more harm
    )
    sentence: str
    remedy: str  # empty where no change is known to help
    rows: tuple[int, ...] = ()


class Remedy(NamedTuple):
    advice: str
    error: float  # the leave-one-out mean squared error or deviance, as a share of the model's own
    of_deviance: bool

    @property
    def gain(self) -> float:
        """The share by which it lowers the RMSE or the deviance."""
        return 1 - (self.error if self.of_deviance else math.sqrt(self.error))


def advice(changes: Iterable[Remedy | None]) -> str:
    """The two that help most."""
    if not (helpful := sorted(filter(None, changes), key=lambda change: change.error)):
        return ""
    best, *others = helpful
    measure = "deviance" if best.of_deviance else "RMSE"
    remedy = f"{best.advice}, which lowers the leave-one-out {measure} by {best.gain:.0%}."
    for other in others[:1]:
        remedy += f" Or {other.advice[0].lower()}{other.advice[1:]}, for {other.gain:.0%}."
    return remedy


class Remedies:
    """Each method gives a change that lowers the error, or None."""

    def __init__(self, model: LinearModel, table: Table) -> None:
        design, self._method, self._response = model.design, model.method, model.response
        self.design = replace(design, all_levels=False, format_1_coding=False, absorbed=NO_EFFECTS)
        self._whole = table

    def intercept(self) -> Remedy | None:
        design = replace(self.design, terms=replace(self.design.terms, intercept=True))
        return self._tried("Put the intercept back: take 0 or - 1 out of the formula", design)

    @cached_property
    def logged(self) -> Remedy | None:
        """The logarithm of the response, where that is plain and never negative."""
        design, terms = self.design, self.design.terms
        response = terms.response
        if (
            terms.offsets
            or self._response.has_link
            or not (isinstance(response, Name) and design.kinds[response.name] == "number")
        ):
            return None
        if (low := design.ranges[response.name][0]) < 0:
            return None
        text = f"{'log' if low else 'log1p'}({response.text})"
        design = replace(design, terms=replace(terms, response=parse_term(text)))
        return self._tried(f"Model {text} in place of {response.text}", design)

    def curve(self, term: str, *, dotted: bool) -> Remedy | None:
        """A spline or, where ties or far values spoil one, a simpler curve."""
        splines = [f"ns({term}, {df})" for df in _SPLINE_DFS]
        for curves in (splines, [f"log({term})", f"poly({term}, 2)"]):
            if change := _best(self._replacing(term, curve, dotted) for curve in curves):
                return change
        square = f"I({term}^2)"
        design = self._with(square, [*self.design.terms.terms, (square,)])
        return self._tried(f"Add {square}", design)

    def interaction(self) -> Remedy | None:
        """Of two of the terms that explain most."""
        if self._own is None:
            return None
        model, terms = self._own[0], self.design.terms
        spans = {
            t[0]: s for t, s in zip(terms.terms, self.design.spans, strict=True) if len(t) == 1
        }
        ranked = sorted(
            spans, key=lambda name: -model.inference.partial_effects(spans[name]).sum_of_squares
        )
        strong = [name for name in spans if name in ranked[:_CROSSED_TERMS]]
        present, changes = set(map(frozenset, terms.terms)), []
        for a, b in itertools.combinations(strong, 2):
            if {a, b} not in present and len(spans[a]) * len(spans[b]) <= _MOST_NEW_COLUMNS:
                crossed = terms.only(sorted([*terms.terms, (a, b)], key=len))
                changes.append(self._tried(f"Add {a}:{b}", replace(self.design, terms=crossed)))
        return min(filter(None, changes), key=lambda change: change.error, default=None)

    def _replacing(self, term: str, curve: str, dotted: bool) -> Remedy | None:
        old = self.design.terms.terms
        new = [tuple(curve if name == term else name for name in one) for one in old]
        advice = f"Write {curve} in place of {term}"
        if sum(term in one for one in old) > 1:
            advice += ", in its interactions too"
        elif dotted:
            advice += f" (after a dot, as - {term} + {curve})"
        return self._tried(advice, self._with(curve, new))

    def _with(self, text: str, terms: Sequence[Term]) -> Design | None:
        """The design of these terms, of whose variables one is new."""
        design = self.design
        try:
            node = parse_term(text)
            learned = learn_transforms([node], self._table, design.kinds)
        except LinmodError:
            return None
        # Beside the indicator of a gap, what fills it changes no prediction.
        gappy = design.evaluator(self._batch).missing(node) is not None
        new = Numeric(node, EPS, (0.0,) * node.width if gappy else None)
        variables = {**design.variables, text: new}
        nodes = {name: one.node for name, one in variables.items()}
        wider = replace(design.terms, variables=nodes)
        learned = {**learned, **design.learned}
        whole = replace(design, terms=wider, variables=variables, learned=learned)
        return whole.only(sorted(terms, key=len))

    def _tried(self, advice: str, design: Design | None) -> Remedy | None:
        if design is None or self._own is None or (tried := self._left_out(design)) is None:
            return None
        (model, own), (changed, errors) = self._own, tried
        known = ~np.isnan(own)
        before, after = own[known], errors[known]
        if len(before) < 2 or len(changed.aliased) > len(model.aliased):
            return None
        with np.errstate(all="ignore"):
            error = float(after.sum() / before.sum())
            others = np.arange(len(before)) != np.argmax(before - after)  # one row's gain is luck
            helps = error < 1 - _LEAST_GAIN and after[others].sum() < before[others].sum()
        return Remedy(advice, error, self._response.has_link) if helps else None

    @cached_property
    def _own(self) -> tuple[LinearModel, Floats] | None:
        return self._left_out(self.design)

    def _left_out(self, design: Design) -> tuple[LinearModel, Floats] | None:
        """The fit, and each row's weighted squared error by the other rows' fit, or NaN."""
        with np.errstate(all="ignore"):
            try:
                design = absorb(design, self._table)
                model = with_enough_digits(
                    lambda precise: self._method.refit(
                        Problem(design, self._table, precise=precise)
                    ),
                    (self._table.height, design.width),
                )
            except LinmodError:  # a value is not finite, or there are too many columns
                return None
            rows, _, residuals, _ = model.working(self._batch)
            weights, freedom = rows.root_weights**2, 1 - model.inference.leverage(rows)
            residuals = residuals / rows.root_weights
            errors = residuals / np.where(freedom > 1e-10, freedom, np.nan)
            if isinstance(family := model.response, Family):  # by one step from the whole fit
                linear = model.linear(rows) + residuals - errors
                prior = encode(model.design, self._batch).root_weights ** 2
                return model, prior * family.row_terms(rows.observed, linear).deviances
            if design.terms.response != self.design.terms.response:  # back in the same units
                scale = ResponseTransform.of(design.terms.response)
                assert scale is not None
                first, second = np.average(scale.smear(residuals), axis=1, weights=weights)
                predicted = scale.smeared(first, second).mean(rows.response - errors)
                errors = self._batch.numbers(scale.column) - predicted
            return model, weights * errors**2

    @cached_property
    def _batch(self) -> Batch:
        task = partial(_some_rows, MOST_ROWS / self._whole.height)
        frame = pl.concat(self._whole.map(task, "Trying curves"))
        return Batch(frame, np.arange(1, frame.height + 1), "")

    @cached_property
    def _table(self) -> Table:
        batch = self._batch
        partitions = (Partition(lambda: batch, batch.size, 0),)
        return replace(self._whole, partitions=partitions, backend=Threads())


def _some_rows(share: float, batch: Batch) -> pl.DataFrame:
    return batch.frame.filter(seeded.uniform(batch.start + np.arange(batch.size), 0) < share)


def _best(changes: Iterable[Remedy | None]) -> Remedy | None:
    best = None
    for change in filter(None, changes):
        if best is None or change.error < best.error * (1 - _WORTH_MORE):
            best = change
    return best
