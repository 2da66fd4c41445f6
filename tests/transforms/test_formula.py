import numpy as np
import polars as pl
import pytest
from fuzz import mutated_functions, random_formula, try_formula, try_model
from helpers import TRAIN, assert_holds, gaussian, refusal

import linmod
from linmod.transforms import parse_formula as parse


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x + x^2", ["I(x^2)"]),
        ("y ~ log(x)**2", ["I(log(x)^2)"]),
        ("y ~ 2 * x", ["I()"]),
        ("y ~ x > 3", ["I()"]),
        ("y ~ x + (1 | f)", ["random"]),
        ("y ~ x + print(z)", ["print"]),
        ("y ~ __import__('os')", ["__import__"]),
        ("y ~ lgo(x)", ["lgo", "'log'"]),
        ("y ~ stie", ["stie", "'site'"]),
        ("y ~ x +", ["ends too soon"]),
        ("y ~ list price", ["price", "backticks"]),
        ("y ~ poly(x, 99)", ["degree", "25"]),
        ("y ~ poly(x, degre = 2)", ["'degree'"]),
        ("y ~ poly(flag, 2)", ["3 distinct values", "has 2"]),
        ("y ~ log(f)", ["f is text"]),
        ("y ~ log(v)", ["log(v)", "row 10 of", "v is -0.39"]),
        ("y ~ I(log(v) > 0)", ["not a finite"]),
        ("y ~ I(1 / (u - 1))", ["u is 1"]),
        ("y ~ x:offset(z)", ["offset"]),
        ("y ~ relevel(f, 'bb')", ["'bb'", "a, b and c"]),
        ("y ~ log(.)", ["Name the column"]),
        ("y ~ x + X", ["same column"]),
        ("f ~ x", ["f is text"]),
        ("~ x", ["y ~ a + b"]),
        ("", ["y ~ a + b"]),
    ],
)
def test_refusals_name_the_cause(formula, words):
    assert_holds(refusal(linmod.fit, formula, TRAIN), *words)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "limit"),
    [
        ("y ~ (.)^9", "5,000 terms"),
        ("y ~ " + "*".join(f"x{i}" for i in range(100)), "5,000 terms"),
        ("y ~ " + "(" * 5000 + "x0" + ")" * 5000, "40 deep"),
        ("y ~ " + "-" * 5000 + "x0", "40 deep"),
        ("y ~ " + "x0 + " * 30_000 + "x1", "100,000"),
        ("y ~ " + "+".join(["."] * 40_000), "too involved"),
        ("y ~ poly(x0, 25):poly(x1, 25):poly(x2, 25)", "15,625 columns"),
    ],
    ids=range(7),
)
def test_limits(formula, limit):
    assert limit in refusal(linmod.fit, formula, gaussian(30, 100))


@pytest.mark.slow
def test_a_factor_of_too_many_levels_is_refused_and_can_be_lumped():
    rows = 300_000
    data = gaussian(rows, 0) | {"g": [f"g{i % 100_000 if i % 7 else 0}" for i in range(rows)]}
    assert_holds(refusal(linmod.fit, "y ~ g", data), "5,000 levels", "lump")
    assert linmod.fit("y ~ lump(g, 10)", data).to_dict()["levels"] == {
        "lump(g, 10)": ["g0", "(other)"]
    }


def test_awkward_names():
    base = gaussian(20, 4)
    data = dict(zip(["unit sales", "a`b", "^x.*$", "2024", "größe"], base.values(), strict=True))
    model = linmod.fit("unit sales", data)
    assert model.terms == [r"`a\`b`", "`^x.*$`", "`2024`", "größe"]
    assert (
        linmod.fit(model.formula, data).predict(data) == linmod.fit("y", base).predict(base)
    ).all()


def test_dot_leaves_out_roles_row_numbers_and_identifiers():
    data = gaussian(30, 1) | {"": range(30), "id": [f"k{i}" for i in range(30)], "w": np.ones(30)}
    model = linmod.fit("y", data | {"c": np.arange(30) % 5}, weights="w", cluster="c")
    assert model.terms == ["x0"]
    assert list(model.to_dict()["left_out"]) == ["(column 3)", "id"]


def test_a_column_that_is_taken_away_is_not_judged_and_drops_no_row():
    data = gaussian(30, 1) | {"bad": [*range(28), "oops", None]}
    assert linmod.fit("y ~ . - bad", data).n == 30


def test_order_of_levels():
    def levels(values, formula="y ~ g"):
        return list(
            linmod.fit(formula, gaussian(12, 0) | {"g": values}).to_dict()["levels"].values()
        )

    assert levels(["b", "C", "a"] * 4) == [["a", "b", "C"]]
    assert levels([10, 9, 100] * 4, "y ~ factor(g)") == [["9", "10", "100"]]
    declared = pl.Series(["hi", "lo"] * 6, dtype=pl.Enum(["lo", "unused", "hi"]))
    assert levels(declared) == [["lo", "hi"]]


def test_a_factor_with_one_level_is_left_out_and_named():
    data = gaussian(12, 1) | {"g": ["a"] * 10 + ["b"] * 2}
    data["x0"][10:] = np.nan
    model = linmod.fit("y ~ x0 * g", data)
    assert (model.terms, model.n) == (["x0"], 10)
    assert_holds(str(model), "Left out g", "Dropped 2 of 12 rows: x0 is missing in 2")


def test_negative_weights_are_refused():
    data = gaussian(5, 1) | {"w": [1, 1, -2, 1, 1]}
    assert_holds(refusal(linmod.fit, "y", data, weights="w"), "'w'", "negative", "row 3")


@pytest.mark.slow
def test_any_text_gives_a_model_or_a_refusal(tmp_path):
    texts = [random_formula(seed) for seed in range(300)]
    fitted = [text for text in texts if try_formula(text, tmp_path) == "result"]
    assert len(fitted) > 60
    assert [parse(parse(text).text) for text in fitted] == [parse(text) for text in fitted]


@pytest.mark.slow
def test_any_change_to_what_was_learned_gives_a_model_or_a_refusal(tmp_path):
    outcomes = {try_model(mutated_functions(seed), tmp_path) for seed in range(60)}
    assert outcomes == {"result", "refusal"}
