"""The errors of forecasts, by horizon."""

import math

import numpy as np

from linmod.forecasting.backtest import Backtest, HorizonError
from linmod.render.blocks import Block, Grid, Heading
from linmod.render.numbers import number, percent

_MOST_ROWS = 13


def backtest(result: Backtest | None) -> list[Block]:
    """Many horizons are shown in runs."""
    if result is None:
        return []
    columns = {
        "mae": "MAE",
        "last_value_mae": "Last value",
        "same_season_mae": f"A {result.season} before",
        "coverage": "Covered",
    }
    shown = [name for name in columns if not math.isnan(getattr(result.overall, name))]

    def row(label: str, run: tuple[HorizonError, ...]) -> list[str]:
        counts = [one.n for one in run]
        means = (np.average([getattr(one, name) for one in run], weights=counts) for name in shown)
        pairs = zip(shown, means, strict=True)
        cells = ((percent if name == "coverage" else number)(float(one)) for name, one in pairs)
        return [label, f"{sum(counts):,}", *cells]

    found, size = result.by_horizon, math.ceil(len(result.by_horizon) / _MOST_ROWS)
    size = 7 * math.ceil(size / 7) if size > 1 and result.season == "week" else size
    runs = (found[at : at + size] for at in range(0, len(found), size))
    rows = [
        row(" to ".join(map(str, dict.fromkeys([run[0].horizon, run[-1].horizon]))), run)
        for run in runs
    ]
    header = ("Periods ahead", "Rows", *(columns[name] for name in shown))
    return [
        Heading(f"Forecasts from {result.source}"),
        Grid(header, [*rows, row("All", (result.overall,))]),
    ]
