"""Sets up the tree of subsets, and runs it within a budget: in Python at first, then compiled."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from linmod.arrays import Floats, Ints, Mask
from linmod.backends import Threads, progress
from linmod.errors import FitError, option
from linmod.selection import subset_tree
from linmod.selection.subset_tree import Tree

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
        with progress.listening(lambda *_: None):
            ends = list(Threads().map(go_on, list(depths), ""))
        depths = {part: end for part, (end, _) in zip(depths, ends, strict=True) if end >= 0}
        spent += sum(work for _, work in ends)
        progress.report("Best subsets (share of the budget)", spent / BUDGET)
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
