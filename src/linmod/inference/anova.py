"""F tests of whole terms."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from linmod.arrays import Floats
from linmod.design import Design
from linmod.design.variables import Containment
from linmod.errors import LinmodError, listing, option, quoted
from linmod.estimators.caveats import caveats_of
from linmod.estimators.contrasts import effects_along, recoded_root
from linmod.estimators.f_test import f_test, why_untested
from linmod.estimators.inference import CANCELLED, OrthogonalEffects
from linmod.estimators.model import LinearModel, aic, log_likelihood
from linmod.frozen import frozen, replace
from linmod.inference.grid import Subdesign, batch_of
from linmod.inference.predictors import level_column
from linmod.linalg import Root, Subset
from linmod.result import Result

_TYPES = {"1": 1, "2": 2, "3": 3, "I": 1, "II": 2, "III": 3}


@frozen
class TermTest:
    term: str
    df: int
    sum_sq: float
    mean_sq: float
    f_value: float
    p_value: float
    aic: float  # of the model without the term; only in drop1
    partial_eta_squared: float  # its sum of squares, as a share of that plus the residual one
    _strength: float = 0.0  # that sum; for another method, in its last step of least squares
    _testable: bool = True


@frozen
class Anova(Result):
    """An F test for each term."""

    _view = "questions_view:anova"

    kind: str  # "sequential", "type II", "type III", or for drop1 "partial"
    response: str
    terms: tuple[TermTest, ...]
    df_residual: int
    rss: float
    notes: tuple[str, ...]
    aliased: tuple[str, ...] = ()  # the terms that add no rank
    _order: tuple[str, ...] = ()  # of all the terms
    _has_squares: bool = True


def anova(model: LinearModel, kind: int | str = 1) -> Anova:
    if str(kind) not in _TYPES:
        raise LinmodError(f"type must be 1, 2 or 3, not {quoted(kind)}.")
    model.require("anova", "An analysis of variance")
    return (_sequential, _type_two, _type_three)[_TYPES[str(kind)] - 1](model)


def drop1(model: LinearModel) -> Anova:
    """Each term that no interaction holds, dropped from the whole model."""
    model.require("anova", "drop1")
    terms, tests = model.design.terms, []
    containment = Containment(terms.terms)
    for term, label, span in zip(terms.terms, terms.labels, model.design.spans, strict=True):
        if len(containment.holding(term)) == 1:
            row = _row(model, label, model.inference.partial_effects(span))
            likelihood = log_likelihood(model.rss + row.sum_sq, model.n, model.log_weight)
            tests.append(replace(row, aic=aic(likelihood, model.parameters - row.df)))
    return _table("partial", model, tests)


def _sequential(model: LinearModel) -> Anova:
    """Each term added to those before it. As in R, a term that adds no rank has no row."""
    pairs = zip(model.design.terms.labels, model.design.spans, strict=True)
    tests = [_row(model, label, model.inference.sequential_effects(span)) for label, span in pairs]
    return replace(_table("sequential", model, tests), terms=tuple(t for t in tests if t.df))


def _type_two(model: LinearModel) -> Anova:
    """Each term after all those that do not hold it."""
    terms, tests = TermEffects(model), []
    for index, label in enumerate(model.design.terms.labels):
        own, holders = terms.effects(index, terms.holders(index))
        tests.append(_row(model, label, own, _apart_from(own, holders, model.sigma)))
    return _table("type II", model, tests)


def _type_three(model: LinearModel) -> Anova:
    """Each term after all the others, with contrasts that sum to zero."""
    design, terms, tests, untestable = model.design, TermEffects(model), [], []
    for index, label in enumerate(design.terms.labels):
        row = _row(model, label, terms.effects(index)[0])
        if terms.holders(index) and row.df < len(design.spans[index]):
            untestable.append(label)
            row = TermTest(label, 0, *(math.nan,) * 6, 0.0, False)
        tests.append(row)
    notes = []
    if untestable:
        notes.append(
            f"There is no type III test of {listing(untestable)}: it would average over empty "
            f"cells, or rest on aliased columns. Use {option('type', 2)}."
        )
    numbers = dict.fromkeys(
        text
        for index, term in enumerate(design.terms.terms)
        for holder in terms.holders(index)
        for text in design.terms.terms[holder]
        if text not in term and text not in design.factors
    )
    if numbers:
        notes.append(
            f"A term in an interaction with {listing(numbers)} is tested where that is 0. If 0 "
            f"means nothing there, use {option('type', 2)}."
        )
    return _table("type III", model, tests, notes)


class TermEffects:
    """What each term explains, in columns that do not depend on the order of any levels."""

    def __init__(self, model: LinearModel) -> None:
        self._model, self._design = model, model.design
        self._containment = Containment(model.design.terms.terms)
        self._recoding = sum_coding(model.design)

    def holders(self, index: int) -> list[int]:
        return sorted(self._containment.holding(self._design.terms.terms[index]) - {index})

    @cached_property
    def _root(self) -> Root:
        return recoded_root(self._model, self._recoding)

    def effects(
        self, index: int, ignoring: Sequence[int] = ()
    ) -> tuple[OrthogonalEffects, OrthogonalEffects]:
        """Of a term after all but some, and of those after it."""
        model, spans = self._model, self._design.spans
        own = spans[index]
        if not ignoring and not self._recoding[own.start : own.stop, own.stop :].any():
            # Recoding moves nothing of it into the other terms.
            return model.inference.partial_effects(own), OrthogonalEffects(np.empty(0), None)
        ignored = [column for term in ignoring for column in spans[term]]
        columns = range(not self._design.intercept, self._design.width)
        subset = Subset(self._root, set(columns).difference(own, ignored))
        start = subset.rank
        subset.add(own)
        stop = subset.rank
        subset.add(ignored)
        basis = np.linalg.qr(self._root.matrix[:, subset.active]).Q
        return effects_along(model, basis[:, start:stop]), effects_along(model, basis[:, stop:])


def _apart_from(
    own: OrthogonalEffects, ignored: OrthogonalEffects, sigma: float
) -> OrthogonalEffects:
    """Under robust errors: less what the ignored effects predict of these, as in R's car."""
    if own.root is None or ignored.root is None or not sigma > 0:
        return own
    axes, sizes, rows = np.linalg.svd(ignored.root, full_matrices=False)
    real = sizes > CANCELLED * sigma
    shared = own.root @ rows[real].T
    values = own.values - shared @ (ignored.values @ axes[:, real] / sizes[real])
    return OrthogonalEffects(values, own.root - shared @ rows[real])


def _row(
    model: LinearModel,
    label: str,
    effects: OrthogonalEffects,
    tested: OrthogonalEffects | None = None,
) -> TermTest:
    test, strength = f_test(model, tested or effects), effects.sum_of_squares
    squares = strength if model.has_sums_of_squares else math.nan
    mean = squares / test.df if test.df else math.nan
    share = squares / (squares + model.rss) if test.df and model.rss else math.nan
    return TermTest(
        label, test.df, squares, mean, test.statistic, test.p_value, math.nan, share, strength
    )


def _table(
    kind: str, model: LinearModel, tests: Sequence[TermTest], notes: Sequence[str] = ()
) -> Anova:
    terms = model.design.terms
    aliased = tuple(row.term for row in tests if not row.df and row._testable)
    notes = (*notes, *_notes(model, tests))
    figures = (model.df_residual, model.rss if model.has_sums_of_squares else math.nan)
    return Anova(
        kind,
        terms.response.text,
        tuple(tests),
        *figures,
        notes,
        aliased,
        terms.labels,
        model.has_sums_of_squares,
    )


def _notes(model: LinearModel, tests: Sequence[TermTest]) -> Iterator[str]:
    design = model.design
    widths = dict(zip(design.terms.labels, map(len, design.spans), strict=True))
    if short := [row.term for row in tests if 0 < row.df < widths[row.term]]:
        yield f"Empty cells or aliased columns leave fewer degrees of freedom to {listing(short)}."
    yield from caveats_of("anova", model)
    if model.rss and (
        untested := [row.term for row in tests if row.df and math.isnan(row.p_value)]
    ):
        yield f"There is no p-value for {listing(untested)}: {why_untested(model)}."
    if not model.has_error_variance:
        yield "The fit is perfect, so there is no error variance and no F test."


def sum_coding(design: Design) -> Floats:
    """The design times this matrix has the new columns. It is upper triangular."""
    terms, averages = design.terms.terms, np.eye(design.width)
    codings = _codings(design)
    alike = defaultdict(list)  # terms with the same numbers, which alone can share an effect
    for index, term in enumerate(terms):
        alike[frozenset(term).difference(design.factors)].append(index)
    for indices in alike.values():
        for place, own in enumerate(indices):
            for later in indices[place + 1 :]:
                if (share := _share(design, codings, own, later)) is not None:
                    averages[np.ix_(design.spans[own], design.spans[later])] = share
    plain = np.count_nonzero(averages) == design.width
    return averages if plain else np.linalg.inv(averages)


def _codings(design: Design) -> dict[tuple[str, bool], Floats]:
    """For each factor, with and without contrasts: a row per level, a column per coefficient."""
    found = {}
    for term, flags in zip(design.terms.terms, design.coding, strict=True):
        for text, flag in zip(term, map(bool, flags), strict=True):
            if text in design.factors and (text, flag) not in found and len(design.spans) > 1:
                levels = pl.Series(level_column(design.factors[text]), design.factors[text].levels)
                alone = Subdesign.of_variable(design, text, flag)
                found[text, flag] = alone.matrix(batch_of([levels], len(levels)))[:, :-1]
    return found


def _share(
    design: Design, codings: dict[tuple[str, bool], Floats], own: int, later: int
) -> Floats | None:
    """What a later term's coefficients add to the averaged ones of a term. None for nothing."""
    mine, theirs = (
        dict(zip(design.terms.terms[index], map(bool, design.coding[index]), strict=True))
        for index in (own, later)
    )
    if any(flag and text not in theirs for text, flag in mine.items()):
        return None
    parts: list[Floats] = []
    for text in (text for text in design.variables if text in mine or text in theirs):
        if text not in design.factors:
            parts.append(np.eye(len(design.variables[text].suffixes)))
            continue
        count = len(design.factors[text].levels)
        columns = codings[text, theirs[text]] if text in theirs else np.ones((count, 1))
        if text not in mine:
            parts.append(columns.mean(axis=0, keepdims=True))
        elif mine[text]:  # as contrasts of the term's own kind, beside a constant
            own_columns = np.column_stack([np.ones(count), codings[text, True]])
            parts.append(np.linalg.lstsq(own_columns, columns)[0][1:])
        else:
            parts.append(columns)
    return np.asarray(functools.reduce(np.kron, reversed(parts)))  # the first runs fastest
