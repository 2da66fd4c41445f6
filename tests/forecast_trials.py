"""How often the 95% intervals of forecasts cover: python tests/forecast_trials.py [RUNS]."""

import sys

import numpy as np
import polars as pl
from scipy.signal import lfilter

import linmod

ROWS, HORIZON = 120, 12
MONTHS = (np.datetime64("2010-01") + np.arange(ROWS + HORIZON)).astype("datetime64[D]")


def lagged(x, noise):
    return 10 + lfilter([1], [1, -0.7], 2 * x + noise)


def growing(x, noise):
    return np.exp(np.cumsum(0.01 + 0.02 * x + 0.03 * noise))


def seasonal(x, noise):
    steps = np.arange(len(x))
    return 100 + steps / 2 + 10 * np.sin(steps * np.pi / 6) + 3 * x + lfilter([2], [1, -0.6], noise)


TRIALS = [
    (linmod.fit, "y ~ lag(y) + x", lagged),
    (linmod.fit, "diff(log(y)) ~ x", growing),
    (linmod.auto, "y ~ x", seasonal),
    (linmod.auto, "y ~ x", growing),
]


def covered(verb, formula, make, seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, len(MONTHS)))
    data = pl.DataFrame({"month": MONTHS, "x": x, "y": make(x, noise)})
    found = verb(formula, data[:ROWS], time="month").forecast(HORIZON, data["month", "x"])
    return data["y"][ROWS:].is_between(found["lower"], found["upper"]).to_numpy()


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 500
    for trial in TRIALS:
        shares = np.mean([covered(*trial, seed) for seed in range(runs)], axis=0)
        names = f"{trial[0].__name__} {trial[1]} on {trial[2].__name__} rows"
        print(f"{names}: {shares[0]:.1%} at horizon 1, {shares[-1]:.1%} at {HORIZON}", flush=True)
