"""The exact best subset of each size, and the choice among them by a criterion."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints, Mask
from linmod.errors import LinmodError
from linmod.linalg import Root, Subset
from linmod.linalg.factor import invert_upper, triangle_of
from linmod.selection.branch_and_bound import MOST_TERMS, best_of, plant
from linmod.selection.position import Criteria, Position
from linmod.selection.scope import CRITERIA, Scope, Settings
from linmod.selection.stepwise import SearchEnd, check_room
from linmod.selection.trace import BestOfSize, halt

ALL_SIZES_UP_TO = 40  # terms; past it, the best of each size is found only on request

_RIDGE = 1e-8  # lets aliased columns have duals; it moves a sum of squares by its own square
_CLEAR_OF_RIDGE = 1e-5


class _Solved(NamedTuple):
    chosen: Mask
    rss: float
    rank: int
    coefficients: Floats


def best_subsets(
    scope: Scope, root: Root, criteria: Criteria, settings: Settings, all_sizes: bool
) -> tuple[SearchEnd, tuple[BestOfSize, ...]]:
    """Without `all_sizes` only the criterion's optimum is sought, and the table is empty."""
    count, n = len(scope.terms), criteria.n_left
    full = Position(scope, root, n, np.ones(count, dtype=bool), growing=False)
    check_room(full, "best-subset")
    variance, unit = full.rss / (n - full.rank) or math.nan, float(root.scale[-1]) ** 2
    triangle, aliased = _invertible(root, int(not scope.intercept))
    search = partial(_search, scope, root, triangle)

    def loss(model: _Solved) -> float:
        return criteria.loss(settings.by, model.rss, model.rank)

    # The search for the optimum charges for aliased columns too, and cannot rank perfect fits.
    overcharges = aliased and not scope.single.all() and count <= ALL_SIZES_UP_TO
    every_size = all_sizes or overcharges or not full.rss
    found = _greedy(scope, root, full)
    if every_size:
        sums = [found[size].rss if size in found else np.inf for size in range(count + 1)]
        found |= search(np.ones(count, dtype=np.intp), np.array(sums) / unit, None)
    by_size = [found[size] for size in sorted(found)]

    # A criterion charges by the column. So where terms differ in width, its best subset need not
    # be the best of its size.
    rivals, least = list(by_size), min(map(loss, by_size))
    if not (every_size and scope.single.all()) and math.isfinite(least):
        ranks = np.minimum(np.arange(scope.widths.sum() + 1) + scope.intercept, n - 1)
        losses = np.array([criteria.loss(settings.by, unit, rank) for rank in ranks])
        charges = np.exp((losses - least) / criteria.n)
        rivals += search(scope.widths, 1 / charges, charges).values()
        least = min(map(loss, rivals))
    best = next(model for model in rivals if loss(model) <= least + 1e-9)

    table = tuple(
        BestOfSize(
            size=int(chosen.sum()),
            terms=tuple(scope.labels[index] for index in np.flatnonzero(chosen)),
            rank=rank,
            rss=rss,
            adj_r_squared=criteria.adjr2(rss, rank),
            aic=criteria.aic(rss, rank),
            bic=criteria.bic(rss, rank),
            cp=rss / variance - criteria.n + 2 * (rank + criteria.absorbed),
        )
        for chosen, rss, rank, _ in by_size
        if chosen.any() and all_sizes
    )
    why = f"a subset of size {best.chosen.sum()} has the best {CRITERIA[settings.by]} of all"
    if all_sizes and not any(best is model for model in by_size):
        why += "; it has fewer columns than the one of that size that fits best"
    return SearchEnd(best.chosen, best.coefficients, best.rank, halt(why)), table


def check_count(scope: Scope) -> None:
    if (count := len(scope.terms)) > MOST_TERMS:
        raise LinmodError(
            f"An exact search takes {MOST_TERMS} terms at most, and the formula has {count:,}. "
            'Use fewer terms, or method="stepwise".'
        )


def _model(scope: Scope, chosen: Mask, subset: Subset) -> _Solved:
    return _Solved(chosen, subset.rss, scope.rank(chosen, subset), subset.coefficients)


def _greedy(scope: Scope, root: Root, full: Position) -> dict[int, _Solved]:
    """Per size, the better of the paths from both ends. They are the tree's first bounds."""
    found: dict[int, _Solved] = {}
    for position in (full, Position(scope, root, full.n, scope.kept)):
        moves = position.removals if position is full else position.additions
        while True:
            size = int(position.chosen.sum())
            if size not in found or position.rss < found[size].rss:
                found[size] = _model(scope, position.chosen, position.subset)
            if not (options := moves()):
                break
            position.take(min(options, key=lambda move: move.rss))
    return found


def _search(
    scope: Scope, root: Root, triangle: Floats, costs: Ints, bounds: Floats, charges: Floats | None
) -> dict[int, _Solved]:
    """Per sum of its terms' costs, the best subset, where one is below the bound."""
    if scope.kept.all():
        return {}
    inverse, first = invert_upper(triangle[:-1, :-1]), int(not scope.intercept)
    duals = [
        None if kept else inverse[span.start - first : span.stop - first]
        for span, kept in zip(scope.spans, scope.kept, strict=True)
    ]
    response, rss = triangle[:-1, -1], float(triangle[-1, -1] ** 2)
    tree = plant(duals, response, rss, scope.within, costs, bounds, charges)
    return {
        size: _model(scope, chosen, Subset(root, scope.columns(chosen), growing=False))
        for size, chosen in best_of(tree).items()
    }


def _invertible(root: Root, first: int) -> tuple[Floats, bool]:
    """A triangle of all the columns, and whether some are aliased."""
    matrix = root.matrix[:, first:]
    whole = Subset(root, range(first, root.matrix.shape[1] - 1), growing=False)
    if not whole.dormant:
        return matrix, False
    active = triangle_of(root.matrix[:, np.sort(whole.active)])
    if np.abs(invert_upper(active)).max(initial=0) * _CLEAR_OF_RIDGE > 1:
        raise LinmodError(
            "An exact search cannot rank subsets where some columns are aliased and others nearly "
            "so. Leave out the aliased ones, which `fit` names; give factors an intercept; "
            'or use method="stepwise".'
        )
    ridge = _RIDGE * np.eye(matrix.shape[1] - 1, matrix.shape[1])
    return triangle_of(np.vstack([matrix, ridge])), True
