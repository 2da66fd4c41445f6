"""Identities on random designs."""

import functools
import itertools

import numpy as np
import polars as pl
import pytest
from conftest import streaming
from helpers import Exact, assert_matches, figures
from hypothesis import given
from hypothesis import strategies as st

import linmod
from linmod.backends import Threads
from linmod.io import dataset
from linmod.linalg import Block, Summary, solve, summarize

seeds = st.integers(0, 2**32)
FORMULAS = [
    "y ~ a + b + c + f + g",
    "y ~ (a + f + g)^2 + b",
    "y ~ 0 + f + g + a + b",
    "y ~ a + b + I(a - b) + c + f + h",
    "y ~ f + h + a:f + b:g + c",
    "y ~ poly(a, 2) + I(a^2) + b * c + offset(c)",
]


def table(seed, rows=70):
    random = np.random.default_rng(seed)
    a, b, c, noise = random.normal(size=(4, rows))
    f, g = random.integers(4, size=rows), random.integers(2, size=rows)
    y = np.array([a, b, c, f == 1, g, a * g]).T @ random.normal(0, 0.5, 6) + noise
    labels = {"f": [f"f{k}" for k in f], "g": [f"g{k}" for k in g], "h": [f"h{k % 2}" for k in f]}
    return pl.DataFrame(
        {"y": y, "a": a, "b": b + a, "c": c, **labels, "w": random.uniform(1, 3, rows)}
    )


@pytest.mark.slow
@given(seeds, st.integers(1, 5), st.booleans(), st.booleans(), st.booleans())
def test_exact_arithmetic(seed, count, intercept, weighted, streamed):
    random = np.random.default_rng(seed)
    rows = count + int(random.integers(3, 50))
    common = random.normal(size=rows) * 10 ** random.uniform(0, 4)
    units, offsets = 10 ** random.uniform(-9, 9, count), 10 ** random.uniform(0, 7, count)
    columns = [
        (random.normal(size=rows) + common + o) * u for o, u in zip(offsets, units, strict=True)
    ]
    y = random.normal(size=rows) * 10 ** random.uniform(-4, 0) + columns[0] / units[0]
    weights = 10 ** random.uniform(-3, 3, rows) if weighted else np.ones(rows)
    data = {"y": y, "w": weights, **{f"x{i}": column for i, column in enumerate(columns)}}
    with streaming(7 if streamed else 100):
        model = linmod.fit(f"y ~ {int(intercept)} + .", data, weights="w")
    Exact([np.ones(rows)] * intercept + columns, y, weights).check(model, 1e-9)


@pytest.mark.slow
@given(seeds, st.sampled_from(FORMULAS), st.integers(5, 40), st.integers(1, 4))
def test_batch_size_row_order_and_threads_change_nothing(seed, formula, rows, threads):
    data = table(seed)
    whole = linmod.select(formula, data, weights="w", folds=4)
    with streaming(rows), pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "Threads", functools.partial(Threads, threads))
        streamed = linmod.select(formula, data, weights="w", folds=4)
        shuffled = linmod.fit(formula, data.sample(fraction=1, shuffle=True, seed=1), weights="w")
        patch.setattr(dataset, "Threads", functools.partial(Threads, 1))
        assert linmod.select(formula, data, weights="w", folds=4).to_dict() == streamed.to_dict()
    assert_matches(figures(shuffled), figures(whole.full_model), 1e-8)
    assert_matches(figures(streamed.model), figures(whole.model), 1e-8)
    assert streamed.validation.mse == pytest.approx(whole.validation.mse, rel=1e-9)
    assert streamed.validation.stability == whole.validation.stability


@pytest.mark.slow
@given(seeds, st.floats(-100, 100), st.floats(-100, 100), st.integers(0, 2**40))
def test_units_and_offsets_change_nothing(seed, x_power, y_power, offset):
    data = table(seed).with_columns((pl.col("c") * 1024).round())
    moved = data.with_columns(
        pl.col("a") * 10**x_power, pl.col("y") * 10**y_power, pl.col("c") + offset
    )
    one, other = (linmod.select(FORMULAS[0], frame, folds=3) for frame in (data, moved))
    t_values = [chosen.full_model.coefficients["t_value"][1:].to_list() for chosen in (one, other)]
    assert t_values[1] == pytest.approx(t_values[0], rel=1e-9)
    assert other.model.terms == one.model.terms
    assert other.validation.rmse == pytest.approx(one.validation.rmse * 10**y_power, rel=1e-9)


@pytest.mark.slow
@given(
    seeds,
    st.sampled_from(FORMULAS),
    st.sampled_from(["backward", "forward", "stepwise"]),
    st.sampled_from(["p", "aic", "bic", "adjr2"]),
)
def test_each_model_of_a_search_equals_a_fresh_fit(seed, formula, method, by):
    data = table(seed)
    chosen = linmod.select(formula, data, method=method, by=by, folds=None, verbose=True)
    assert_matches(figures(chosen.model), figures(linmod.fit(chosen.model.formula, data)))
    models = [*chosen.to_dict().get("history", []), chosen.model.to_dict()]
    fresh = [linmod.fit(model["formula"], data) for model in models]
    for step, (before, after) in zip(chosen.steps, itertools.pairwise(fresh), strict=True):
        assert step.aic == pytest.approx(after.aic, rel=1e-10)
        assert step.df == abs(after.df_residual - before.df_residual)


@pytest.mark.slow
@given(seeds, st.sampled_from(FORMULAS))
def test_drop1_equals_refits(seed, formula):
    data = table(seed)
    model = linmod.fit(formula.replace("0 + ", ""), data)
    for row in model.drop1().terms:
        smaller = linmod.fit(f"{model.formula} - {row.term}", data)
        assert row.df == smaller.df_residual - model.df_residual
        assert row.aic == pytest.approx(smaller.aic, rel=1e-10)


@given(seeds, st.permutations(range(5)), st.booleans())
def test_summaries_merge_in_any_order(seed, order, precise):
    data = table(seed)
    columns = ((data["a"].to_numpy() + 1e6,), (data["b"].to_numpy(),))
    block, y, w = Block(70, 3, np.array([1, 2]), columns, ()), *data["y", "w"].to_numpy().T
    pieces = np.split(np.arange(70), [1, 3, 30, 31])
    parts = [summarize(block, y, w, pieces[index], precise=precise) for index in order]
    merged = functools.reduce(Summary.merge, parts[:2]).merge(
        functools.reduce(Summary.merge, parts[2:])
    )
    solution = solve(merged, True, np.full(4, 2.0**-52))
    exact = Exact([np.ones(70), *(column for (column,) in columns)], y, w)
    assert solution.estimates == pytest.approx(exact.estimates, rel=1e-14 if precise else 1e-10)
    assert solution.rss == pytest.approx(float(exact.rss), rel=1e-14 if precise else 1e-12)


@pytest.mark.slow
@given(seeds)
def test_a_weight_of_zero_is_a_dropped_row(seed):
    data = table(seed).with_columns(w=pl.when(pl.col("f") != "f0").then("w").otherwise(0))
    kept = linmod.fit(FORMULAS[0], data.filter(pl.col("w") > 0), weights="w")
    assert_matches(figures(linmod.fit(FORMULAS[0], data, weights="w")), figures(kept), 1e-12)
