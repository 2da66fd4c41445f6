"""The short way for one row gives the bits of the usual way, or leaves the row to that."""

import polars as pl
import pytest
from helpers import ROOT

import linmod
from linmod.api.one_row import predicted

STORES = pl.read_csv(ROOT / "examples" / "carseats.csv")
ROW = STORES.row(7, named=True)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("Sales ~ .", {}),
        ("log(Price) ~ ns(Age, 3) * US + offset(log(Income)) + pmin(Sales, 9)", {}),
        ("Sales ~ ifelse(is.na(Age), 0, Age) + C(ShelveLoc, Sum)", {"weights": "Price"}),
        ("US ~ Price * Urban", {"family": "binomial"}),
        ("Sales ~ .", {"penalty": 0.1}),
    ],
)
def test_it_changes_no_bit(formula, options):
    model = linmod.fit(formula, STORES, **options)
    want = model.predict(STORES)
    found = [predicted(model._fit, row) for row in STORES.head(20).iter_rows(named=True)]
    assert [one is None for one in found] == ["C(" in formula] * 20
    assert all(one is None or one[0] == own for one, own in zip(found, want, strict=False))


@pytest.mark.parametrize(
    "change",
    [{"Age": -999}, {"Age": None}, {"Age": "50"}, {"Age": True}, {"US": "yes"}, {"Urban": [1, 2]}],
)
def test_an_unusual_row_takes_the_usual_way(change):
    fit = linmod.fit("Sales ~ Age + US", STORES)._fit
    assert predicted(fit, ROW) is not None
    assert predicted(fit, ROW | change) is None
