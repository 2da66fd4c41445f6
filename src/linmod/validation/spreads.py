"""How the size of out-of-fold errors follows the prediction."""

import numpy as np

from linmod import distributions
from linmod.arrays import Floats
from linmod.estimators.parts import ErrorSizes
from linmod.frozen import replace

_PLACES = np.array([0, 0.01, 0.03, *np.arange(1, 10) / 10, 0.97, 0.99, 1])
_FEWEST_ROWS = 30  # for the size of errors to follow the prediction
_WILD = 6.0  # times the size expected; a larger error says no more of its neighbours
_STEPS = 12


def sizes_by_prediction(errors: Floats, predictions: Floats) -> ErrorSizes:
    """Find the quantiles of the errors' sizes, and how their spread follows the prediction.

    `errors` are in the units of the predictions, times the roots of any precision weights.
    """
    knots, first = np.unique(np.quantile(predictions, _PLACES), return_index=True)
    below, above = _spreads(errors, predictions, _PLACES[first])
    own = np.where(errors < 0, *(np.interp(predictions, knots, one) for one in (below, above)))
    return replace(ErrorSizes.of(errors / own), predictions=knots, below=below, above=above)


def _spreads(errors: Floats, predictions: Floats, places: Floats) -> Floats:
    """At some ranks of the predictions, by a gamma regression of the errors' sizes.

    Its terms are the error's sign and a cubic in the prediction's normal score. Each is shrunk by
    its own t, so that errors of one size get intervals of one width.
    """
    count, sizes = len(errors), np.abs(errors)
    if count < _FEWEST_ROWS or not sizes.any():
        return np.ones((2, len(places)))
    sizes, ordered = sizes / sizes.mean(), np.sort(predictions)
    ranks = (ordered.searchsorted(predictions) + ordered.searchsorted(predictions, "right")) / 2

    def columns(shares: Floats, signs: Floats) -> Floats:
        edge = max(0.002, 3 / count)
        scores = distributions.normal_quantile(np.clip(shares, edge, 1 - edge))
        return np.column_stack([scores**0, scores, signs, scores**2, scores**3])

    # The ridge leaves nothing to a term that ties have made constant.
    plain = columns(ranks / count, np.sign(errors))
    unmixing = np.linalg.inv(np.linalg.cholesky(plain.T @ plain / count + 1e-3 * np.eye(5)).T)
    basis, slopes = plain @ unmixing, np.zeros(5)
    for _ in range(_STEPS):
        ratios = np.minimum(sizes / np.exp(basis @ slopes), _WILD) - 1
        slopes += ratios @ basis / count
    slopes *= np.maximum(1 - ratios.var() / count / (slopes**2 + 1e-300), 0)
    sides = [columns(places, np.full(len(places), sign)) @ unmixing @ slopes for sign in (-1, 1)]
    return np.asarray(np.exp(sides))
