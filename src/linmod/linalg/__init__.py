"""Least squares on arrays. Nothing here sees a table or a name.

Columns are numbered the same way throughout: 0 is the constant, 1 to p are the design's columns,
and the last is the response. A model without an intercept never uses column 0.
"""

from linmod.linalg.block import Block, Grouped
from linmod.linalg.doubled import Doubled
from linmod.linalg.factor import Imprecise
from linmod.linalg.solution import PenalizedSolution, Solution
from linmod.linalg.solving import solve
from linmod.linalg.subset import Root, Subset, root_of
from linmod.linalg.summary import Summary
from linmod.linalg.summary_forms import Condensed, LevelSummary, summarize

__all__ = [
    "Block",
    "Condensed",
    "Doubled",
    "Grouped",
    "Imprecise",
    "LevelSummary",
    "PenalizedSolution",
    "Root",
    "Solution",
    "Subset",
    "Summary",
    "root_of",
    "solve",
    "summarize",
]
