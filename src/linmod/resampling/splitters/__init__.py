"""Ways to cut rows into folds. `splitter.py` says what one offers, and here one is chosen."""

from dataclasses import dataclass

from linmod import limits
from linmod.design import Sample
from linmod.errors import LinmodError, TooFewRows, check_count, option, quoted
from linmod.resampling.groups import Groups, row_columns, share_of_copies
from linmod.resampling.splitters.at_random import AtRandom, LeaveOneOut
from linmod.resampling.splitters.by_column import ByColumn
from linmod.resampling.splitters.by_group import ByGroup
from linmod.resampling.splitters.forward_in_time import ForwardInTime
from linmod.resampling.splitters.splitter import Splitter

__all__ = ["Folds", "Splitter"]

LOO = "loo"


@dataclass(frozen=True)
class Folds:
    """The folds that the user asked for."""

    scheme: int | str  # a count, "loo" or a column
    seed: int

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0)
        if not (self.scheme and isinstance(self.scheme, str)):
            check_count("folds", self.scheme, 2)

    @property
    def column(self) -> str | None:
        return self.scheme if isinstance(self.scheme, str) and self.scheme != LOO else None

    def splitter(self, sample: Sample) -> Splitter:
        table, roles, terms = sample.table, sample.roles, sample.design.terms
        unit = roles.unit_column
        if roles.time and isinstance(self.scheme, str):
            raise LinmodError(
                f"With time=, the folds are runs of time, so {option('folds', self.scheme)} cannot "
                "be had too. Give a count, such as folds=10."
            )
        if self.column:
            return ByColumn.of(self.column, sample, unit)
        n = table.height
        count = n if self.scheme == LOO else int(self.scheme)
        if n < max(count, 2):
            raise TooFewRows(f"{n:,} rows are too few for {count:,} folds. Ask for fewer folds.")
        if roles.time:
            return ForwardInTime.of(table, roles.time, count)
        if unit:
            groups = Groups((unit,), self.seed)
            if len(keys := groups.distinct(table)) < 2:
                raise TooFewRows(f"Folds need two units or more, and {quoted(unit)} has one value.")
            return ByGroup.of(groups, keys, count, f"the rows of each {unit}")
        # Leaving out each of thousands of distinct rows would pass the limit on folds.
        if count <= limits.FOLDS and share_of_copies(table, terms):
            groups = Groups(row_columns(terms), self.seed)
            return ByGroup.of(groups, groups.distinct(table), count, "the copies of each row")
        return (LeaveOneOut if self.scheme == LOO else AtRandom)(count, self.seed)
