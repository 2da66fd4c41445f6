"""The passes of a fit: summarize the rows, solve, then see what the residuals say."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from linmod import limits
from linmod.arrays import Floats, Ints
from linmod.design import Design, Sample, encode
from linmod.errors import LinmodError, check_choice
from linmod.linalg import Imprecise, Solution, Summary, solve, summarize
from linmod.linalg.doubled import rounded
from linmod.model.fit import Fit, Provenance, Training
from linmod.model.robust import robust_errors
from linmod.model.tally import ALL_ROWS_UP_TO, Pairs, Tally, joined, merge_all, sampled
from linmod.model.units import Transform
from linmod.tables import Batch, Table

R = TypeVar("R")
Summaries = dict[int, Summary]  # by fold
Dealer = Callable[[Batch], Ints]  # each row's fold

# Below these sizes the precise pass costs a few milliseconds, so it is always taken.
SMALL_CELLS = 50_000
SMALL_COLUMNS = 30


@dataclass(frozen=True)
class Errors:
    """Which standard errors are wanted."""

    se: str = "classical"
    cluster: str | None = None

    def __post_init__(self) -> None:
        check_choice("se", self.se, ("classical", "HC0", "HC1", "HC2", "HC3"))
        if self.cluster and self.se not in ("classical", "HC1"):
            raise LinmodError(f"Clustered errors are of type HC1. Leave out se={self.se}.")


def summarized(
    table: Table, design: Design, solver: Callable[[Summaries], R], dealer: Dealer | None = None
) -> R:
    """What `solver` makes of the summaries: of fast ones, or of precise ones if it must."""

    def attempt(precise: bool) -> R:
        task = partial(_summaries, design, dealer, precise)
        with np.errstate(all="ignore"):
            summaries = table.reduce(task, _merge, "Fitting precisely" if precise else "Fitting")
        _check_sizes(summaries, design)
        return solver(summaries)

    return with_enough_digits(attempt, table.height, design.width)


def with_enough_digits(attempt: Callable[[bool], R], rows: int, columns: int) -> R:
    """`attempt` takes whether to be precise, and raises Imprecise if it had to be."""
    if columns > SMALL_COLUMNS or rows * columns > SMALL_CELLS:
        try:
            return attempt(False)
        except Imprecise:
            pass
    return attempt(True)


def _summaries(design: Design, dealer: Dealer | None, precise: bool, batch: Batch) -> Summaries:
    encoded = encode(design, batch)
    of = partial(summarize, encoded.block, encoded.response, encoded.weights, precise=precise)
    if dealer is None:
        return {0: of()}
    folds = dealer(batch).astype(np.int16)
    order, counts = np.argsort(folds, kind="stable"), np.bincount(folds)
    groups = np.split(order, np.cumsum(counts)[:-1])
    return {fold: of(rows) for fold, rows in enumerate(groups) if len(rows)}


def _merge(left: Summaries, right: Summaries) -> Summaries:
    both = {fold: left[fold].merge(right[fold]) for fold in left.keys() & right.keys()}
    return left | right | both


def _check_sizes(summaries: Summaries, design: Design) -> None:
    """Powers, products and weights can leave the range although each column is within it."""
    with np.errstate(all="ignore"):
        sizes = np.max([s.norms / np.sqrt(s.n) for s in summaries.values()], axis=0)
        broken = ~np.isfinite(sum(rounded(s.products).diagonal() for s in summaries.values()))
    tiny = (sizes > 0) & (sizes < limits.SMALLEST_VALUE / 1e6)
    if (bad := broken | tiny | ~(sizes <= limits.LARGEST_VALUE * 1e6)).any():
        name = (*design.names, design.terms.response.text)[bad.argmax()]
        raise LinmodError(
            f"The values of {name if bad.argmax() else 'the weights'} are too large or too small "
            f"to square: sizes must lie between {limits.SMALLEST_VALUE:g} and "
            f"{limits.LARGEST_VALUE:g}. Change the units."
        )


class Solved(NamedTuple):
    design: Design
    solution: Solution
    log_weight: float


def solved(design: Design, summary: Summary) -> Solved:
    return Solved(design, solve(summary, design.intercept, design.eps), summary.log_weight)


def provenance_of(
    sample: Sample, formula: str, call: str, holdout: tuple[float, int] | None
) -> Provenance:
    table = sample.table
    return Provenance(
        formula=formula,
        call=call,
        source=table.name,
        options=table.options.lasting,
        holdout=holdout,
        n_dropped=sample.n_dropped,
        gaps=sample.gaps,
        weightless=sample.weightless,
        left_out=sample.left_out,
        notes=table.notes,
    )


def fit_sample(sample: Sample, provenance: Provenance, errors: Errors) -> Fit:
    model = summarized(sample.table, sample.design, lambda found: solved(sample.design, found[0]))
    return finish([model], sample.table, provenance, errors)[0]


@dataclass
class _Residuals:
    tallies: list[Tally]
    smears: Floats
    extremes: Floats  # per model, the least residual and the least negated one
    arrays: list[list[Floats]]  # pieces of: actual; then fitted and residual for each model

    def merge(self, other: _Residuals) -> _Residuals:
        return _Residuals(
            merge_all(self.tallies, other.tallies),
            self.smears + other.smears,
            np.minimum(self.extremes, other.extremes),
            [a + b for a, b in zip(self.arrays, other.arrays, strict=True)],
        )


def finish(
    models: Sequence[Solved], table: Table, provenance: Provenance, errors: Errors
) -> list[Fit]:
    """One pass for the residuals of several models of the same response on the same rows."""
    n, transform = table.height, Transform.of(models[0].design.terms.response)
    with np.errstate(all="ignore"):
        found = table.reduce(
            partial(_residuals, models, transform, n), _Residuals.merge, "Residuals"
        )
    actual, fits = joined(found.arrays[0]), []
    for index, (design, solution, log_weight) in enumerate(models):
        quartiles = np.quantile(
            joined(found.arrays[2 * index + 2]), [0.25, 0.5, 0.75], overwrite_input=True
        )
        least, most = found.extremes[index] * [1, -1] + 0.0
        first, second = (found.smears[index] / solution.weight).tolist()
        training = Training(
            residual_quantiles=(float(least), *quartiles.tolist(), float(most)),
            sampled=n > ALL_ROWS_UP_TO,
            accuracy=found.tallies[index].accuracy(),
            pairs=Pairs(actual, joined(found.arrays[2 * index + 1])),
            smearing=(first, second) if transform else None,
        )
        robust = None
        if errors != Errors():
            robust = robust_errors(design, solution, table, errors.se, errors.cluster)
        fits.append(Fit(design, solution, n, log_weight, provenance, training, robust))
    if not transform:
        return fits
    smearings = [fit.training.smearing or (1.0, 0.0) for fit in fits]
    with np.errstate(all="ignore"):
        task = partial(_in_original_units, models, transform, smearings)
        originals = table.reduce(task, merge_all, "Residuals")
    return [
        replace(fit, training=replace(fit.training, original=tally.accuracy()))
        for fit, tally in zip(fits, originals, strict=True)
    ]


def _residuals(
    models: Sequence[Solved], transform: Transform | None, total: int, batch: Batch
) -> _Residuals:
    kept = sampled(batch.start, batch.size, total)
    result = _Residuals([], np.zeros((len(models), 2)), np.zeros((len(models), 2)), [])
    for index, (design, solution, _) in enumerate(models):
        encoded = encode(design, batch)
        actual, weights = encoded.actual, encoded.weights
        assert actual is not None
        fitted, residuals = solution.fitted(encoded.block, encoded.response)
        fitted = fitted if encoded.offset is None else fitted + encoded.offset
        if not solution.rss:
            residuals = np.zeros(batch.size)
        result.tallies.append(Tally.of(actual, fitted, weights, residuals))
        if transform:
            smear = transform.smear(residuals)
            result.smears[index] = smear.sum(axis=1) if weights is None else smear @ weights
        residuals = residuals if weights is None else residuals * np.sqrt(weights)
        result.extremes[index] = residuals.min(), -residuals.max()
        result.arrays = result.arrays or [[np.array(actual[kept])]]
        result.arrays += [[fitted[kept]], [residuals[kept]]]
    return result


def _in_original_units(
    models: Sequence[Solved],
    transform: Transform,
    smearings: Sequence[tuple[float, float]],
    batch: Batch,
) -> list[Tally]:
    tallies = []
    for (design, solution, _), smearing in zip(models, smearings, strict=True):
        encoded = encode(design, batch)
        fitted = solution.fitted(encoded.block)[0] + (
            0 if encoded.offset is None else encoded.offset
        )
        actual = batch.numbers(transform.column)
        tallies.append(Tally.of(actual, transform.mean(fitted, smearing), encoded.weights))
    return tallies
