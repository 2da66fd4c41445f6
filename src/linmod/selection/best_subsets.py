"""The exact best subset of each size, and the choice among them by a criterion."""

import math
from dataclasses import dataclass

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.errors import LinmodError
from linmod.linalg import Root, Subset
from linmod.linalg.factor import invert_upper, triangle_of
from linmod.selection.branch_and_bound import MOST_TERMS, Tree
from linmod.selection.position import Position, Yardstick
from linmod.selection.scope import CRITERIA, Scope, Settings
from linmod.selection.stepwise import Outcome, check_room, halt

_RIDGE = 1e-8  # lets aliased columns have duals; it moves a sum of squares by its own square
_CLEAR_OF_RIDGE = 1e-5


@dataclass(frozen=True)
class BestOfSize:
    size: int  # in terms
    terms: tuple[str, ...]
    rank: int
    rss: float
    adj_r_squared: float
    aic: float
    bic: float
    cp: float


def best_subsets(
    scope: Scope, root: Root, yardstick: Yardstick, settings: Settings
) -> tuple[Outcome, tuple[BestOfSize, ...]]:
    count, n = len(scope.terms), yardstick.n
    if count > MOST_TERMS:
        raise LinmodError(
            f"An exact search takes {MOST_TERMS} terms at most, and the formula has {count:,}. "
            "Use fewer terms, or --method stepwise."
        )
    full = Position(scope, root, n, np.ones(count, dtype=bool), growing=False)
    check_room(full, "best-subset")
    variance = full.rss / (n - full.subset.rank) or math.nan
    dropped = _best_of_each_size(scope, root, full)

    models, table = [], []
    for size in range(int(scope.kept.sum()), count + 1):
        chosen = (dropped[size] >> np.arange(count)) & 1 == 0
        subset = Subset(root, scope.columns(chosen), growing=False)
        rss, rank = subset.rss, subset.rank
        models.append((yardstick.loss(settings.by, rss, rank), chosen, subset.coefficients))
        criteria = yardstick.adjr2(rss, rank), yardstick.aic(rss, rank), yardstick.bic(rss, rank)
        terms = tuple(scope.labels[index] for index in np.flatnonzero(chosen))
        table.append(BestOfSize(size, terms, rank, rss, *criteria, rss / variance - n + 2 * rank))
    least = min(loss for loss, _, _ in models)
    _, chosen, coefficients = next(model for model in models if model[0] <= least + 1e-9)
    why = f"of the best subsets of each size, that of size {chosen.sum()} has the best"
    stop = halt(f"{why} {CRITERIA[settings.by]}")
    return Outcome(chosen, coefficients, stop), tuple(row for row in table if row.size)


def _best_of_each_size(scope: Scope, root: Root, full: Position) -> Ints:
    """Per size, the bits of the terms that the best subset lacks."""
    count, unit = len(scope.terms), float(root.scale[-1]) ** 2
    best, dropped = np.full(count + 1, np.inf), np.zeros(count + 1, dtype=np.int64)
    best[count] = full.rss / unit
    # Greedy paths from both ends give bounds that cut most of the tree at once.
    for position in (full, Position(scope, root, full.n, scope.kept)):
        moves = position.removals if position is full else position.additions
        while options := moves():
            position.take(min(options, key=lambda move: move.rss))
            size = int(position.chosen.sum())
            if position.rss / unit < best[size]:
                best[size] = position.rss / unit
                dropped[size] = sum(1 << int(term) for term in np.flatnonzero(~position.chosen))

    first = int(not scope.intercept)
    triangle = _invertible(root, first)
    inverse = invert_upper(triangle[:-1, :-1])
    free = np.flatnonzero(~scope.kept).tolist()
    duals = [inverse[np.array(scope.spans[term]) - first] for term in free]
    holders = np.array([sum(1 << term for term in terms) for terms in scope.within], dtype=np.int64)
    Tree(triangle[:-1, -1], holders, best, dropped).explore(duals, free, triangle[-1, -1] ** 2)
    return dropped


def _invertible(root: Root, first: int) -> Floats:
    matrix = root.matrix[:, first:]
    whole = Subset(root, range(first, root.matrix.shape[1] - 1), growing=False)
    if not whole.dormant:
        return matrix
    active = triangle_of(root.matrix[:, np.sort(whole.active)])
    if np.abs(invert_upper(active)).max(initial=0) * _CLEAR_OF_RIDGE > 1:
        raise LinmodError(
            "An exact search cannot rank subsets where some columns are aliased and others nearly "
            "so. Leave out the aliased ones, which `fit` names, or use --method stepwise."
        )
    ridge = _RIDGE * np.eye(len(matrix) - 1, len(matrix))
    return triangle_of(np.vstack([matrix, ridge]))
