"""All that a call asks for, in one record. What does not combine is refused here."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any, get_args

import numpy as np

from linmod import defaults
from linmod.combinations import FamilyName, Feature, ModelKind
from linmod.design.planning import Roles
from linmod.errors import LinmodError, check_choice, check_count, option, quoted, without_password
from linmod.estimators.elastic_net import ElasticNet, checked_l1_ratio, checked_penalty
from linmod.estimators.estimator import Estimator, FromSummary
from linmod.estimators.least_squares import LeastSquares
from linmod.evaluation.verdicts import Standards
from linmod.formula.grammar import Formula
from linmod.formula.terms import split_effects
from linmod.frozen import frozen
from linmod.inference.covariance import covariance_of
from linmod.inference.covariance.sandwich import Covariance
from linmod.io import ReadArguments
from linmod.resampling.splitters import Folds
from linmod.selection.trace import Selector
from linmod.transforms.parsing import parse_formula

L1_RATIOS = {"lasso": 1.0, "ridge": 0.0, "elastic_net": defaults.L1_RATIO}

_PENALISED = f"{option('method', 'lasso')}, ridge or elastic_net"
_UNSET = {"enter": defaults.ENTER, "remove": defaults.REMOVE}


@frozen(kw_only=True)
class Request:
    """The verbs only build it. Each field is a parameter of theirs, by the same name."""

    verb: str
    call: str  # as text
    formula: str
    # The roles of columns, and gaps
    weights: str | None = None
    sampling_weights: str | None = None
    label: str | None = None
    cluster: str | Sequence[str] | None = None
    unit: str | None = None
    time: str | None = None
    group: str | None = None  # `by` of fit_each
    missing: str | None = None
    lump: int | None = None
    # The method
    selector: Selector | None = None  # where the verb makes its own
    family: str | None = None
    loss: str | None = None
    penalty: float | None = None
    l1_ratio: float | None = None
    method: str = defaults.METHOD
    by: str | None = None
    enter: float = defaults.ENTER
    remove: float = defaults.REMOVE
    penalties: Iterable[float] | None = None
    keep: str | Iterable[str] = ()
    all_sizes: bool | None = None
    after_search: bool | None = None
    # The errors
    se: str = defaults.SE
    lags: int | None = None
    confirm: bool = False
    # The validation, and the printout
    holdout: float | None = None
    folds: int | str | None = None
    seed: int = defaults.SEED
    alpha: float = defaults.ALPHA
    max_relative_rmse: float = defaults.MAX_RELATIVE_RMSE
    verbose: bool = False
    details: bool = False

    @classmethod
    def of(cls, verb: Callable[..., Any], arguments: Mapping[str, Any], **more: Any) -> Request:
        """Build the request from a verb's `locals()`."""
        given = {one.name: arguments[one.name] for one in fields(cls) if one.name in arguments}
        return cls(verb=verb.__name__, call=call_text(verb, arguments), **given | more)

    def __post_init__(self) -> None:
        kind = self.procedure.kind
        robust = self.cluster is not None or self.se != defaults.SE
        if robust and not self.confirm:  # whose refit has them
            unit = option("unit", self.cluster) if isinstance(self.cluster, str) else "unit="
            kind.require("robust errors", "A robust or clustered standard error", unit=unit)
        if self.sampling_weights is not None:
            self._check_sampling(kind)
        _ = self.covariance, self.standards, self.roles
        check_count("seed", self.seed, 0)
        if effects := split_effects(self.parsed.predictors)[1]:
            terms = " + ".join(f"factor({node.text})" for node in effects)
            kind.require("absorbed effects", "Absorbing the effects after |", terms=terms)

    def _check_sampling(self, kind: ModelKind) -> None:
        if self.weights is not None:
            raise LinmodError("Give weights= or sampling_weights=, not both.")
        if kind.can("tests") and not kind.can("robust errors"):
            raise LinmodError(
                f"{kind.name} has no robust errors, which sampling_weights= needs. Leave out one "
                "of them."
            )
        by_criterion = self.method == "best" or self.by not in (None, "p")
        if self.verb == "select" and self.method not in L1_RATIOS and by_criterion:
            lasso = ', or use method="lasso"' * (self.family is None)
            raise LinmodError(
                "With sampling weights there is no likelihood for a criterion to go by. Search by "
                f"p{lasso}."
            )

    @cached_property
    def parsed(self) -> Formula:
        return parse_formula(self.formula)

    @cached_property
    def procedure(self) -> Estimator | Selector:
        if self.selector:
            self.unpenalised.kind.require("penalties", self.verb)
            return self.selector
        return self._selector() if self.verb == "select" else self._estimator()

    def _estimator(self) -> Estimator:
        ratio = checked_l1_ratio(1.0 if self.l1_ratio is None else self.l1_ratio)
        if self.penalty is None and ratio != 1:
            raise LinmodError(
                "l1_ratio= divides a penalty between lasso and ridge. Give one too, as in "
                "penalty=0.1."
            )
        strength = 0.0 if self.penalty is None else checked_penalty(self.penalty)
        if not strength:
            return self.unpenalised
        self.unpenalised.kind.require("penalties", "A penalty")
        return ElasticNet(strength, ratio)

    @cached_property
    def unpenalised(self) -> Estimator:
        """What fits a given set of terms. Each is imported by the job that needs it."""
        asked: list[Estimator] = []
        if self.family is not None:
            from linmod.estimators.families import FAMILIES
            from linmod.estimators.glm import Glm

            check_choice("family", self.family, get_args(FamilyName))
            asked.append(Glm(FAMILIES[self.family]()))
        if self.loss is not None:
            from linmod.estimators.huber import Huber

            check_choice("loss", self.loss, ["huber"])
            asked.append(Huber())
        if self.parsed.first_stage:
            from linmod.estimators.instruments import TwoStageLeastSquares

            asked.append(TwoStageLeastSquares())
        if len(asked) > 1:
            first, second = (one.kind.name for one in asked[:2])
            raise LinmodError(f"{first} does not work with {second}. Leave one of them out.")
        return asked[0] if asked else LeastSquares()

    def _selector(self) -> Selector:
        from linmod.selection.scope import Settings
        from linmod.selection.selecting import Searching

        method, keep = self.method, self.keep or ()
        names = ("enter", "remove", "penalties", "l1_ratio", "after_search", "all_sizes")
        refuse_unused(method, self.by, **{name: getattr(self, name) for name in names})
        kept = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
        estimator = self.unpenalised
        feature: Feature = "best subsets" if method == "best" else "stepwise searches"
        estimator.kind.require(
            "penalties" if method in L1_RATIOS else feature, option("method", method)
        )
        if method in L1_RATIOS:
            from linmod.selection.penalized import Tuning

            grid = checked_penalties(self.penalties)
            return Tuning(method, l1_ratio_of(method, self.l1_ratio), grid, kept, self.by == "1se")
        by = self.by or ("bic" if method == "best" else "p")
        settings = Settings(method, by, self.enter, self.remove)
        if not isinstance(estimator, FromSummary):
            from linmod.selection.refitting import Refitting

            return Refitting.of(estimator, settings, kept, self.verbose, self.after_search)
        return Searching(settings, kept, self.verbose, self.after_search, self.all_sizes)

    @property
    def errors(self) -> Any:
        """The kind of standard errors: `se`, or HC1 where sampling weights need robust ones."""
        return "HC1" if self.sampling_weights and self.se == defaults.SE else self.se

    @cached_property
    def covariance(self) -> Covariance | None:
        return covariance_of(self.errors, self.cluster, self.lags, self.time, self.unit)

    @property
    def standards(self) -> Standards:
        return Standards(self.alpha, self.max_relative_rmse)

    @property
    def scheme(self) -> Folds | None:
        none = self.folds is None and self.verb != "cross_validate"
        return None if none else Folds(self.folds, self.seed)  # type: ignore[arg-type]

    @property
    def roles(self) -> Roles:
        return Roles(
            weights=self.weights if self.sampling_weights is None else self.sampling_weights,
            sampling=self.sampling_weights is not None,
            label=self.label,
            cluster=self.cluster,
            folds=scheme.column if (scheme := self.scheme) else None,
            missing=self.missing,
            lump=self.lump,
            unit=self.unit,
            time=self.time,
            by=self.group,
            two_labels=self.procedure.takes_labels,
            decide=self.verb == "auto",
        )


def refuse_unused(method: str, by: str | None, **given: Any) -> None:
    check_choice("method", method, get_args(defaults.SelectionMethod))
    unused: dict[str, str]  # each with where it does apply
    if method in L1_RATIOS:
        given["by"] = None if by == "1se" else by
        unused = dict.fromkeys(("by", "after_search"), "a search by least squares")
        unused |= dict.fromkeys(_UNSET, "a search by p")
    elif by == "1se":
        raise LinmodError(f"{option('by', by)} chooses a penalty, so it needs {_PENALISED}.")
    else:
        unused = dict.fromkeys(("penalties", "l1_ratio"), _PENALISED)
        if method == "best" or by not in (None, "p"):
            unused |= dict.fromkeys(_UNSET, "a search by p")
        elif method == "backward":
            unused["enter"] = "forward and stepwise searches"
        elif method == "forward":
            unused["remove"] = "backward and stepwise searches"
    if method != "best" and given["all_sizes"] is not None:
        raise LinmodError(
            f"all_sizes= is for {option('method', 'best')}, and {method} does not use it. "
            "Leave it out."
        )
    for name, where in unused.items():
        value = given[name]
        unset = value == _UNSET[name] if name in _UNSET else value is None or value is False
        if not unset:
            this = f"{method} by {by}" if by and name in _UNSET else method
            raise LinmodError(f"{name}= is for {where}, and {this} does not use it. Leave it out.")


def l1_ratio_of(method: str, l1_ratio: float | None) -> float:
    if l1_ratio is None:
        return L1_RATIOS[method]
    ratio = checked_l1_ratio(l1_ratio)
    if method != "elastic_net" and ratio != L1_RATIOS[method]:
        raise LinmodError(
            f"{method} has an l1_ratio of {L1_RATIOS[method]:g}. For {ratio:g}, use "
            f"{option('method', 'elastic_net')}."
        )
    return ratio


def checked_penalties(penalties: Any) -> list[float] | None:
    if penalties is None:
        return None
    several = isinstance(penalties, Iterable) and not isinstance(penalties, str)
    if not (several and (values := list(penalties))):
        raise LinmodError(
            f"penalties must be a list of numbers, as in {option('penalties', [1, 0.1, 0.01])}, "
            f"not {quoted(penalties)}."
        )
    return [checked_penalty(value, "Each of the penalties") for value in values]


def call_text(function: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
    """The call that makes a result again."""
    unset = _options_of(function)

    def spelled(name: str, value: Any) -> str:
        """Its own name stands for a table, or for anything else that cannot be typed."""
        several = isinstance(value, list | tuple | set | frozenset | range)
        several |= isinstance(value, np.ndarray) and name not in ("data", "test")
        texts = list(map(_typed, value if several else [value]))
        if not all(texts):
            return name
        texts = sorted(texts) if isinstance(value, set | frozenset) else texts
        return f"[{', '.join(texts)}]" if several else texts[0]

    words = [spelled(name, arguments[name]) for name in ("formula", "data")]
    for name, value in {**arguments, **arguments["reading"]}.items():
        default = unset.get(name, value)
        if value is not default and spelled(name, value) != spelled(name, default):
            words.append(f"{name}={spelled(name, value)}")
    return f"linmod.{function.__name__}({', '.join(words)})"


@functools.cache
def _options_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Those that a call's text may show, with their defaults."""
    own = list(inspect.signature(function).parameters.values())[2:-1]
    found = {one.name: one.default for one in own if one.name != "scheduler"}
    return dict.fromkeys(ReadArguments.__annotations__) | found


def _typed(value: Any) -> str:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = value.item() if isinstance(value, np.generic) else value
    value = without_password(value) if isinstance(value, str) else value
    return repr(value) if isinstance(value, str | int | float | None) else ""
