"""A model of every kind, on one table; and R's answers for some of them."""

import functools
import json

import numpy as np
import polars as pl
from helpers import ROOT, TRAIN

import linmod

ROWS = pl.read_csv(TRAIN, null_values="NA").with_columns(
    at=pl.int_range(pl.len()), near_x=pl.col("x") + pl.col("v"), steep=(pl.col("y") / 8).exp()
)
NEW = ROWS[:25].with_columns(pl.col("x") + 1)
IN_R = json.loads((ROOT / "tests" / "reference" / "in_use.json").read_text())

_CALLS = {
    "plain": ("fit", "y ~ x * g + poly(z, 2) + f", {}),
    "robust": ("fit", "y ~ x * g + poly(z, 2) + f", {"se": "HC3"}),
    "weighted": ("fit", "y ~ x + f", {"weights": "w"}),
    "sampled": ("fit", "y ~ x + f", {"sampling_weights": "w", "subset": "u > 1"}),
    "origin": ("fit", "y ~ 0 + x + z", {}),
    "aliased": ("fit", "y ~ x + I(2 * x) + gap + f", {}),
    "gaps": ("fit", "y ~ ns(x, 3) + gap + site", {"missing": "indicate", "lump": 10}),
    "log": ("fit", "log(y) ~ x + f + offset(I(u/100))", {}),
    "root": ("fit", "sqrt(y) ~ x + f", {}),
    "lags": ("fit", "y ~ x + lag(x)", {"time": "at"}),
    "one_effect": ("fit", "y ~ x + z | f", {}),
    "absorbed": ("fit", "y ~ x + z | f + g", {}),
    "searched": ("select", "y ~ x + z + v + f", {"folds": 3}),
    "lasso": ("select", "y ~ x + z + v + f", {"method": "lasso", "folds": 3}),
    "auto": ("auto", "steep ~ x + z + f + gap", {"folds": None}),
    "binomial": ("fit", "flag ~ x + g", {"family": "binomial"}),
    "poisson": ("fit", "u ~ x + f + offset(log(w))", {"family": "poisson"}),
    "poisson_absorbed": ("fit", "u ~ x | f", {"family": "poisson", "weights": "w"}),
    "gamma": ("fit", "y ~ x + f", {"family": "gamma"}),
    "huber": ("fit", "y ~ x + f", {"loss": "huber"}),
    "instruments": ("fit", "y ~ z | f | x ~ near_x", {}),
}
KINDS = list(_CALLS)


def made(kind, rows):
    verb, formula, options = _CALLS[kind]
    return getattr(linmod, verb)(formula, rows, **options)


@functools.cache
def model_of(kind):
    result = made(kind, ROWS)
    return result if isinstance(result, linmod.Model) else result.model


def in_own_units(model, rows):
    table = model.predict_table(rows)
    return table["fit_original" if "fit_original" in table else "fit"].to_numpy().astype(np.float64)
