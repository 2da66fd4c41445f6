"""What a model keeps of the search that chose it, and the record of an F test."""

from dataclasses import dataclass
from typing import NamedTuple


class FTest(NamedTuple):
    statistic: float
    df: int
    df_residual: int
    p_value: float
    over: str = ""  # the units of the bootstrap that gave the p-value, if one did


@dataclass(frozen=True)
class Search:
    """The terms were chosen on the model's own rows, so its p-values flatter it."""

    description: str
    full_test: FTest  # of the model with every term
    p_values: dict[str, float] | None = None  # by term: those that allow for the search
    no_p_values: str = ""  # why there are none
    # Of a new row's error at a weight of 1, allowing for the search. Intervals are no narrower.
    validated_variance: float | None = None
