"""What a selector is, and the record that it leaves of how it chose its model."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, ClassVar, NamedTuple

from linmod.design.design import Design
from linmod.design.sample import Provenance, Sample
from linmod.errors import LinmodError
from linmod.estimators.estimator import Estimator, FromSummary, Procedure
from linmod.estimators.model import LinearModel
from linmod.estimators.problem import Problem
from linmod.evaluation.fit import Fit
from linmod.forecasting.backtest import Backtest
from linmod.forecasting.origin import History, Origin
from linmod.frozen import frozen
from linmod.inference.covariance.sandwich import Covariance
from linmod.resampling.splitters import Folds
from linmod.result import Result, plain
from linmod.validation.loop import Choice, Validation


@frozen
class Step:
    """A move, with the figures of the model that it leads to."""

    action: str  # add or remove
    term: str
    df: int
    f_value: float
    p_value: float
    rss: float
    adj_r_squared: float
    aic: float
    bic: float
    deviance: float  # for least squares, the rss


class Steps(Result, tuple[Step, ...]):
    """The moves of a search, in order."""

    _view = "selection_view:steps"

    def to_dict(self) -> dict[str, Any]:
        return {"steps": plain(self)}


@frozen
class Stop(Result):
    """Why a search ended."""

    _view = "selection_view:stop"

    term: str | None  # the candidate that was turned down, if there was one
    action: str | None
    p_value: float
    criterion: float
    reason: str


def halt(reason: str) -> Stop:
    return Stop(None, None, math.nan, math.nan, reason)


@frozen
class BestOfSize:
    size: int  # in terms
    terms: tuple[str, ...]
    rank: int
    rss: float
    adj_r_squared: float
    aic: float
    bic: float
    cp: float


@frozen
class PathPoint:
    penalty: float
    n_terms: int  # with a coefficient that is not zero
    n_coefficients: int
    mse: float  # over the folds
    rmse: float
    std_error: float  # of the mse
    chosen: bool
    entered: tuple[str, ...]  # the terms that the penalty before it left out
    left: tuple[str, ...]


class Path(Result, tuple[PathPoint, ...]):
    """The penalties that were tried, from the greatest down."""

    _view = "penalty_view:path"

    def to_dict(self) -> dict[str, Any]:
        return {"path": plain(self)}


@frozen
class RecipeError:
    recipe: str  # the most that the model has: mean, linear, curves or interactions
    scale: str  # identity, log or logit
    n_coefficients: int  # with the constant
    mse: float
    rmse: float
    log_loss: float  # in place of those two, for a response of yes or no
    std_error: float  # of the mse or the log loss
    expected: float  # the RMSE or log loss, allowing for its distance from the reference too
    within_noise: bool  # whether `expected` is near the best
    chosen: bool

    @property
    def loss(self) -> float:
        return self.log_loss if self.scale == "logit" else self.rmse


class Leaderboard(Result, tuple[RecipeError, ...]):
    """The validated error of each size on each scale, the least first."""

    _view = "auto_view:leaderboard"

    def to_dict(self) -> dict[str, Any]:
        return {"leaderboard": plain(self)}


@frozen
class Leak:
    name: str
    share: float  # of the column's variation that the response explains


@frozen(kw_only=True)
class Trace:
    """Each selector has a subclass, and fills in what applies to it."""

    view: ClassVar[str]  # its module in `render`
    plots: ClassVar[str] = ""  # and the function there that draws it

    fit: Fit
    notes: tuple[str, ...]
    stopped: Stop
    full: Fit | None = None  # with every term
    keep: tuple[str, ...] = ()
    steps: Steps = field(default_factory=Steps)
    path: Path = field(default_factory=Path)
    leaderboard: Leaderboard = field(default_factory=Leaderboard)
    best_by_size: tuple[BestOfSize, ...] = ()
    leaks: tuple[Leak, ...] = ()

    @property
    def chosen_terms(self) -> list[str]:
        return list(self.fit.design.terms.labels)

    def full_model(self) -> Fit:
        raise LinmodError("This makes no model with every term. linmod.fit fits one.")


class Context(NamedTuple):
    """What a selector may need to know beside its problem."""

    sample: Sample
    provenance: Provenance
    covariance: Covariance | None
    validated: bool  # whether the problem's folds are to judge it, and are not only its own


class Selected(NamedTuple):
    models: Sequence[LinearModel]  # the chosen one, and then any that stand beside it
    repeated: Estimator | FromSummary | None  # what each fold runs, unless it has judged itself
    problem: Problem  # whose folds those are
    candidates: Design  # with all the terms that it could have chosen
    choice: Choice | None = None
    # From those models, once they are measured and validated, and the notes on that.
    trace: Callable[[Sequence[Fit], Sequence[str]], Trace] | None = None
    validation: Validation | None = None
    backtest: Backtest | None = None
    origin: Origin | None = None  # where it is not the history's, as when errors are carried on


class Route(NamedTuple):
    """The selector that suits some rows, and the folds that are to judge it."""

    selector: Selector
    folds: Folds | None
    notes: Sequence[str] = ()


class Selector(Procedure, ABC):
    """It chooses among the models of estimators. Each fold repeats the whole choice."""

    subject: str  # such as "The search"

    def route(self, sample: Sample, history: History | None, folds: Folds | None) -> Route:
        """Pick the selector for these rows: itself, unless it hands such rows to another."""
        return Route(self, folds)

    @abstractmethod
    def select(self, problem: Problem, context: Context) -> Selected: ...
