"""Rows dealt into folds, and each fold's error worked out from summaries alone."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linmod import limits
from linmod.arrays import Floats, Ints
from linmod.design import Design, Sample
from linmod.design.expressions import Evaluator
from linmod.design.variables import Factor
from linmod.errors import LinmodError, check_count, quoted
from linmod.formula.nodes import Name
from linmod.linalg import Root, Subset, Summary, root_of
from linmod.linalg.doubled import rounded
from linmod.model import distributions
from linmod.model.fit import Comparison
from linmod.model.fitting import Dealer, Summaries
from linmod.passes import dealing
from linmod.tables import Batch

LOO = "loo"


class TooFewRows(LinmodError):  # noqa: N818 (reads as the reason that it is)
    """A search gives its model all the same, and says why it was not validated."""


@dataclass(frozen=True)
class Folds:
    scheme: int | str  # a count, "loo" or a column
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0)
        if not isinstance(self.scheme, str):
            check_count("folds", self.scheme, 2)

    @property
    def column(self) -> str | None:
        return self.scheme if isinstance(self.scheme, str) and self.scheme != LOO else None

    def count(self, sample: Sample) -> int:
        if self.column:
            return len(sample.fold_labels)
        return sample.table.height if self.scheme == LOO else int(self.scheme)

    def describe(self, count: int) -> str:
        if self.column:
            return f"{count:,} folds by {self.column}"
        return "leave-one-out" if self.scheme == LOO else f"{count:,} folds, seed {self.seed}"

    def dealer(self, sample: Sample, width: int) -> Dealer:
        count, n, seed = self.count(sample), sample.table.height, self.seed
        if count < 2 and self.column:
            raise LinmodError(f"Folds need two values or more, and {quoted(self.column)} has one.")
        if n < max(count, 2):
            raise TooFewRows(f"{n:,} rows are too few for {count:,} folds. Ask for fewer folds.")
        most = min(limits.FOLDS, limits.FOLD_CELLS // width**2)
        if count > most:
            raise LinmodError(
                f"{count:,} folds are past the limit of {most:,} for {width:,} columns. "
                "Ask for fewer folds."
            )
        if self.column:
            factor, kinds = Factor(Name(self.column), sample.fold_labels), sample.design.kinds
            return lambda batch: factor.codes(Evaluator(batch, kinds, {}))

        def deal(batch: Batch) -> Ints:
            return dealing.folds(batch.start, batch.size, count, seed)

        return deal


def splits(summaries: Summaries) -> Iterator[tuple[Summary, Summary]]:
    """Per fold: the merge of all the others, and the fold.

    Never the total less the fold: one wild value in the fold would ruin the difference.
    """
    folds = [summaries[index] for index in sorted(summaries)]
    after = list(itertools.accumulate(reversed(folds[1:]), Summary.merge))
    before: Summary | None = None
    for fold in folds:
        rest = after.pop() if after else None
        others = before.merge(rest) if before and rest else before or rest
        assert others is not None
        yield others, fold
        before = before.merge(fold) if before else fold


@dataclass(frozen=True)
class Split:
    design: Design
    train: Summary
    held: Summary

    @cached_property
    def root(self) -> Root:
        return root_of(self.train, self.design.intercept, self.design.eps)

    @property
    def weight(self) -> float:
        return float(rounded(self.held.weight))

    @cached_property
    def _unseen(self) -> list[tuple[range, Floats]]:
        """For each factor with a level that only this fold holds: the levels' training shares."""
        design, found = self.design, []
        for term, flags, span in zip(design.terms.terms, design.coding, design.spans, strict=True):
            if len(term) == 1 and term[0] in design.factors and span:
                shares = self.train.means[span]
                if shares.min() < 1e-12 or (flags[0] and shares.sum() > 1 - 1e-12):
                    found.append((span, shares))
        return found

    @property
    def has_unseen_level(self) -> bool:
        return bool(self._unseen)

    def error(self, coefficients: Floats) -> float:
        """The fold's sum of squared errors. An unseen level gets the training rows' mean effect."""
        coefficients, origin = coefficients.copy(), self.root.origin
        for span, shares in self._unseen:
            effects = coefficients[span]
            average = float(shares @ effects)
            effects[shares < 1e-12] = average
            if self.design.intercept and shares.sum() > 1 - 1e-12:  # the baseline is unseen
                effects -= average
            coefficients[0] += (effects - coefficients[span]) @ (origin[span] - shares)
            coefficients[span] = effects
        # Where float64 was enough to fit on the other folds, it is enough to score this one.
        held = self.held if self.root.inverse is None else self.held.in_float64()
        return held.squared_error(coefficients, origin)

    def fit(self, columns: Sequence[int]) -> tuple[Floats, int]:
        """The coefficients and rank of these columns, fitted on the other folds."""
        width = self.design.width
        taken = np.array([*sorted({0, *columns}), width])
        root = self.root
        if len(taken) <= width:
            root = root_of(self.train.take(taken), self.design.intercept, self.design.eps[taken])
        subset = Subset(root, range(not self.design.intercept, len(taken) - 1), growing=False)
        coefficients = np.zeros(width)
        coefficients[taken[:-1]] = subset.coefficients
        return coefficients, subset.rank

    @property
    def error_of_mean(self) -> float:
        """Of predicting the other folds' mean (of the response less any offset)."""
        ends = np.array([0, self.design.width])
        train = self.train.take(ends).in_float64()
        return self.held.take(ends).in_float64().squared_error(train.mean[1:], train.origin)


def pooled(errors: Floats, weights: Floats) -> tuple[float, float]:
    """The mean squared error over all folds, and its standard error from their spread."""
    mean, k = float(errors.sum() / weights.sum()), len(errors)
    spread = math.hypot(*(errors - mean * weights)) * math.sqrt(k / (k - 1))
    return mean, spread / float(weights.sum())


def paired(difference: float, std_error: float, df: int, scale: float) -> Comparison:
    """`scale` is the size of the errors compared, whose rounding is no difference."""
    reach = max(distributions.t_quantile(0.95, df) * std_error, 1e-9 * scale)
    lower, upper = difference - reach, difference + reach
    answer = "better" if upper < 0 else "worse" if lower > 0 else "cannot tell"
    return Comparison(difference, lower, upper, answer)


def compared(errors: Floats, others: Floats, weights: Floats) -> Comparison:
    scale = float(others.sum() / weights.sum())
    return paired(*pooled(errors - others, weights), len(errors) - 1, scale)


def unseen_note(folds: int) -> list[str]:
    note = (
        f"{folds:,} of the folds held a level that no other fold has. Its rows were predicted "
        "with the mean effect of that factor's other levels."
    )
    return [note] if folds else []


def scale_notes(design: Design) -> list[str]:
    notes = [f"Errors are weighted by {design.weights}."] if design.weights else []
    if not isinstance(design.terms.response, Name):
        notes.append(f"Errors are on the scale of {design.terms.response.text}.")
    return notes
