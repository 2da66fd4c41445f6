"""P-values that allow for the search, by conditioning on the event that a term was kept.

In the full model, the response is the sum of three orthogonal parts: the one along the term's
direction, the residual, and the rest. Fix the rest, both directions, and the sum of the first two
squared lengths. Only the term's F statistic is then free, and if the term has no effect it keeps
its F distribution (Fithian, Sun and Taylor, 2014). So the search is repeated with the response
moved to other values of F, and the distribution is cut to where the term is kept.

A point on that path is named by its plain p-value, which is uniform under the null hypothesis: the
probability of a stretch is the difference between its ends.

Where robust errors show a term's effect to vary more than the classical ones say, the distribution
of F is stretched by as much.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from linmod import distributions
from linmod.arrays import Floats, Mask
from linmod.errors import LinmodError
from linmod.estimators.model import LinearModel
from linmod.estimators.problem import Problem
from linmod.frozen import frozen, replace
from linmod.inference.anova import TermEffects
from linmod.inference.covariance.clustered import Clustered
from linmod.inference.covariance.sandwich import Covariance, Heteroskedastic, with_covariance
from linmod.io.table import Table
from linmod.linalg import Root, Subset

if TYPE_CHECKING:
    from linmod.selection.selecting import TermSearch

# The largest search that gets these p-values without being asked for them.
MOST_TERMS = 20
MOST_TERMS_OF_BEST = 10
MOST_COLUMNS = 100

_CONFIRM = "For p-values that hold, give test= or holdout=, and confirm=True."
ROBUST = f"P-values that allow for the search need classical standard errors. {_CONFIRM}"
DEPENDENT = "P-values that allow for the search need independent rows, and these are not."

_CLEAR = 1e-6  # a p-value below this is found only to within a factor of about two
_TOLERANCE = 0.01  # of any other: the share of the probability that may stay undecided
_FIRST_POINTS = (0.25, 0.04)
_MORE_POINTS = (1.0, 0.8, 0.6, 0.45, 0.35, 0.18, 0.12, 0.07, 0.02, 8e-3, 3e-3, 1e-3, 1e-4)
_SMALLEST = 1e-300
_MOST_HALVINGS = 60
_BY_CHANCE = 1.25  # an inflation that sound rows often show, and that moves a p-value little


class AfterSearch(NamedTuple):
    p_values: dict[str, float] | None  # by kept term; NaN for one that the full model cannot test
    reason: str = ""  # why there are none


def after_search(
    estimator: TermSearch,
    train: Problem,
    chosen: Mask,
    full_model: LinearModel,
    table: Table,
    asked: bool | None,
) -> AfterSearch:
    """`chosen` is what the estimator kept. Unless `asked` is given, the size decides."""
    scope, root = estimator.scope, train.root
    if asked is False:
        return AfterSearch(None)
    if not (full_model.df_residual and full_model.rss):
        return AfterSearch(
            None,
            "P-values that allow for the search need a model with every term that leaves some "
            f"residual, and here it fits the rows exactly. {_CONFIRM}",
        )
    most = MOST_TERMS_OF_BEST if estimator.settings.method == "best" else MOST_TERMS
    if not asked and (len(chosen) > most or scope.pool.width - 1 > MOST_COLUMNS):
        return AfterSearch(
            None,
            f"Above {most} terms or {MOST_COLUMNS} columns, p-values that allow for the search "
            "are found only on request, with after_search=True.",
        )
    full = Subset(root, scope.columns(np.ones_like(chosen)), growing=False)
    residual = root.matrix[:, -1] - _fitted(root, full)
    terms, p_values = np.flatnonzero(chosen).tolist(), {}
    for term, inflation in zip(terms, _inflations(full_model, table, terms), strict=True):
        effect, df = _direction(estimator, root, term)
        path = _Path(
            estimator, train, term, effect, df, residual, full_model.df_residual, inflation
        )
        try:
            p_values[scope.labels[term]] = path.p_value()
        except LinmodError:
            why = "The search could not be repeated often enough for p-values that allow for it."
            return AfterSearch(None, f"{why} {_CONFIRM}")
    return AfterSearch(p_values)


def _inflations(model: LinearModel, table: Table, terms: Sequence[int]) -> list[float]:
    """For each term, how many times the classical variance of its effect a robust one is.

    The robust errors allow for unequal variance, and for correlation within absorbed levels.
    """
    kinds: list[Covariance] = [Heteroskedastic("HC3" if model.has_hat_matrix else "HC1")]
    for largest in heapq.nlargest(1, model.design.absorbed.effects, lambda one: len(one.levels)):
        kinds += [Clustered((name,)) for name in largest.node.inputs[:1] if largest.df]
    found = [1.0] * len(terms)
    for kind in kinds if terms else ():
        tests = TermEffects(with_covariance(model, kind, table))
        # With equal variances, HC3 is larger than the classical variance by about this.
        usual = model.n / model.df_residual if kind == Heteroskedastic("HC3") else 1.0
        for at, term in enumerate(terms):
            values, root = tests.effects(term, tests.holders(term))[0]
            if root is not None and values.any():
                along = values / np.linalg.norm(values) @ root / model.sigma
                found[at] = max(found[at], float(along @ along) / usual)
    return [one if one > _BY_CHANCE else 1.0 for one in found]


def _fitted(root: Root, model: Subset) -> Floats:
    basis = np.linalg.qr(root.matrix[:, np.sort(model.active)]).Q
    return np.asarray(basis @ (basis.T @ root.matrix[:, -1]))


def _direction(estimator: TermSearch, root: Root, term: int) -> tuple[Floats, int]:
    """What the term adds to the fit, and to the rank, after all the terms that do not hold it."""
    scope = estimator.scope
    terms = np.ones(len(scope.terms), dtype=bool)
    terms[scope.within[term]] = False
    larger = Subset(root, scope.columns(terms), growing=False)
    terms[term] = False
    smaller = Subset(root, scope.columns(terms), growing=False)
    df = larger.rank - smaller.rank + int(scope.hidden[term])
    return _fitted(root, larger) - _fitted(root, smaller), df


@frozen
class _Path:
    estimator: TermSearch
    train: Problem
    term: int
    effect: Floats  # in the root's coordinates, as is the residual
    df: int
    residual: Floats
    df_residual: int
    inflation: (
        float  # under the null hypothesis, F is this many times a variable of F's distribution
    )

    def p_value(self) -> float:
        if self.df < 1:
            return math.nan
        explained, left = self.effect @ self.effect, self.residual @ self.residual
        f = float(explained / self.df / (left / self.df_residual))
        plain = distributions.f_p_value(f / self.inflation, self.df, self.df_residual)
        if plain in (0, 1) or self.estimator.scope.kept[self.term]:
            return plain
        # One column could as well have had the other sign. Several have only a length to change.
        signs = (1, -1) if self.df == 1 else (1,)
        return _conditional(max(plain, _SMALLEST), [partial(self.keeps, sign) for sign in signs])

    def keeps(self, sign: int, plain: float) -> bool:
        """Whether the search keeps the term, once it has this plain p-value in the full model."""
        squares = np.array([self.effect @ self.effect, self.residual @ self.residual])
        shares = np.multiply(
            distributions.f_shares(plain, self.df, self.df_residual), [self.inflation, 1]
        )
        along, across = np.sqrt(shares / shares.sum() * squares.sum() / squares)
        change = (sign * along - 1) * self.effect + (across - 1) * self.residual
        train = self.train
        root = _with_response(train.root, train.root.matrix[:, -1] + change)
        outcome = self.estimator.run(train.knowing(root=root))[0]
        return bool(outcome.chosen[self.term])


def _with_response(root: Root, response: Floats) -> Root:
    length = np.linalg.norm(response)
    matrix, scale, inverse = root.matrix.copy(), root.scale.copy(), root.inverse
    matrix[:, -1] = response / length
    scale[-1] *= length
    if inverse is not None:
        inverse = inverse.copy()
        inverse[:, -1] = np.append(-inverse[:-1, :-1] @ matrix[:-1, -1], 1.0) / matrix[-1, -1]
    return replace(root, matrix=matrix, scale=scale, inverse=inverse)


class _Stretch(NamedTuple):
    side: int
    low: float
    high: float
    kept: float  # 1 or 0 where both ends agree, and a half where they do not

    @property
    def probability(self) -> float:
        return self.high - self.low


def _conditional(plain: float, sides: Sequence[Callable[[float], bool]]) -> float:
    """The probability of a plain p-value this small, given that the term is kept.

    Each side says whether it is kept at a point. The first side holds the point that was seen.
    """
    known: list[dict[float, bool]] = [{} for _ in sides]
    known[0][plain] = True

    def visit(points: Sequence[float]) -> None:
        for keeps, answers in zip(sides, known, strict=True):
            answers.update({point: keeps(point) for point in points if point not in answers})

    def refined(tolerance: float) -> float:
        for _ in range(_MOST_HALVINGS):
            stretches = list(_stretches(known))
            beyond = [one for one in stretches if one.high <= plain]
            doubt = _doubt(stretches, tolerance) or _doubt(beyond, tolerance)
            if doubt is None:
                break
            # Halfway in a measure that grows as t does.
            depth = (math.sqrt(-math.log(doubt.low)) + math.sqrt(-math.log(doubt.high))) / 2
            middle = math.exp(-(depth**2))
            known[doubt.side][middle] = sides[doubt.side](middle)
        return _kept(beyond) / _kept(stretches)

    if plain < _CLEAR:
        visit((*_FIRST_POINTS, plain))
        if (rough := refined(1.0)) < _CLEAR:
            return rough
    visit((*_FIRST_POINTS, *_MORE_POINTS, plain, plain / 4, plain / 50))
    return refined(_TOLERANCE)


def _stretches(known: Sequence[dict[float, bool]]) -> Iterator[_Stretch]:
    """The strongest point answers for all beyond it. No effect at all counts as not kept."""
    for side, answers in enumerate(known):
        points = sorted(answers.items())
        ends = [(0.0, points[0][1]), *points, (1.0, False)]
        for (low, first), (high, second) in itertools.pairwise(ends):
            yield _Stretch(side, low, high, (first + second) / 2)


def _kept(stretches: Sequence[_Stretch]) -> float:
    return sum(one.probability * one.kept for one in stretches)


def _doubt(stretches: Sequence[_Stretch], tolerance: float) -> _Stretch | None:
    """The likeliest stretch that holds a boundary, while such stretches still matter."""
    undecided = [one for one in stretches if one.kept == 0.5]
    certain = _kept([one for one in stretches if one.kept == 1])
    if _kept(undecided) <= tolerance * certain:
        return None
    return max(undecided, key=lambda one: one.probability)
