"""Lags, HAC errors, absorbed effects and fit_each, against real worker processes on loopback."""

import dask.dataframe as dd
import polars as pl
import pytest
from helpers import ROOT, assert_matches, figures
from test_cluster import started

import linmod

pytestmark = pytest.mark.slow

PANEL = pl.read_csv(ROOT / "tests" / "reference" / "panel.csv")


@pytest.fixture(scope="module")
def client():
    with started(2) as connected:
        yield connected


@pytest.fixture(scope="module", params=["files", "frame"])
def data(request, tmp_path_factory):
    """A firm's years are spread over all the parts."""
    if request.param == "frame":
        return dd.from_pandas(PANEL.to_pandas(), npartitions=3)
    folder = tmp_path_factory.mktemp("panel")
    for number, part in enumerate(PANEL.iter_slices(130)):
        part.write_parquet(folder / f"{number}.parquet")
    return str(folder / "*")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("diff(y) ~ lag(x) + z", {"se": "HAC", "time": "year", "unit": "firm", "holdout": 0.2}),
        ("y ~ x + kind | firm + year", {"cluster": ["firm", "year"], "weights": "w", "folds": 3}),
    ],
)
def test_a_fit_matches_one_machine_to_ten_digits(client, data, formula, options):
    def results(rows, **where):
        model = linmod.fit(formula, rows, **options, **where)
        return {
            "model": figures(model),
            "error": (model.validation or model.evaluation.test).rmse,
            "fits": model.predict_table(rows, **where)["fit"].to_list(),
            "reset": model.diagnose(rows, **where).reset.statistic,
        }

    assert_matches(results(data, scheduler=client), results(PANEL), 1e-10)


def test_groups_match_one_machine_to_ten_digits(client, data):
    got = linmod.fit_each("y ~ x + z", data, by="region", scheduler=client)
    want = linmod.fit_each("y ~ x + z", PANEL, by="region")
    assert_matches(got.to_dict(), want.to_dict(), 1e-10)
    assert_matches(figures(got.groups[3]["model"]), figures(want.groups[3]["model"]), 1e-10)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("I(y > 0) ~ x + kind", {"family": "binomial", "cluster": "firm", "folds": 2}),
        ("exp(y / 9) ~ x + z | firm", {"family": "poisson"}),
        ("y ~ x + kind", {"loss": "huber", "weights": "w"}),
        ("y ~ kind | year | x ~ z + founded", {"se": "HC1"}),
    ],
)
def test_other_estimators_match_one_machine(client, data, formula, options):
    got, want = (
        linmod.fit(formula, data, **options, scheduler=client),
        linmod.fit(formula, PANEL, **options),
    )
    assert_matches(figures(got), figures(want), 1e-8)
