"""From a block of rows to its cross-products: by plain BLAS, or by BLAS on exact slices."""

import functools
import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.linalg.block import Block, Grouped, Rows
from linmod.linalg.doubled import LONGEST_SUM, Doubled, Real, rounded, sliced
from linmod.linalg.summary import CrossProducts

_CHUNK_CELLS = 2**20
_CHUNK_ROWS = 2**15  # of a few columns, which then stay in the processor's cache
_ORIGIN_SAMPLE = 31
_FEW_COLUMNS = 4  # whose products take less time one by one than as a matrix


class _Layer(NamedTuple):
    """A chunk's values, or one slice of them: the dense rows, then a vector per grouped set."""

    dense: Floats
    grouped: list[Floats]


def cross_products(
    block: Block,
    response: Floats,
    weights: Floats | None,
    rows: Ints | None,
    *,
    precise: bool,
) -> CrossProducts:
    count = block.size if rows is None else len(rows)
    # A median cannot be moved by a wild value, and makes a constant column exactly zero.
    picks = _spread(count)
    picks = picks if rows is None else rows[picks]
    sample = np.concatenate([block.columns(picks), [response[picks]]])
    origin = np.zeros(block.width + 1)
    origin[1 : len(sample) + 1] = np.sort(sample, axis=1)[:, len(picks) // 2]
    shifts = origin[: len(sample) + 1]

    products: Real = None
    accumulate = partial(_precise_products, shifts) if precise else _fast_products
    for chunk, dense in _shifted(block, response, rows, precise, shifts):
        found = accumulate(block, dense, None if weights is None else weights[chunk], chunk)
        products = found if products is None else found + products

    if block.grouped or block.positions.tolist() != list(range(1, block.width)):
        order = _places(block).argsort()
        products, origin = products[order[:, None], order], origin[order]
    magnitude = rounded(products).diagonal().copy()
    magnitude[0] = 0.0
    weight, sums = products[0, 0], products[0]
    mean = sums / weight
    used = None if weights is None else weights if rows is None else weights[rows]
    return CrossProducts(
        n=count,
        weight=weight,
        log_weight=0.0 if used is None else float(np.log(used).sum()),
        origin=origin,
        mean=mean,
        matrix=products - mean[:, None] * sums[None, :],
        magnitude=magnitude,
    )


def level_sums(
    factor: Grouped,
    block: Block,
    response: Floats,
    weights: Floats | None,
    rows: Ints | None,
    whole: CrossProducts,
) -> Real:
    """Per level of the factor, the weighted sums of the block's columns and of the response.

    `whole` is the summary of the same rows, and gives the origin and the precision.
    """
    places, levels = _places(block), len(factor.positions)
    origin = whole.origin[places[: len(block.dense) + 2]]
    total: Real = 0.0
    for chunk, values in _shifted(block, response, rows, whole.precise, origin):
        codes = factor.codes[chunk]
        dense: Real = values
        parts: list[Real] = _grouped_values(block, chunk, len(codes))
        if whole.precise:
            dense, parts = Doubled.difference(dense, origin[:, None]), list(map(Doubled, parts))
        parts = [part if weights is None else part * weights[chunk] for part in (dense, *parts)]
        cuts = [sliced(part)[::-1] if whole.precise else [part] for part in parts]
        for layer, *grouped in zip(*cuts, strict=True):
            sums = [np.bincount(codes, row, levels + 1)[:-1, None] for row in layer]
            for group, own in zip(block.grouped, grouped, strict=True):
                shape = (levels + 1, len(group.positions) + 1)
                cells = np.bincount(codes * shape[1] + group.codes[chunk], own, math.prod(shape))
                sums.append(cells.reshape(shape)[:-1, :-1])
            found = np.hstack(sums)
            total = (Doubled(found) if whole.precise else found) + total
    return total[:, np.argsort(places)]


@functools.lru_cache
def _spread(count: int) -> Ints:
    return np.linspace(0, count - 1, min(count, _ORIGIN_SAMPLE)).astype(np.intp)


def _places(block: Block) -> Ints:
    """The columns in the order of their sums: the constant, dense ones, the response, the rest."""
    dense = np.concatenate([[0], block.positions, [block.width]])
    return np.concatenate([dense, *(group.positions for group in block.grouped)]).astype(np.intp)


def _chunk_rows(block: Block, precise: bool) -> int:
    # Large enough that the work on rows outweighs that on a width x width result.
    cells = max(_CHUNK_CELLS // (8 if precise else 1), 4 * block.width**2)
    size = min(max(cells // (len(block.dense) + 2), 2048), LONGEST_SUM)
    size = size if block.grouped else min(size, _CHUNK_ROWS)
    return min(size, max(2048, 8 * _CHUNK_CELLS // (len(block.dense) + 2)))


def _shifted(
    block: Block, response: Floats, rows: Ints | None, precise: bool, origin: Floats
) -> Iterator[tuple[Rows, Floats]]:
    """Each chunk, with its constant, dense columns and response as the rows of one reused array.

    They are less their origin, unless that is to be taken off in higher precision.
    """
    count, size = block.size if rows is None else len(rows), _chunk_rows(block, precise)
    shifts = np.zeros(len(origin)) if precise else origin
    cells = np.empty(len(shifts) * min(size, count))
    for start in range(0, count, size):
        span = slice(start, min(start + size, count))
        chunk = span if rows is None else rows[span]
        matrix = cells[: len(shifts) * (span.stop - start)].reshape(len(shifts), -1)
        matrix[0] = 1.0
        block.columns(chunk, shifts[1:-1], matrix[1:-1])
        np.subtract(response[chunk], shifts[-1], out=matrix[-1])
        yield chunk, matrix


def _grouped_values(block: Block, rows: Rows, count: int) -> list[Floats]:
    return [np.ones(count) if g.values is None else g.values[rows] for g in block.grouped]


def _fast_products(block: Block, dense: Floats, weights: Floats | None, rows: Rows) -> Floats:
    grouped = _grouped_values(block, rows, dense.shape[1])
    if weights is not None:
        root = np.sqrt(weights)
        dense *= root
        grouped = [values * root for values in grouped]
    layer = _Layer(dense, grouped)
    return _cross(layer, layer, block, rows)


def _precise_products(
    origin: Floats, block: Block, values: Floats, weights: Floats | None, rows: Rows
) -> Doubled:
    # The shift is made in double-double, so that it loses nothing of the values as given.
    dense = Doubled.difference(values, origin[:, None])
    parts = [dense, *map(Doubled, _grouped_values(block, rows, dense.hi.shape[1]))]
    if weights is not None:
        root = Doubled(weights).sqrt()
        parts = [part * root for part in parts]
    cuts = [sliced(part) for part in parts]
    first, second, third, rest = (
        _Layer(cuts[0][index], [cut[index] for cut in cuts[1:]]) for index in range(4)
    )
    tail = _Layer(third.dense + rest.dense, [cut.third + cut.rest for cut in cuts[1:]])

    def cross(left: _Layer, right: _Layer) -> Floats:
        return _cross(left, right, block, rows)

    # The product is half + half.T, summed from the smallest terms up.
    half = Doubled.total(
        cross(first, rest) + cross(second, tail) + cross(tail, tail) / 2,
        cross(first, third),
        cross(second, second) / 2,
        cross(first, second),
        cross(first, first) / 2,
    )
    return half + half.T


def _cross(left: _Layer, right: _Layer, block: Block, rows: Rows) -> Floats:
    """left @ right.T, with grouped sums in place of products by dummy columns."""
    if len(left.dense) <= _FEW_COLUMNS:
        dense = np.vecdot(left.dense[:, None], right.dense)
    else:
        # NumPy calls syrk where the two are one. For a small result, @ would stop other threads.
        dense = left.dense.dot(right.dense.T)
    if not block.grouped:
        return np.asarray(dense)
    count = len(dense)
    codes = [group.codes[rows] for group in block.grouped]
    widths = [len(group.positions) for group in block.grouped]
    ends = count + np.cumsum(widths)
    spans = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]
    result = np.zeros((ends[-1], ends[-1]))
    result[:count, :count] = dense
    for g, (span, code, width) in enumerate(zip(spans, codes, widths, strict=True)):
        result[span, :count] = _group_sums(code, width, left.grouped[g], right.dense)
        result[:count, span] = (
            result[span, :count]
            if left is right
            else _group_sums(code, width, right.grouped[g], left.dense)
        ).T
        for h, other in enumerate(widths):
            if left is right and h < g:
                result[span, spans[h]] = result[spans[h], span].T
                continue
            values = left.grouped[g] * right.grouped[h]
            if g == h:
                np.fill_diagonal(result[span, span], np.bincount(code, values, width + 1)[:-1])
            else:
                cells = np.bincount(
                    code * (other + 1) + codes[h], values, (width + 1) * (other + 1)
                )
                result[span, spans[h]] = cells.reshape(width + 1, other + 1)[:-1, :-1]
    return result


def _group_sums(codes: Ints, width: int, values: Floats, dense: Floats) -> Floats:
    if not values.any():
        return np.zeros((width, len(dense)))
    plain = (values == 1).all()
    sums = [np.bincount(codes, row if plain else row * values, width + 1) for row in dense]
    return np.array(sums, dtype=float).T[:-1]
