"""Tables with more columns than rows, and factors of many levels."""

import functools

import numpy as np
import polars as pl
import pytest
from helpers import assert_holds, assert_matches, figures, gaussian, refusal

import linmod
from linmod.arrays import SHORT
from linmod.linalg import Block, Grouped, Summary, summarize, summary_forms
from linmod.linalg.elastic_net import _Screen
from linmod.selection import stepwise


@pytest.fixture
def both_ways(monkeypatch):
    """A result, and the same from a plain matrix of cross-products."""

    def run(call):
        own = call()
        with monkeypatch.context() as patch:
            patch.setattr(summary_forms, "WIDE", 10**9)
            return own, call()

    return run


def block_of(form, rows, random):
    if form == "rows":
        x = random.normal(size=(120, rows)) + 1e3
        return Block(rows, 121, np.arange(1, 121), tuple((one,) for one in x), ())
    factor = Grouped(np.arange(2, 122), random.integers(121, size=rows), None)
    slopes = Grouped(np.arange(122, 126), random.integers(5, size=rows), random.normal(size=rows))
    return Block(rows, 126, np.array([1]), ((random.normal(size=rows) + 1e3,),), (slopes, factor))


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize(("form", "rows"), [("rows", 60), ("rows", 200), ("levels", 500)])
def test_each_form_of_summary_has_the_rows_cross_products(form, rows, precise):
    random = np.random.default_rng(0)
    block, y, w = block_of(form, rows, random), random.normal(size=rows), random.random(rows)
    parts = np.array_split(random.permutation(rows), [5, 30, 50])
    merged = functools.reduce(
        Summary.merge, (summarize(block, y, w, part, precise=precise) for part in parts)
    )
    assert (merged.centred_rows() is not None) == (rows == 60)
    x = np.column_stack([np.ones(rows), *block.written_out(), y])
    means = np.average(x, axis=0, weights=w)
    products = (x - means).T * w @ (x - means)
    some, b = np.array([0, 7, 3, 1, block.width]), random.normal(size=block.width)
    contrast = np.append(-b, 1)
    assert merged.means == pytest.approx(means)
    assert merged.squares == pytest.approx(products.diagonal(), abs=1e-9)
    np.testing.assert_allclose(merged.in_float64().products, products, atol=1e-9)
    taken = merged.take(some).in_float64().products
    np.testing.assert_allclose(taken, products[np.ix_(some, some)], atol=1e-9)
    assert merged.scatter(contrast[None]) == pytest.approx([contrast @ products @ contrast])
    assert merged.squared_error(b, np.zeros(len(means))) == pytest.approx(w @ (x @ contrast) ** 2)


def wide_table(repeated):
    """With aliased columns among the first. Repeated rows leave the fit a residual."""
    data = gaussian(30, 110, effects=(np.arange(110) % 50 == 7) * 3.0)
    data |= {"x2": data["x0"] - data["x1"], "x3": np.full(30, 7.0), "x4": data["x4"] + 1e6}
    frame = pl.DataFrame(data | {"g": list("abc") * 10, "w": 1.0 + np.arange(30) % 4})
    return pl.concat([frame, frame[:repeated].with_columns(pl.col("y") + 0.5)])


@pytest.mark.parametrize("repeated", [0, 6])
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ 0 + ."])
def test_a_fit_on_fewer_rows_than_columns(formula, repeated, both_ways, tmp_path):
    frame = wide_table(repeated)
    own, plain = both_ways(lambda: linmod.fit(formula, frame, weights="w"))
    for key in ("coefficients", "df_residual", "sigma", "r_squared"):
        assert_matches(own.to_dict()[key], plain.to_dict()[key], rel=1e-7)
    own.save(tmp_path / "model.json")
    loaded = linmod.load(tmp_path / "model.json")
    assert loaded.predict(frame) == pytest.approx(plain.predict(frame), abs=1e-7)
    assert np.isnan(loaded.predict(frame.with_columns(pl.col("x99") + 1e-3))).all()


def story(chosen):
    values = chosen.to_dict()
    kept = {key: values[key] for key in ("steps", "best_by_size", "after_search")}
    errors = ("mse", "naive_mse", "full_mse", "mean_mse", "stability")
    return kept | {key: values["validation"][key] for key in errors}


@pytest.mark.parametrize("repeated", [0, 6])
@pytest.mark.parametrize("method", ["forward", "stepwise"])
def test_a_search_on_fewer_rows_than_columns(method, repeated, both_ways):
    frame, options = wide_table(repeated), {"enter": 0.002, "weights": "w", "folds": 3}
    own, plain = both_ways(lambda: linmod.select("y", frame, method=method, **options))
    assert {"x7", "x57", "x107"} <= set(own.model.terms)
    assert_matches(story(own), story(plain), rel=1e-7)


def stores(effect):
    """Some have one row, so that folds lack levels. `size` repeats the factor."""
    random = np.random.default_rng(1)
    codes = np.append(np.arange(130), random.integers(5, 130, size=500))
    data = gaussian(len(codes), 3, effects=np.array([1, 0, 0.15]))
    data["y"] += effect * np.sin(codes)
    data |= {"store": [f"s{code:03}" for code in codes], "size": np.cos(codes) + 50}
    return data | {"h": random.choice(list("ab"), len(codes)), "w": random.random(len(codes)) + 1}


@pytest.mark.parametrize("effect", [0, 4])
@pytest.mark.parametrize("method", ["backward", "stepwise", "best"])
def test_a_search_with_a_factor_of_many_levels(method, effect, both_ways):
    data, options = stores(effect), {"method": method, "weights": "w", "folds": 3}
    own, plain = both_ways(lambda: linmod.select("y ~ x0 + store + x1 * h + x2", data, **options))
    assert ("store" in own.model.terms) == bool(effect)
    assert_matches(story(own), story(plain), rel=1e-7)


@pytest.mark.slow
def test_a_column_that_such_a_factor_repeats(both_ways):
    formula, data = "y ~ x0 + store + size + x2", stores(2)
    own, plain = both_ways(lambda: linmod.select(formula, data, folds=3, after_search=True))
    assert (own.steps[0].term, own.steps[0].df) == ("size", 0)
    assert_matches(story(own), story(plain), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["frame", "csv", "parquet"])
def test_a_forward_search_past_5000_columns(source, tmp_path):
    data = frame = pl.DataFrame(gaussian(40, 5100, effects=(np.arange(5100) == 5050) * 5.0))
    if source != "frame":
        getattr(frame, f"write_{source}")(data := tmp_path / f"wide.{source}")
    chosen = linmod.select("y", data, method="forward", enter=1e-7, folds=3)
    assert_matches(figures(chosen.model), figures(linmod.fit("y ~ x5050", frame)))
    assert chosen.validation.rmse == pytest.approx(1, abs=0.4)  # the noise
    chosen.model.save(tmp_path / "model.json")
    assert linmod.load(tmp_path / "model.json").terms == ["x5050"]
    assert (tmp_path / "model.json").stat().st_size < 100_000
    assert len(str(chosen).splitlines()) < 100
    assert chosen.to_dict()["full_model"] is None
    assert "5,000" in refusal(getattr, chosen, "full_model")


@pytest.mark.slow
def test_least_squares_past_5000_columns_is_refused():
    data = gaussian(10, 5100)
    for call in (linmod.fit, linmod.select):
        assert_holds(refusal(call, "y", data), "5,100 columns", "5,000", "forward", "penalty")


@pytest.mark.slow
def test_many_factors_are_tried_together(monkeypatch):
    random = np.random.default_rng(0)
    codes = [random.integers(2 + index % 4, size=50) for index in range(60)]
    codes[5], codes[6] = codes[2] // 2, codes[3]  # aliased in part, and wholly
    data = {f"g{index}": [f"l{code}" for code in one] for index, one in enumerate(codes)}
    data["y"] = 3.0 * codes[2] + codes[3] + random.normal(size=50)
    together = linmod.select("y", data, method="forward", enter=0.1, folds=3)
    monkeypatch.setattr(stepwise, "_MANY", 10**9)
    assert_matches(
        story(together),
        story(linmod.select("y", data, method="forward", enter=0.1, folds=3)),
        rel=1e-6,
    )
    assert {"g2", "g3"} <= set(together.model.terms)


def test_float32_hides_no_column_that_is_past_its_limit():
    rng = np.random.default_rng(0)
    residuals, x = rng.normal(size=(1, 60)), rng.normal(size=(60, 400)) + 1e4
    # Half of the columns pass the limit, and half fall short, by far less than float32 can tell.
    wanted = 1 + 1e-8 * (-1.0) ** np.arange(400)
    x += residuals.T * (wanted - residuals @ x) / np.sum(residuals**2)
    columns, excess, _ = _Screen(x).beyond(residuals, np.ones(1), np.array([0]))
    assert columns.tolist() == list(range(2, 400, 2))
    assert excess == pytest.approx(1e-8, rel=0.05)


@pytest.mark.parametrize("width", [1, 2, 30])
def test_short_and_long_blocks_give_a_row_the_same_bits(width):
    rng = np.random.default_rng(width)
    x, slopes, origin = rng.normal(size=(width, SHORT + 1)), *rng.normal(size=(2, width + 1))

    def block(rows):
        dense = tuple((one[:rows],) for one in x)
        return Block(rows, width + 1, np.arange(1, width + 1), dense, ())

    long = block(SHORT + 1).combine(slopes, origin)
    assert long == pytest.approx(slopes[0] + slopes[1:] @ (x - origin[1:, None]))
    for rows in (1, SHORT):
        assert block(rows).combine(slopes, origin).tolist() == long[:rows].tolist()
