"""Cross-products of many rows, of which a few columns nearly repeat others, at float64's speed.

Float64 loses digits only in such a column's small remainder. So the remainder is worked out row by
row in double-double, and stands in for the column while float64 sums the products. Their rounding
is then small beside every combination of the columns, and stays so in any merge or subset. The
column's own products follow from the remainder's, again in double-double.
"""

import numpy as np

from linmod.arrays import Floats
from linmod.frozen import replace
from linmod.linalg.accumulate import cross_products
from linmod.linalg.block import Block
from linmod.linalg.doubled import Doubled
from linmod.linalg.factor import PRODUCT_ERROR, TOLERANCE
from linmod.linalg.summary import CrossProducts, Summary
from linmod.linalg.summary_forms import WIDE, summarize

_MANY_ROWS = 50_000  # with fewer, a second pass in higher precision costs little
_FIRST_ROWS = 1024  # that show the relations. Where they mislead, only time is lost.
_NEAR = 1e-4  # the share of its squares that earlier columns leave of a related one
_NEGLIGIBLE = 1e-18  # such a share, whose rounding is below even double-double's


def summarize_related(
    block: Block, response: Floats, weights: Floats | None, parts: float
) -> Summary:
    """As `summarize`, but precise where a few columns need it and that is cheap to give."""
    n = block.size * parts
    if n >= _MANY_ROWS and block.width < WIDE and not block.grouped:
        head = np.arange(min(block.size, _FIRST_ROWS))
        relations = _relations(cross_products(block, response, None, head, precise=False))
        if relations and block.size < 4 * _FIRST_ROWS:
            return summarize(block, response, weights, precise=True, parts=parts)
        # A term costs a row about as much as two columns do in the precise pass.
        if 0 < sum(map(np.count_nonzero, relations.values())) <= max(block.width / 2, 4):
            return _by_remainders(block, response, weights, relations, n)
    return summarize(block, response, weights, parts=parts)


def _correlations(summary: CrossProducts, columns: np.ndarray) -> tuple[Floats, Floats]:
    """With a ridge that lets Cholesky's method through; and the columns' lengths."""
    lengths = np.sqrt(summary.magnitude[columns])
    scaled = summary.matrix[np.ix_(columns, columns)] / lengths / lengths[:, None]
    return scaled + 1e-13 * np.eye(len(columns)), lengths


def _relations(head: CrossProducts) -> dict[int, Floats]:
    """For each related column, the weights that give its remainder. Its own is 1."""
    columns = np.flatnonzero(head.magnitude[:-1] > 0)
    scaled, lengths = _correlations(head, columns)
    try:
        left = np.linalg.cholesky(scaled).diagonal() ** 2
    except np.linalg.LinAlgError:
        return {}
    found: dict[int, Floats] = {}
    for at in np.flatnonzero(left < _NEAR):
        others = np.flatnonzero(left[:at] >= _NEAR)
        slopes = np.linalg.solve(scaled[np.ix_(others, others)], scaled[others, at])
        others = others[slopes**2 > left[at]]
        slopes = np.linalg.solve(scaled[np.ix_(others, others)], scaled[others, at])
        weights = np.zeros(len(head.origin) - 1)
        # Rounded, so that a plain sum or difference of columns takes no multiplying.
        weights[columns[others]] = [
            float(f"{w:.10e}") for w in -slopes * lengths[at] / lengths[others]
        ]
        weights[columns[at]] = 1.0
        found[int(columns[at])] = weights
    return found


def _by_remainders(
    block: Block, response: Floats, weights: Floats | None, relations: dict[int, Floats], n: float
) -> CrossProducts:
    width, related = block.width, list(relations)
    start = block.matrix(slice(0, 1))[0]  # remainders are measured from the first row's
    start[0] = 0.0
    remainders = [(block.combine_doubled(Doubled(one), start).hi,) for one in relations.values()]
    found = cross_products(block.widened(remainders), response, weights, None, precise=False)
    own, added = np.append(np.arange(width), len(found.origin) - 1), width + np.arange(len(related))

    matters = found.magnitude > 0
    matters[related] = False
    matters[added] &= found.magnitude[added] > _NEGLIGIBLE * found.magnitude[related]
    if not (matters[-1] and _has_digits(_correlations(found, np.flatnonzero(matters))[0], n)):
        return found.take(own)

    sums, shifts = np.zeros((len(related), len(found.origin))), []
    for row, (column, relation), remainder in zip(sums, relations.items(), added, strict=True):
        row[:width] = -relation
        row[column], row[remainder] = 0.0, 1.0
        origin = (Doubled(found.origin) * row).sum() + (Doubled(start) * relation).sum()
        row[0] = origin.hi
        shifts.append(origin.lo)
    # The sums cancel only if it is symmetric, and zero for the constant, to the last bit.
    symmetric = np.pad((found.matrix + found.matrix.T)[1:, 1:] / 2, (1, 0))
    weight, mean, matrix = map(Doubled, (found.weight, found.mean, symmetric))
    whole = replace(found, weight=weight, mean=mean, matrix=matrix).with_sums(sums)
    own[related] = len(found.origin) + np.arange(len(related))
    mean = whole.mean + np.append(np.zeros(len(found.origin)), shifts)
    return replace(whole, mean=mean).take(own)


def _has_digits(correlations: Floats, n: float) -> bool:
    """Whether float64's rounding moves no coefficient by more than a sliver of its error."""
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(correlations))
    except np.linalg.LinAlgError:
        return False
    columns, response = np.linalg.norm(inverse[:-1], 2), np.linalg.norm(inverse[-1])
    worst = max(columns * response * np.sqrt(n), columns**2, response**2)
    return bool(worst * PRODUCT_ERROR <= TOLERANCE)
