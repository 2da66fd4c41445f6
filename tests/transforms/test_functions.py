"""Each function of a formula against R: tests/reference/formulas.R made the answers."""

import json
import math

import numpy as np
import pytest
from conftest import streaming
from helpers import ROOT

import linmod

REFERENCE = ROOT / "tests" / "reference"
TRAIN, NEW = (str(REFERENCE / f"formulas_{part}.csv") for part in ("train", "new"))
ANSWERS = json.loads((REFERENCE / "formulas.json").read_text())
EACH = pytest.mark.parametrize("r", ANSWERS, ids=[answer["formula"] for answer in ANSWERS])


def fitted(r):
    return linmod.fit(r["formula"], TRAIN, weights="w" if r["weighted"] else None)


def assert_as_in_r(model, r):
    assert model.n == r["n"]
    if r["names"]:
        assert model.coefficients["name"].to_list() == r["names"]
    assert model.sigma == pytest.approx(r["sigma"], rel=1e-9)
    estimates = model.coefficients["estimate"].to_numpy()
    np.testing.assert_allclose(estimates, np.array(r["estimates"], float), rtol=1e-8)
    predicted = model.predict_table(NEW)["fit"].to_numpy()
    np.testing.assert_allclose(predicted, np.array(r["predicted"], float), rtol=1e-8)


@EACH
def test_at_training_on_new_rows_and_after_loading(r, tmp_path):
    model = fitted(r)
    assert_as_in_r(model, r)
    model.save(tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    loaded = linmod.load(tmp_path / "model.json")
    assert loaded.to_dict() == model.to_dict()
    assert loaded.predict_table(NEW).equals(model.predict_table(NEW))


@pytest.mark.slow
@EACH
def test_in_many_partitions(r):
    with streaming(24):
        assert_as_in_r(fitted(r), r)


def test_powers_are_those_of_the_c_library_as_in_r():
    x = np.random.default_rng(0).normal(size=2000)
    data = {"x": x, "y": np.cos(x), **{f"x{k}": [math.pow(one, k) for one in x] for k in (3, 7)}}
    assert linmod.fit("y ~ x", data, subset="x^3 == x3 & x^7 == x7").n == len(x)
