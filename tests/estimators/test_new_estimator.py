"""The estimator of docs/design.md, to hold the interface that a new one is written against."""

import re

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, refusal

import linmod
from linmod.api.request import Request

RANDOM = np.random.default_rng(0)
X, EXPOSURE = RANDOM.normal(size=90), RANDOM.uniform(1, 3, 90)
ROWS = pl.DataFrame(
    {
        "y": RANDOM.poisson(EXPOSURE * np.exp(1 + X / 2)),
        "x": X,
        "e": EXPOSURE,
        "w": RANDOM.uniform(0.5, 2, 90),
        "site": np.arange(90) % 3,
    }
)
FORMULA = "y ~ x + offset(log(e))"


@pytest.fixture(autouse=True)
def poisson(monkeypatch):
    page, names = (ROOT / "docs" / "design.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    monkeypatch.setattr(Request, "_estimator", names["Poisson"])


def test_it_solves_the_score_equations_and_has_the_quasi_likelihoods_errors(either_path):
    model = linmod.fit(FORMULA, ROWS, weights="w")
    mean, y, w = model.predict(ROWS), ROWS["y"].to_numpy(), ROWS["w"].to_numpy()
    columns = np.array([np.ones(90), X])
    assert columns @ (w * (y - mean)) == pytest.approx([0, 0], abs=1e-7)
    dispersion = w @ ((y - mean) ** 2 / mean) / 88
    errors = np.sqrt(dispersion * np.linalg.inv(columns * w * mean @ columns.T).diagonal())
    assert model.coefficients["std_error"].to_list() == pytest.approx(errors, rel=1e-7)
    assert model.evaluate().train.mse == pytest.approx(w @ (y - mean) ** 2 / w.sum())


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
    slope = model.predict(ROWS).mean() * model.coefficients["estimate"][1]
    assert loaded.slopes(ROWS).slopes[0].estimate == pytest.approx(slope, rel=1e-6)
    assert "Poisson regression" in " ".join(linmod.compare([loaded]).notes)


def test_what_it_does_not_claim_is_refused():
    model = linmod.fit(FORMULA, ROWS)
    for told in (
        refusal(model.anova),
        refusal(model.diagnose, ROWS),
        refusal(linmod.fit, FORMULA, ROWS, se="HC1"),
        refusal(linmod.fit, "y ~ x | site", ROWS),
    ):
        assert "least" in told
