"""From a summary of the rows to coefficients, and from those to predictions.

`estimator.py` says what an estimator offers. All other code asks a `LinearModel` for its figures.
"""

from linmod.estimators.estimator import Estimate, Estimator, TooFewRows, TrainingSet
from linmod.estimators.least_squares import LeastSquares, least_squares
from linmod.estimators.model import LinearModel
from linmod.estimators.summaries import Summaries, summarized

__all__ = [
    "Estimate",
    "Estimator",
    "LeastSquares",
    "LinearModel",
    "Summaries",
    "TooFewRows",
    "TrainingSet",
    "least_squares",
    "summarized",
]
