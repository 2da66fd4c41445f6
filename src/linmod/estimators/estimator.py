"""What an estimator is: a problem goes in, and a model comes out."""

from abc import ABC, abstractmethod

from linmod import combinations
from linmod.arrays import Floats, Mask
from linmod.design.design import Design
from linmod.design.sample import Sample
from linmod.estimators.model import LinearModel
from linmod.estimators.problem import Problem
from linmod.frozen import frozen
from linmod.resampling.splitters import Folds, Splitter


class Procedure:
    """What the pipeline asks of any way to make a model. The defaults promise nothing."""

    kind = combinations.REWEIGHTED  # says what it combines with
    takes_labels = False  # whether its response may be one of two labels
    stacks = False  # whether `fit_each` may solve many groups at once
    wide = False  # whether it takes more columns than there are rows
    decides_rank = True  # whether it finds aliased columns, which takes every digit
    own_folds: tuple[int, ...] = ()  # counts to try in turn, where it needs folds and got none

    def design_for(self, design: Design) -> Design:
        """The columns that it is fitted on."""
        return design

    def rows_for(self, sample: Sample) -> Sample:
        """Drop any rows that can tell it nothing."""
        return sample

    def splitter(self, folds: Folds, sample: Sample) -> Splitter:
        """Cut the rows into the folds that were asked for, or refuse those."""
        return folds.splitter(sample)


class Estimator(Procedure, ABC):
    has_leave_one_out = False  # whether that follows from leverages, with no refit

    @abstractmethod
    def fit(self, problem: Problem) -> LinearModel:
        """Called for all the rows, and again without each fold."""


@frozen
class Estimate:
    coefficients: Floats  # for every column of the design, about the origin
    origin: Floats  # of the columns and the response
    rank: int
    precise: bool  # whether its errors cancel, so that float64 is too short to sum them
    terms: Mask | None = None  # that it kept, if it chooses among them


class FromSummary(ABC):
    """The fast path of a linear model that needs only a summary: so does its error on a fold."""

    @abstractmethod
    def estimate(self, train: Problem) -> Estimate:
        """The coefficients alone."""
