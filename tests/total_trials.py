"""How often the intervals of a total and of a change cover the truth.

python tests/total_trials.py [RUNS [KIND ...]]
"""

import sys

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import linmod

TERMS = "x + z + g"
ROWS, NEW_ROWS, SPREAD = 200, 100, 0.5


def noise(random, rows):
    return SPREAD * random.normal(size=len(rows["x"]))


def drifting(random, rows):
    return lfilter([0.7], [1, -0.7], noise(random, rows))


def by_firm(random, rows):
    return noise(random, rows) + SPREAD * random.normal(size=ROWS)[rows["firm"]]


def added(errors):
    return lambda s: s, lambda random, rows, s: s + errors(random, rows)


LOG = lambda s: np.exp(s + SPREAD**2 / 2), lambda random, rows, s: np.exp(s + noise(random, rows))
ROOT = lambda s: s**2 + SPREAD**2, lambda random, rows, s: (s + noise(random, rows)) ** 2
SKEWED = added(lambda random, rows: random.exponential(size=len(rows["x"])) - 1)
# The formula, the options, the mean as a function of the sum of the terms, and a draw.
KINDS = {
    "plain": (f"y ~ {TERMS}", {}, *added(noise)),
    "log": (f"log(y) ~ {TERMS}", {}, *LOG),
    "root": (f"sqrt(y) ~ {TERMS}", {}, *ROOT),
    "absorbed": ("y ~ x + z | g", {}, *added(noise)),
    "clustered": (f"y ~ {TERMS}", {"cluster": "firm"}, *added(by_firm)),
    "autocorrelated": (f"y ~ {TERMS}", {}, *added(drifting)),
    "huber": (f"y ~ {TERMS}", {"loss": "huber"}, *SKEWED),
    "ridge": (f"y ~ {TERMS}", {"penalty": 0.01, "l1_ratio": 0, "folds": 5}, *added(noise)),
    "auto": (f"y ~ {TERMS}", None, *LOG),
    "poisson": (
        f"y ~ {TERMS}",
        {"family": "poisson"},
        np.exp,
        lambda r, _, s: r.poisson(np.exp(s)),
    ),
    "gamma": (
        f"y ~ {TERMS}",
        {"family": "gamma"},
        np.exp,
        lambda r, _, s: r.gamma(4, np.exp(s) / 4),
    ),
    "binomial": (
        f"y ~ {TERMS}",
        {"family": "binomial"},
        lambda s: expit(s - 3),
        lambda r, _, s: r.binomial(1, expit(s - 3)),
    ),
}


def inputs(random, count, shift):
    g, x, z = random.integers(4, size=count), *random.normal(size=(2, count))
    rows = {"x": x + shift, "z": z, "g": np.array(list("abcd"))[g], "firm": np.arange(count) // 5}
    rows["day"] = np.datetime64("2024-01-01") + np.arange(count)
    return rows, 3 + 0.4 * rows["x"] - 0.3 * z + 0.2 * g


def coverage(kind, runs):
    """Of the total, and of the change. The second is NaN where a model gives no interval."""
    formula, options, mean, draw = KINDS[kind]
    covered = []
    for seed in range(runs):
        random = np.random.default_rng(seed)
        (train, before), (new, sums) = inputs(random, ROWS, 0), inputs(random, NEW_ROWS, 0.5)
        train["y"] = draw(random, train, before)
        model = (
            linmod.auto(formula, train)
            if options is None
            else linmod.fit(formula, train, **options)
        )
        total, change = model.predict_total(new).overall, model.what_if(new, {"x": "x + 1"}).overall
        expected = np.mean(mean(sums + 0.4) - mean(sums))
        inside = np.nan if np.isnan(change.lower) else change.lower <= expected <= change.upper
        covered.append([total.lower <= draw(random, new, sums).sum() <= total.upper, inside])
    return np.mean(covered, axis=0)


if __name__ == "__main__":
    for name in sys.argv[2:] or KINDS:
        shares = coverage(name, int(sys.argv[1]) if sys.argv[1:] else 500)
        print("{}: total {:.1%}, change {:.1%}".format(name, *shares), flush=True)
