"""The exact best subset of each size, found within a budget, and the choice among them."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints, Mask
from linmod.backends import Threads, backend
from linmod.errors import FitError, LinmodError, option
from linmod.linalg import Root, Subset
from linmod.linalg.factor import invert_upper, triangle_of
from linmod.selection import subset_tree
from linmod.selection.scope import CRITERIA, Scope, Settings
from linmod.selection.stepwise import Criteria, Position, SearchEnd, check_room
from linmod.selection.subset_tree import Tree
from linmod.selection.trace import BestOfSize, halt

ALL_SIZES_UP_TO = 40  # terms; past it, the best of each size is found only on request

_RIDGE = 1e-8  # lets aliased columns have duals; it moves a sum of squares by its own square
_CLEAR_OF_RIDGE = 1e-5
MOST_TERMS = 62  # a set of terms is the bits of one integer

# Work is counted in entries of dual vectors.
BUDGET = 40_000_000_000  # about ten seconds
IN_PYTHON = 50_000  # a search that ends within this never loads Numba
ALONE = 5_000_000  # a search that goes on is shared among the cores
_PARTS = 4  # whatever the cores, so that they change no result
_MOST_IN_PYTHON = 24  # columns
_MOST_COPIED = 2**21  # entries of duals
_SLICE = 100_000_000  # between exchanges of bounds, reports of progress and chances to interrupt
_WIDE_TERM = 12  # columns; such a term is settled first, since it is dear to carry down the tree
_LANES = 8  # duals are padded to whole vectors of the processor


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


class OverBudget(FitError):  # noqa: N818 (reads as the reason that it is)
    pass


def plant(
    duals: Sequence[Floats | None],
    response: Floats,
    rss: float,
    holders: Sequence[Sequence[int]],
    costs: Ints,
    bounds: Floats,
    charges: Floats | None,
) -> Tree:
    """The tree below the full model. A term that must stay has None for its duals.

    Per size, `bounds` has the sum of squares to beat. With `charges`, a subset that beats one
    lowers them all, so that only the least product of the two is sought.
    """
    free = [term for term, one in enumerate(duals) if one is not None]
    bases = [np.linalg.qr(one.T).Q for one in duals if one is not None]
    axes, square = np.linalg.qr(np.hstack(bases))  # no more dimensions than the free columns span
    widths = [0 if one is None else len(one) for one in duals]
    count, columns, nodes = len(duals), len(square), len(free) + 1
    rank = columns + -columns % _LANES

    def integers(value: int = 0) -> Ints:
        return np.full(nodes, value, dtype=np.int64)

    tree = Tree(
        response=_aligned(rank),
        starts=np.cumsum([0, *widths], dtype=np.int64),
        holders=np.array([sum(1 << term for term in terms) for terms in holders], dtype=np.int64),
        costs=costs.astype(np.int64),
        leads=(np.maximum(widths, costs) > _WIDE_TERM) * float(response @ response),
        eigenvalue=float(np.linalg.eigvalsh(square @ square.T)[-1]),
        best=bounds.copy(),
        found=np.full(len(bounds), -1, dtype=np.int64),
        charges=np.empty(0) if charges is None else charges,
        part=0,
        parts=1,
        duals=_aligned(nodes, columns, rank),
        losses=np.zeros((nodes, count)),
        squares=np.zeros((nodes, count)),
        free=np.tile(np.array(free, dtype=np.int64), (nodes, 1)),
        n_free=integers(len(free)),
        rss=np.full(nodes, rss),
        size=integers(int(costs.sum())),
        orphans=integers(),
        child=integers(-1),
        fixed=integers((1 << count) - 1),
        shares=np.zeros((nodes, len(bounds))),
        n_shares=integers(),
        tail=integers(),
        tail_loss=np.zeros(nodes),
        basis=_aligned(nodes, columns, rank),
        inverses=np.zeros((nodes, columns)),
        n_basis=integers(),
    )
    tree.duals[0, :, :columns] = square.T
    tree.response[:columns] = response @ axes
    return tree


def _aligned(*shape: int) -> Floats:
    """Zeros that start at a whole vector of the processor."""
    room = np.zeros(math.prod(shape) + _LANES)
    return room[-room.ctypes.data // 8 % _LANES :][: math.prod(shape)].reshape(shape)


def best_of(tree: Tree) -> dict[int, Mask]:
    """Per size, the terms of the best subset, where one is below the bound."""
    depth = 0
    if len(tree.response) <= _MOST_IN_PYTHON:
        depth = subset_tree.explore(tree, depth, IN_PYTHON)[0]
    trees = [tree] if depth < 0 else _finished(tree, depth)
    best, found = np.array([one.best for one in trees]), np.array([one.found for one in trees])
    winners = np.where(found >= 0, best, np.inf).argmin(axis=0)
    sets = enumerate(found[winners, np.arange(len(winners))].tolist())
    return {size: (bits >> np.arange(len(tree.costs))) & 1 == 1 for size, bits in sets if bits >= 0}


def _finished(tree: Tree, depth: int) -> list[Tree]:
    from linmod.selection.compiled_tree import explore

    depth, spent = explore(tree, depth, min(ALONE, BUDGET))
    if depth < 0:
        return [tree]
    parts = _PARTS if tree.duals.size < _MOST_COPIED else 1
    trees = [_copy(tree, part, parts) for part in range(parts)] if parts > 1 else [tree]
    depths = dict.fromkeys(range(parts), depth)

    def go_on(part: int) -> Any:
        return explore(trees[part], depths[part], _SLICE)

    while depths:
        if spent > BUDGET:
            optimum = "" if len(tree.charges) else f"set {option('all_sizes', False)}, "
            raise OverBudget(
                f"The exact search over {len(tree.costs)} terms went past its budget, about ten "
                f"seconds of work. Use fewer terms, fix some with keep=, {optimum}or use "
                'method="stepwise".'
            )
        with backend.listening(lambda *_: None):
            ends = list(Threads().map(go_on, list(depths), ""))
        depths = {part: end for part, (end, _) in zip(depths, ends, strict=True) if end >= 0}
        spent += sum(work for _, work in ends)
        backend.report("Best subsets (share of the budget)", spent / BUDGET)
        least = np.min([one.best for one in trees], axis=0)
        for one in trees:  # each goes on with the best bounds of all
            one.found[one.best > least], one.best[:] = -1, least
    return trees


def _copy(tree: Tree, part: int, parts: int) -> Tree:
    fields: dict[str, Any] = tree._asdict() | {"part": part, "parts": parts}
    for name, values in fields.items():
        if isinstance(values, np.ndarray):
            fields[name] = _aligned(*values.shape).view(values.dtype)
            fields[name][:] = values
    return Tree(**fields)
