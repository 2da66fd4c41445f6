"""A design and its rows, which is all that an estimator is given; and the pass that sums them."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from linmod import limits
from linmod.arrays import Ints, Mask
from linmod.backends.threads import blas_for
from linmod.design import Design, encode
from linmod.design.encoding import Encoded, Working
from linmod.errors import LinmodError, TooFewRows, counted, listing
from linmod.estimators.absorbing import absorb, can_code, for_held_out
from linmod.estimators.caveats import within_note
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import Method, Moments
from linmod.estimators.response import LINEAR, Response
from linmod.formula.terms import Term
from linmod.frozen import frozen, replace
from linmod.io import Batch, Table
from linmod.linalg import Imprecise, Summary, summarize
from linmod.linalg.relations import summarize_related
from linmod.linalg.solving import solve
from linmod.linalg.subset import Root, root_of
from linmod.merging import merged
from linmod.resampling.splitters import Splitter

R = TypeVar("R")
Summaries = dict[int, Summary]  # by fold
FoldOf = Callable[[Batch], Ints]  # each row's fold
# Below these sizes the precise pass costs a few milliseconds, so it is always taken.
SMALL_CELLS = 50_000
SMALL_COLUMNS = 30
_CODED_CELLS = 25_000_000  # up to this size, rows are read and coded once for all iterations


def least_squares(design: Design, summary: Summary) -> LinearModel:
    """The whole model, to all the digits that the summary has."""
    with blas_for(min(summary.n, design.width)):
        solution = solve(summary, design.intercept, design.eps)
    return LinearModel(design, solution, summary.n, summary.log_weight)


class Split(NamedTuple):
    fold: int
    train: Problem
    held: Summary
    within: tuple[str, ...] = ()  # the absorbed effects of which the fold has only new levels


@frozen
class Problem:
    """It gives a summary of its rows, made once, or a pass over them with working weights."""

    design: Design
    table: Table
    clusters: tuple[str, ...] = ()
    splitter: Splitter | None = None
    only: tuple[int, ...] | None = None  # the folds whose rows these are, unless they are all
    precise: bool = False
    # Gives a model of some rows the standard errors that were asked for, unless they are classical.
    errors: Callable[[LinearModel, Table], LinearModel] | None = None
    start: LinearModel | None = None  # a model near this one, at which iterations may begin

    @property
    def folds(self) -> tuple[int, ...]:
        return self.only or tuple(range(len(self.splitter.labels) if self.splitter else 1))

    @property
    def fold_of(self) -> FoldOf | None:
        return self.splitter.folds if self.splitter else None

    @cached_property
    def rows(self) -> Table:
        if self.splitter is None or self.only is None:
            return self.table
        return self.table.where(partial(_in_folds, self.splitter, self.only))

    @cached_property
    def summaries(self) -> Summaries:
        """The summary of each fold."""
        self._check_folds()
        return one_pass(self.table, self.design, self.precise, self.fold_of, self.only)

    @cached_property
    def summary(self) -> Summary:
        return total_of(self.summaries)

    @cached_property
    def root(self) -> Root:
        return root_of(self.summary, self.design.intercept, self.design.eps)

    def least_squares(self) -> LinearModel:
        with blas_for(self.design.width):  # once, for the pass and the solving
            return least_squares(self.design, self.summary)

    def reweighted(self, working: Working) -> tuple[LinearModel, Any]:
        """One step of iteratively reweighted least squares, and the total of the batches' sums."""
        design, summary, sums = self.reweighted_summary(working)
        return least_squares(design, summary), sums

    def reweighted_summary(self, working: Working) -> tuple[Design, Summary, Any]:
        """Summarize the rows with working weights, in a pass. Any effects are found anew."""
        design = absorb(self.design, self.rows, self.clusters, working)
        task = partial(_reweighted, design, working, self.precise, self.rows.height)
        summary, sums = self.total(task)
        _check_sizes({0: summary}, design)
        return design, summary, sums

    def model(self, step: LinearModel, method: Method, response: Response = LINEAR) -> LinearModel:
        """Make a model of the last step's coefficients and bread, and the rows' own moments."""
        return replace(
            step,
            log_weight=self.summary.log_weight,
            method=method,
            response=response,
            moments=Moments.of(self.summary, self.design.intercept),
        )

    def with_errors(self, model: LinearModel) -> LinearModel:
        return self.errors(model, self.rows) if self.errors else model

    def total(self, task: Callable[[Encoded], R]) -> R:
        """What a task gives for each batch of the rows, merged. It takes a pass."""
        with np.errstate(all="ignore"):
            if self._coded:
                return self.table.backend.reduce(
                    partial(_quietly, task), self._coded, merged, "Fitting"
                )
            return self.rows.reduce(partial(_encoded, task, self._plain), merged, "Fitting")

    @property
    def _plain(self) -> Design:
        return self.design if self.shares_design else self.design.without_effects

    @cached_property
    def _coded(self) -> list[Encoded]:
        if not self.table.backend.local or self.table.height * self.design.width > _CODED_CELLS:
            return []
        return list(self.rows.map(partial(encode, self._plain), "Reading rows"))

    def of_terms(self, terms: Iterable[Term]) -> Problem:
        """The same rows with some of the terms, whose columns must all be among these."""
        smaller = replace(self, design=self.design.only(terms), start=None)
        design, taken = smaller._plain, self.design.positions_of(smaller.design)[:-1]
        coded = [replace(one, design=design, block=one.block.take(taken)) for one in self._coded]
        return smaller.knowing(rows=self.rows, _coded=coded)

    def knowing(self, **figures: Any) -> Problem:
        """A copy, some of whose `summaries`, `summary` and `root` need not be worked out."""
        known = copy.copy(self)
        vars(known).update(figures)
        return known

    def of_folds(self, folds: Iterable[int]) -> Problem:
        return replace(self, only=tuple(folds))

    def starting_at(self, start: LinearModel | None) -> Problem:
        """A copy that shares what has been worked out."""
        return self.knowing(start=start, rows=self.rows, _coded=self._coded)

    def thinned(self, rows: int) -> Problem:
        """About so many of all the rows, evenly spaced."""
        step = self.table.height // rows
        heights = [len(range(-one.start % step, one.height, step)) for one in self.table.partitions]
        return Problem(self.design, self.table.filter(partial(_every, step), heights))

    def trainings(self) -> dict[int, tuple[int, ...]]:
        """Each fold that others can predict, with those others."""
        return self.splitter.trainings(self.folds) if self.splitter else {}

    def splits(self) -> Iterator[Split]:
        """Each such fold's summary, beside the problem of the folds that train for it.

        A training summary is never the total less the fold, which one wild value would ruin.
        """
        if self.design.absorbed:
            yield from self._absorbed_splits()
            return
        summaries, folds = self.summaries, tuple(sorted(self.summaries))
        trainings = self.of_folds(folds).trainings()
        after = list(itertools.accumulate((summaries[f] for f in folds[:0:-1]), Summary.merge))
        before: Summary | None = None
        for index, fold in enumerate(folds):
            rest = after.pop() if after else None
            if training := trainings.get(fold):
                # The earlier folds, and the later ones, are each merged already.
                parts: list[Summary | None] = [summaries[one] for one in training]
                if training in (folds[:index], folds[:index] + folds[index + 1 :]):
                    parts = [before, rest if len(training) > index else None]
                train = self.of_folds(training).knowing(
                    summaries={one: summaries[one] for one in training},
                    summary=functools.reduce(Summary.merge, filter(None, parts)),
                )
                yield Split(fold, train, summaries[fold])
            before = merged(before, summaries[fold])

    @property
    def shares_design(self) -> bool:
        """Whether its splits do. Otherwise each holds its own, which may be large."""
        return not self.design.absorbed

    def about_splits(self, n: int, within: Sequence[str]) -> tuple[str, list[str]]:
        """What predicts a fold where the model has no term; and notes, if `n` rows were judged."""
        if self.shares_design:
            return "the mean", []
        notes = ["Each fold's training rows found the absorbed effects anew."]
        notes += [within_note(listing(within))] if within else []
        if count := sum(self.summaries[fold].n for fold in self.trainings()) - n:
            notes.append(f"Left out {counted(count, 'row')} whose effect the training rows lack.")
        return "the effects alone", notes

    def _absorbed_splits(self) -> Iterator[Split]:
        """Effects found on all the rows would carry each held-out response into its prediction."""
        count = 0
        for fold, training in self.trainings().items():
            train, held = self.of_folds(training), self.of_folds([fold]).rows
            try:
                design = absorb(self.design, train.rows, self.clusters)
            except TooFewRows:  # as for the first fold in time, after a single period
                continue
            judged = for_held_out(design, held)
            if (known := held.where(partial(can_code, judged, ()))).height:
                count += 1
                summary = one_pass(known, judged, self.precise)[0]
                train = replace(train, design=design).knowing(rows=train.rows)
                yield Split(fold, train, summary, judged.absorbed.found_anew)
        self.check_judged(count)

    def check_judged(self, folds: int) -> None:
        if folds < 2 and not self.shares_design:
            raise TooFewRows(
                "Fewer than two folds have rows whose absorbed effects the other folds can give. "
                "Use folds that cut across the effects' levels, or write the effects as terms."
            )

    def _check_folds(self) -> None:
        count, width = len(self.folds), self.design.width
        most = min(limits.FOLDS, limits.FOLD_CELLS // (min(width, self.table.height) * width))
        if self.splitter and count > most:
            raise LinmodError(
                f"{count:,} folds are past the limit of {most:,} for {width:,} columns. "
                "Ask for fewer folds."
            )
        if self.design.absorbed and count > limits.ABSORBED_FOLDS:
            raise LinmodError(
                f"Each fold finds the absorbed effects anew, and {count:,} folds are past the "
                f"limit of {limits.ABSORBED_FOLDS}. Ask for fewer, such as folds=10."
            )


def _in_folds(splitter: Splitter, folds: Sequence[int], batch: Batch) -> Mask:
    return np.isin(splitter.folds(batch), folds)


def _every(step: int, batch: Batch) -> Mask:
    keep = np.zeros(batch.size, dtype=bool)
    keep[-batch.start % step :: step] = True
    return keep


def _encoded(task: Callable[[Encoded], R], design: Design, batch: Batch) -> R:
    return task(encode(design, batch))


def _quietly(task: Callable[[Encoded], R], rows: Encoded) -> R:
    with np.errstate(all="ignore"):
        return task(rows)


def _reweighted(
    design: Design, working: Working, precise: bool, height: int, rows: Encoded
) -> tuple[Summary, Any]:
    found = working(rows)
    own = found.applied_to(rows.coded_for(design))
    parts = height / own.block.size
    return summarize(own.block, own.response, own.weights, precise=precise, parts=parts), found.sums


def total_of(summaries: Summaries) -> Summary:
    return functools.reduce(Summary.merge, summaries.values())


def one_pass(
    table: Table,
    design: Design,
    precise: bool,
    fold_of: FoldOf | None = None,
    only: Sequence[int] | None = None,
) -> Summaries:
    """Summarize the rows of each fold, or of `only` some folds."""
    task = partial(_summaries, design, precise, fold_of, only, table.height)
    with np.errstate(all="ignore"):
        summaries = table.reduce(task, merged, "Fitting precisely" if precise else "Fitting")
    _check_sizes(summaries, design)
    return summaries


def with_enough_digits(attempt: Callable[[bool], R], size: tuple[int, int] | None) -> R:
    """`attempt` takes whether to be precise, and raises Imprecise if it had to be.

    Where a `size` of rows and columns is given, and is small, it is precise from the start.
    """
    if size is None or size[1] > SMALL_COLUMNS or size[0] * size[1] > SMALL_CELLS:
        with suppress(Imprecise):
            return attempt(False)
    return attempt(True)


def _summaries(
    design: Design,
    precise: bool,
    fold_of: FoldOf | None,
    only: Sequence[int] | None,
    height: int,
    batch: Batch,
) -> Summaries:
    parts, folds = height / max(batch.size, 1), fold_of(batch).astype(np.int16) if fold_of else None
    if folds is not None and only is not None:
        kept = np.isin(folds, only)
        batch, folds = batch.filter(kept), folds[kept]
        if not batch.size:
            return {}
    rows = encode(design, batch)
    if folds is None and not precise:
        return {0: summarize_related(rows.block, rows.response, rows.weights, parts)}
    of = partial(summarize, rows.block, rows.response, rows.weights, precise=precise, parts=parts)
    if folds is None:
        return {0: of()}
    order, counts = np.argsort(folds, kind="stable"), np.bincount(folds)
    groups = np.split(order, np.cumsum(counts)[:-1])
    return {fold: of(some) for fold, some in enumerate(groups) if len(some)}


def _check_sizes(summaries: Summaries, design: Design) -> None:
    """Powers, products and weights can leave the range although each column is within it."""
    with np.errstate(all="ignore"):
        sizes = functools.reduce(np.maximum, (s.norms / math.sqrt(s.n) for s in summaries.values()))
        broken = ~np.isfinite(sum(s.squares for s in summaries.values()))
    tiny = (sizes > 0) & (sizes < limits.SMALLEST_VALUE / 1e6)
    if (bad := broken | tiny | ~(sizes <= limits.LARGEST_VALUE * 1e6)).any():
        name = (*design.names, design.terms.response.text)[bad.argmax()]
        raise LinmodError(
            f"The values of {name if bad.argmax() else 'the weights'} are too large or too small "
            f"to square: sizes must lie between {limits.SMALLEST_VALUE:g} and "
            f"{limits.LARGEST_VALUE:g}. Change the units."
        )
