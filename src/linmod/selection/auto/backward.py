"""From a large model to ever smaller ones: each step drops a column or merges two."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from linmod.arrays import Floats
from linmod.selection.auto.columns import Axes, Column, Pieces, Stretch, swing_of, values_of
from linmod.selection.auto.forward import Target, sign_of

_STEADY = 1e-11
_PAIR_WORTH = 0.75  # of what a product explains, so that it goes before a plainer column


def signed_solve(gram: Floats, pulls: Floats, signs: Floats) -> Floats:
    """Least squares from cross-products, where no slope may go against a sign that is not 0."""
    lengths = np.sqrt(gram.diagonal()) + 1e-300
    scaled = gram / lengths / lengths[:, None] + _STEADY * np.eye(len(gram))
    slopes = np.linalg.solve(scaled, pulls / lengths)
    if (slopes * signs < 0).any():
        from scipy.optimize import lsq_linear

        root = np.linalg.cholesky(scaled).T
        size = float(np.linalg.norm(wanted := root @ slopes))
        bounds = np.where(signs > 0, 0.0, -np.inf), np.where(signs < 0, 0.0, np.inf)
        slopes = size * np.clip(lsq_linear(root, wanted / size, bounds, "bvls").x, *bounds)
    return np.asarray(slopes / lengths)


def _merges(columns: Sequence[Column], axes: Axes) -> list[tuple[int, int]]:
    """Any two groups of one factor's levels, and two pieces of a curve that meet."""
    by_input: dict[int, list[int]] = {}
    for at, column in enumerate(columns):
        if len(column) == 1:
            by_input.setdefault(column[0].input, []).append(at)
    return [
        (one, other)
        for index, own in by_input.items()
        for one, other in itertools.combinations(own, 2)
        if not isinstance(axes[index], Pieces)
        or columns[one][0].steps[-1] + 1 == columns[other][0].steps[0]
    ]


def _needed(columns: Sequence[Column]) -> list[bool]:
    """An input keeps a column of its own while it is in a product, which would stand in for it."""
    own = Counter(column[0].input for column in columns if len(column) == 1)
    paired = {part.input for column in columns if column[1:] for part in column}
    return [not others and own[one.input] == 1 and one.input in paired for one, *others in columns]


def backward(
    columns: Sequence[Column], axes: Axes, target: Target, signs: Mapping[int, int]
) -> Iterator[tuple[list[Column], list[Floats]]]:
    """Each model's columns and their values. One that goes against a sign is passed over."""
    columns = sorted(columns, key=lambda column: (len(column), column))
    rows = [values_of(column, axes, target.values) for column in columns]
    both = np.vstack([*rows, target.response])
    both -= (both @ target.weights / target.weights.sum())[:, None]
    both *= np.sqrt(target.weights)
    gram = both @ both.T
    swings = [swing_of(column, axes) for column in columns]
    while columns:
        lengths = np.sqrt(gram.diagonal()[:-1])
        scaled = gram[:-1, :-1] / lengths / lengths[:, None]
        scaled += np.diag(target.penalty * (np.array(swings) / lengths) ** 2 + _STEADY)
        inverse = np.linalg.inv(scaled) / lengths / lengths[:, None]
        slopes, variances = inverse @ gram[-1, :-1], inverse.diagonal()
        worths = np.array([_PAIR_WORTH if column[1:] else 1.0 for column in columns])
        costs, merges = (slopes / np.sqrt(variances)) ** 2 * worths, []
        if signs and (wrong := slopes * [sign_of(one, signs) for one in columns] < 0).any():
            costs = -costs * wrong
        else:
            yield list(columns), list(rows)
            costs[_needed(columns)] = np.inf
            if merges := _merges(columns, axes):
                one, other = np.array(merges).T
                spreads = variances[one] + variances[other] - 2 * inverse[one, other]
                spreads = np.maximum(spreads, _STEADY * variances[one])
                costs = np.append(costs, ((slopes[one] - slopes[other]) / np.sqrt(spreads)) ** 2)
        gone = int(costs.argmin())
        if gone >= len(columns):
            kept, gone = merges[gone - len(columns)]
            (first,), (second,) = columns[kept], columns[gone]
            columns[kept] = (Stretch(first.input, tuple(sorted(first.steps + second.steps))),)
            rows[kept] = rows[kept] + rows[gone]
            swings[kept] = swing_of(columns[kept], axes)
            gram[kept] += gram[gone]
            gram[:, kept] += gram[:, gone]
        del columns[gone], rows[gone], swings[gone]
        gram = np.delete(np.delete(gram, gone, 0), gone, 1)
    yield [], []
