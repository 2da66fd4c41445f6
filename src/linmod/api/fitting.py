"""Fitting one formula, and cross-validating it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from linmod import defaults
from linmod.api.calls import call_text
from linmod.api.judged import try_on
from linmod.api.model import Model
from linmod.api.opening import Scheduler, opening
from linmod.api.parameters import documented
from linmod.api.training import Prepared, prepare
from linmod.design import Roles
from linmod.errors import LinmodError
from linmod.estimators.elastic_net import ElasticNet, checked_l1_ratio, checked_penalty
from linmod.evaluation.fit import Fit, finish, fit_sample
from linmod.evaluation.verdicts import Standards, validation_with_doubt
from linmod.inference.covariance import Covariance, covariance_of
from linmod.io import Data, ReadArguments
from linmod.resampling import cross_validation
from linmod.resampling.splitters import Folds
from linmod.resampling.validation import Validation
from linmod.selection import penalized
from linmod.selection.options import refuse_errors


@documented
def fit(
    formula: str,
    data: Data,
    *,
    penalty: float | None = None,
    l1_ratio: float = 1.0,
    weights: str | None = None,
    se: defaults.StandardErrors = defaults.SE,
    lags: int | None = None,
    cluster: str | Sequence[str] | None = None,
    unit: str | None = None,
    time: str | None = None,
    missing: defaults.Missing | None = None,
    lump: int | None = None,
    test: Data = None,
    holdout: float | None = None,
    folds: int | str | None = None,
    seed: int = defaults.SEED,
    alpha: float = defaults.ALPHA,
    max_relative_rmse: float = defaults.MAX_RELATIVE_RMSE,
    scheduler: Scheduler = None,
    **reading: Unpack[ReadArguments],
) -> Model:
    """Fit a linear model, as R's lm does.

    With a penalty it is the lasso, ridge or the elastic net. With test, holdout or folds, the
    model is also judged on rows that it did not see.

    Examples
    --------
    >>> model = linmod.fit("Sales ~ Price + ShelveLoc", "examples/carseats.csv", holdout=0.3)
    >>> model.n
    280
    >>> model.coefficients["name"].to_list()
    ['(Intercept)', 'Price', 'ShelveLocGood', 'ShelveLocMedium']
    """
    call = call_text(fit, locals())
    if net := _elastic_net(penalty, l1_ratio):
        refuse_errors(se, cluster)
    covariance = covariance_of(se, cluster, lags, time, unit)
    standards = Standards(alpha, max_relative_rmse)
    scheme = None if folds is None else Folds(folds, seed)
    roles = Roles(weights, cluster, scheme.column if scheme else None, missing, lump, unit, time)
    with opening(data, scheduler, reading) as opener:
        training = prepare(opener, formula, data, roles, call, test, holdout, seed, wide=bool(net))
        fitted = _fitted(training, net, scheme, seed, covariance)
        trial = try_on(fitted, None, training.test) if training.test else None
    return Model(fitted, trial, standards, training.sources)


@documented
def cross_validate(
    formula: str,
    data: Data,
    *,
    folds: int | str = defaults.FOLDS,
    seed: int = defaults.SEED,
    penalty: float | None = None,
    l1_ratio: float = 1.0,
    weights: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    missing: defaults.Missing | None = None,
    lump: int | None = None,
    scheduler: Scheduler = None,
    **reading: Unpack[ReadArguments],
) -> Validation:
    """Give a formula's error on rows that its fit did not see.

    Examples
    --------
    >>> result = linmod.cross_validate("Sales ~ Price", "examples/carseats.csv", folds=5)
    >>> result.against_mean.answer
    'better'
    """
    call = call_text(cross_validate, locals())
    scheme, net = Folds(folds, seed), _elastic_net(penalty, l1_ratio)
    roles = Roles(weights, None, scheme.column, missing, lump, unit, time)
    with opening(data, scheduler, reading) as opener:
        training = prepare(opener, formula, data, roles, call, wide=bool(net))
        found = validation_with_doubt(_fitted(training, net, scheme, seed, None), Standards())
    assert found is not None
    return found


def _fitted(
    training: Prepared,
    net: ElasticNet | None,
    scheme: Folds | None,
    seed: int,
    covariance: Covariance | None,
) -> Fit:
    sample, provenance = training.sample, training.provenance
    if net:
        return penalized.fit_at(sample, net, scheme, seed, provenance)
    if not scheme:
        return fit_sample(sample, provenance, covariance)
    model, validation = cross_validation.cross_validate(sample, scheme)
    return replace(finish([model], sample.table, provenance, covariance)[0], validation=validation)


def _elastic_net(penalty: float | None, l1_ratio: float) -> ElasticNet | None:
    """None for least squares, which a penalty of 0 is."""
    ratio = checked_l1_ratio(l1_ratio)
    if penalty is None and ratio != 1:
        raise LinmodError(
            "l1_ratio= divides a penalty between lasso and ridge. Give one too, as in penalty=0.1."
        )
    strength = 0.0 if penalty is None else checked_penalty(penalty)
    return ElasticNet(strength, ratio) if strength else None
