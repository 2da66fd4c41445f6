"""The estimator of docs/design.md, to hold the interface that a new one is written against."""

import re

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, refusal

import linmod
from linmod.api.request import Request

RANDOM = np.random.default_rng(0)
X, BASE = RANDOM.normal(size=90), RANDOM.uniform(1, 3, 90)
ROWS = pl.DataFrame(
    {
        "y": BASE + X + RANDOM.exponential(size=90),
        "x": X,
        "base": BASE,
        "w": RANDOM.uniform(0.5, 2, 90),
        "site": np.arange(90) % 3,
    }
)
FORMULA = "y ~ x + offset(base)"


@pytest.fixture(autouse=True)
def expectile(monkeypatch):
    page, names = (ROOT / "docs" / "design.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    monkeypatch.setattr(Request, "_estimator", names["Expectile"])


def test_it_solves_its_equations_and_has_the_last_steps_errors(either_path):
    model = linmod.fit(FORMULA, ROWS, weights="w")
    errors, w = model.residuals(ROWS), ROWS["w"].to_numpy()
    columns, working = np.array([np.ones(90), X]), w * np.where(errors > 0, 0.9, 0.1)
    assert columns @ (working * errors) == pytest.approx([0, 0], abs=1e-7)
    variances = working @ errors**2 / 88 * np.linalg.inv(columns * working @ columns.T).diagonal()
    assert model.coefficients["std_error"].to_list() == pytest.approx(variances**0.5, rel=1e-7)
    assert model.evaluate().train.mse == pytest.approx(w @ errors**2 / w.sum())


def test_each_fold_is_predicted_by_a_fit_without_it(either_path):
    errors = [
        linmod.fit(FORMULA, ROWS.filter(pl.col("site") != site)).residuals(ROWS.filter(site=site))
        for site in range(3)
    ]
    found = linmod.cross_validate(FORMULA, ROWS, folds="site")
    assert found.mse == pytest.approx(np.mean(np.concatenate(errors) ** 2), rel=1e-7)


def test_it_is_saved_whole_and_named_beside_others(tmp_path):
    model = linmod.fit(FORMULA, ROWS, folds=3)
    model.save(tmp_path / "model.json")
    loaded = linmod.load(tmp_path / "model.json")
    assert (loaded.to_dict(), str(loaded)) == (model.to_dict(), str(model))
    assert loaded.predict_interval(ROWS).equals(model.predict_interval(ROWS))
    slope = model.coefficients["estimate"][1]
    assert loaded.slopes(ROWS).slopes[0].estimate == pytest.approx(slope, rel=1e-6)
    assert "expectile regression" in " ".join(linmod.compare([loaded]).notes)


def test_what_it_does_not_claim_is_refused():
    model = linmod.fit(FORMULA, ROWS)
    for told in (
        refusal(model.anova),
        refusal(model.diagnose, ROWS),
        refusal(linmod.fit, FORMULA, ROWS, se="HC1"),
        refusal(linmod.fit, "y ~ x | site", ROWS),
    ):
        assert "does not work with this estimator" in told
