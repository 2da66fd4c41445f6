import numpy as np
import polars as pl
import pytest
from helpers import TEST, TRAIN, gaussian, refusal

import linmod

NEW = {
    "f": ["a", "zz", None, "b", "b", "c"],
    "x": [10.0, 10.0, 10.0, None, 10.0, 99.0],
    "z": [1.0, 1.0, 1.0, 1.0, -1.0, 1.0],
}


def test_each_row_gets_a_value_or_a_reason():
    model = linmod.fit("y ~ x + log(z) + f", TRAIN)
    table = model.predict_table(NEW, interval="prediction")
    assert table["reason"].to_list() == [
        None,
        "f has a level not seen in training: zz",
        "f is missing",
        "x is missing",
        "log(z) is not a finite number",
        None,
    ]
    assert table["outside_range"].to_list() == [None, None, None, None, "z", "x"]
    assert (table["upper"].is_null() == table["reason"].is_not_null()).all()
    assert np.isnan(model.predict(NEW)).tolist() == [False, True, True, True, True, False]


def test_a_prediction_does_not_depend_on_its_neighbours():
    formula = "y ~ poly(scale(log(z)), 2) + I((x - mean(x))^2) * site + offset(scale(u))"
    model, test = linmod.fit(formula, TRAIN), pl.read_csv(TEST, null_values="NA")
    together = model.predict(test)
    assert [model.predict(test[index])[0] for index in range(48)] == together.tolist()
    assert (model.predict(test.select(test.columns[::-1])) == together).all()


def test_equal_rows_get_equal_bits():
    data = gaussian(200, 40)
    repeated = {name: np.full(1003, values[0]) for name, values in data.items()}
    assert len(set(linmod.fit("y", data).predict(repeated))) == 1


def test_a_cell_that_training_never_saw_has_no_value():
    data = gaussian(30, 0) | {"a": list("ppq") * 10, "b": list("uvu") * 10}
    got = linmod.fit("y ~ a * b", data).predict({"a": list("pqq"), "b": list("vuv")})
    assert got[:2] == pytest.approx([data["y"][1::3].mean(), data["y"][2::3].mean()])
    assert np.isnan(got[2])


@pytest.mark.parametrize(
    ("response", "undo"),
    [
        ("log(y)", np.exp),
        ("log10(y + 2)", lambda v: 10**v - 2),
        ("log1p(y)", np.expm1),
        ("sqrt(y)", np.square),
    ],
)
def test_original_units_are_the_mean_over_the_residuals(response, undo):
    model = linmod.fit(f"{response} ~ x + f", TRAIN)
    residuals = model.influence(TRAIN)["residual"].to_numpy()
    table = model.predict_table(TEST, interval="prediction", keep_columns=["y"])
    want = undo(table["fit"].to_numpy()[:, None] + residuals).mean(axis=1)
    assert table["fit_original"].to_numpy() == pytest.approx(want, rel=1e-12)
    assert table["upper_original"].to_numpy() == pytest.approx(undo(table["upper"].to_numpy()))
    rmse = np.sqrt(np.mean((table["y"].cast(float).to_numpy() - want) ** 2))
    assert model.evaluate(TEST).original_units.test.rmse == pytest.approx(rmse)


def test_no_rows_and_no_inputs():
    assert linmod.fit("y ~ x + f", TRAIN).predict({"x": [], "f": []}).shape == (0,)
    assert linmod.fit("y ~ 1", TRAIN).predict(TEST).shape == (48,)


def test_a_missing_column_is_named():
    assert "'z'" in refusal(linmod.fit("y ~ x + z", TRAIN).predict, {"x": [1.0]})


def test_a_model_does_not_change_with_its_data():
    data = gaussian(50, 2)
    model, want = linmod.fit("y", data), linmod.fit("y", data).evaluate().to_dict()
    for values in data.values():
        values[:] = 0
    assert model.evaluate().to_dict() == want


def test_gaps_are_indicated_as_by_hand():
    frame = pl.read_csv(TRAIN, null_values="NA").with_columns(pl.col("f").replace("b", None))
    by_hand = frame.with_columns(
        pl.col("f").fill_null("z"),
        pl.col("gap").fill_null(strategy="mean"),
        m=pl.col("gap").is_null(),
    )
    model, want = (
        linmod.fit("y ~ f + gap", frame, missing="indicate"),
        linmod.fit("y ~ f + gap + m", by_hand),
    )
    assert model.coefficients["name"].to_list()[2:] == ["f(missing)", "gap", "gap(missing)"]
    assert model.coefficients["estimate"].to_list() == pytest.approx(
        want.coefficients["estimate"].to_list()
    )
    assert model.predict(frame) == pytest.approx(want.predict(by_hand))
    assert model.drop1().terms[1].df == 2


def test_rare_and_unseen_levels_share_a_pool(tmp_path):
    data = gaussian(26, 0) | {"g": [*"a" * 10, *"b" * 12, *"ccde"]}
    for model in (linmod.fit("y ~ lump(g, 10)", data), linmod.fit("y ~ g", data, lump=10)):
        model.save(tmp_path / "model.json")
        got = linmod.load(tmp_path / "model.json").predict({"g": ["a", "d", "new"]})
        assert got == pytest.approx([data["y"][:10].mean(), *[data["y"][22:].mean()] * 2])
        assert "(other)" in " ".join(model.notes)


def test_no_complete_row_blames_the_columns():
    data = gaussian(6, 1) | {"a": [1, 2, 3, 4, None, None], "b": [None] * 4 + [1, 2]}
    message = refusal(linmod.fit, "y", data)
    assert "b (4) and a (2)" in message
    assert "indicate" in message
