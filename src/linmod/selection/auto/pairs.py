"""Which interactions to try: those of strong inputs that best explain what the curves left."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from linmod.arrays import Floats
from linmod.selection.auto.bases import Basis
from linmod.selection.auto.blocks import Features, Kind
from linmod.selection.auto.inputs import Rows

_STRONGEST, _ALL_UP_TO = 12, 30
_MOST_COLUMNS = 500
_MOST_DESIGN_COLUMNS = 1_000
_LEAST_GAIN = -3.0  # in log likelihood; a doubtful pair does little harm under its own penalty
_HEREDITY = 0.15  # a pair's prior size grows as this power of its inputs' variances


def likely_pairs(
    bases: Mapping[int, Basis], strengths: Floats, rows: Rows, residuals: Floats
) -> list[Features]:
    """`strengths` are the variances of the inputs' own effects, and `residuals` are by scale."""
    order = sorted(bases, key=lambda index: -strengths[index])[:_ALL_UP_TO]
    if len(order) < 2 or not strengths[order[1]]:
        return []
    gains = _gains([bases[index].features(rows.values) for index in order], rows, residuals)
    places = np.arange(1, len(order) + 1)
    gains -= np.log(np.outer(places, places)) / 2  # a weak input has more to prove
    gains[_STRONGEST:] -= np.log(len(order)) - _LEAST_GAIN
    second, first = np.tril_indices(len(order), -1)

    blocks, room, design_room = [], min(_MOST_COLUMNS, rows.size), _MOST_DESIGN_COLUMNS
    relative = strengths / np.sqrt(strengths[order[0]] * strengths[order[1]])
    for pick in np.argsort(-gains[second, first], kind="stable"):
        if gains[second[pick], first[pick]] < _LEAST_GAIN:
            break
        pair = sorted(order[side[pick]] for side in (first, second))
        one, other = (bases[index] for index in pair)
        size = max(float(relative[pair].prod()), 1e-4) ** _HEREDITY
        block = Features(Kind.PAIR, (replace(one, table=one.table * size), other))
        columns = len(one.loadings) * len(other.loadings)
        if block.width <= room and columns <= design_room:
            blocks.append(block)
            room, design_room = room - block.width, design_room - columns
    return blocks


def _gains(features: list[Floats], rows: Rows, residuals: Floats) -> Floats:
    """What each pair would add to the log marginal likelihood, were its products orthogonal.

    It is the mean over the scales.
    """
    starts = np.cumsum([0, *map(len, features[:-1])])
    columns, n = np.vstack(features), rows.size
    weighted, squared = columns * rows.weights, columns**2
    lengths = (squared * rows.weights) @ squared.T - (weighted @ columns.T) ** 2 / n
    lengths = np.maximum(lengths, 1e-9)
    weak, total = sum(map(len, features[:_STRONGEST])), np.zeros((len(starts), len(starts)))
    for left in residuals:
        pulls = weighted * left
        variances = lengths * (rows.weights @ left**2 / n or 1.0)
        # Among the many pairs of weak inputs, one would always fit a wild row by chance.
        variances[weak:] = np.maximum(variances[weak:], pulls[weak:] ** 2 @ squared.T)
        squares, gains = (pulls @ columns.T) ** 2 / variances, []
        for variance in 4.0 ** np.arange(6) / n:
            signal = variance * lengths
            each = (squares * signal / (1 + signal) - np.log1p(signal)) / 2
            gains.append(np.add.reduceat(np.add.reduceat(each, starts, axis=0), starts, axis=1))
        total += np.max(gains, axis=0)
    return total / len(residuals)
