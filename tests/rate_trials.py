"""Seeded trials of intervals and p-values where a search, clusters or noise strain them.

The docs' figures:  python tests/rate_trials.py [WORDS OF A TITLE]
"""

import sys

import numpy as np
from helpers import gaussian
from scipy.signal import lfilter

import linmod


def covered(rows, columns, **options):
    """Per run, the share of 200 fresh rows within the 95% intervals after backward selection."""

    def trial(seed):
        effects = np.where(np.arange(columns) < 3, 1.0, 0.0)
        data, fresh = (
            gaussian(n, columns, 2 * seed + at, effects) for at, n in enumerate((rows, 200))
        )
        model = linmod.select("y", data, after_search=False, **options).model
        ends = model.predict_interval(fresh)
        return [((ends["lower"] <= fresh["y"]) & (ends["upper"] >= fresh["y"])).mean()]

    return trial


def null_factor(levels, cluster, shocks=1.0):
    """50 firms over 10 years. A term with no p-value counts as not significant."""

    def trial(seed):
        random = np.random.default_rng(seed)
        firm, year = np.indices((50, 10)).reshape(2, -1)
        shared = random.normal(size=50)[firm] + random.normal(size=10)[year]
        data = {"firm": firm, "year": year, "x": random.normal(size=500)}
        data |= {"g": np.array(list("abcdef"))[random.integers(levels, size=500)]}
        data |= {"y": data["x"] + shocks * shared + random.normal(size=500)}
        row = linmod.fit("y ~ x + g", data, cluster=cluster).anova(type=2).terms[1]
        return [row.p_value < 0.05]

    return trial


def kept_null(table, formula="y ~ .", method="backward"):
    """Of each null term that a search kept, whether it has a p-value, and one below 0.05."""

    def trial(seed):
        data, nulls = table(np.random.default_rng(seed))
        chosen = linmod.select(formula, data, method=method, folds=None)
        found = {row["term"]: row["p_value"] for row in chosen.after_search or ()}
        return [(found.get(term) or 1) < 0.05 for term in chosen.model.terms if term in nulls]

    return trial


def growing_noise(spread):
    def table(random):
        x = random.normal(size=(4, 200))
        y = x[0] + spread(x[1]) * random.normal(size=200)
        return {"y": y, **{f"x{at}": one for at, one in enumerate(x)}}, {"x1"}

    return table


def rare_dummies(random):
    dummies = {f"d{at}": 1.0 * (random.permutation(100) < 4) for at in range(8)}
    x = random.normal(size=100)
    return {"y": x + random.lognormal(size=100), "x": x, **dummies}, set(dummies)


def short_panel(named):
    def table(random):
        series = lfilter([1], [1, -0.6], random.normal(size=(7, 20, 6))).reshape(7, -1)
        data = dict(zip("yabcdef", series, strict=True))
        return data | ({"firm": np.arange(120) // 6} if named else {}), set("abcdef")

    return table


# Each trial, with the least and the greatest share that is right.
def slope_covered(make, formula="y ~ x", **options):
    """`make` gives rows in which x has a coefficient of 0.5."""

    def trial(seed):
        model = linmod.fit(formula, make(np.random.default_rng(seed)), **options)
        _, _, low, high = model.confint().row(-1)
        return [low <= 0.5 <= high]

    return trial


def overdispersed(random, rows=300):
    """Counts whose variance is four times their mean."""
    x = random.normal(size=rows)
    return {"x": x, "y": random.negative_binomial(np.exp(1 + x / 2) / 3, 1 / 4)}


def events(random, rows=300):
    x = random.normal(size=rows)
    return {"x": x, "y": random.logistic(size=rows) < x / 2 - 0.5}


def confounded(random, rows=300):
    z, hidden, noise = random.normal(size=(3, rows))
    return {"z": z, "x": z + hidden + noise, "y": (z + hidden + noise) / 2 + hidden}


def fresh_covered(make, **options):
    def trial(seed):
        random = np.random.default_rng(seed)
        model, fresh = linmod.fit("y ~ x", make(random), **options), make(random)
        return [model.evaluate(fresh).test.coverage]

    return trial


def amounts(random, rows=300):
    x = random.normal(size=rows)
    return {"x": x, "y": random.gamma(2, np.exp(x / 2))}


def heavy_tailed(random, rows=300):
    x = random.normal(size=rows)
    return {"x": x, "y": x / 2 + random.standard_t(2, rows)}


TRIALS = {
    **{
        f"intervals of a slope cover, for {title}": (trial, 0.93, 0.97)
        for title, trial in {
            "overdispersed counts": slope_covered(overdispersed, family="poisson"),
            "logistic data": slope_covered(events, family="binomial"),
            "gamma amounts": slope_covered(amounts, family="gamma"),
            "heavy tails under Huber's loss": slope_covered(heavy_tailed, loss="huber"),
            "a strong instrument": slope_covered(confounded, "y ~ 1 | x ~ z"),
        }.items()
    },
    # A count cannot be split, so its intervals cover more.
    "prediction intervals cover counts": (
        fresh_covered(overdispersed, family="poisson"),
        0.95,
        0.99,
    ),
    "the same for gamma amounts": (fresh_covered(amounts, family="gamma"), 0.94, 0.96),
    "the same under Huber's loss": (fresh_covered(heavy_tailed, loss="huber"), 0.94, 0.96),
    "intervals cover after backward selection on 50 x 25": (covered(50, 25), 0.93, 0.97),
    "the same on 100 x 50": (covered(100, 50), 0.93, 0.97),
    "the same on 100 x 50, with no folds": (covered(100, 50, folds=None), 0.93, 1),
    **{
        f"a null factor of {levels} levels has p < 0.05, clustered by {by}": (
            null_factor(levels, by),
            0,
            0.1,
        )
        for levels, by in ((6, ["firm", "year"]), (2, ["firm", "year"]), (3, "year"))
    },
    "a kept null term has p < 0.05, where noise grows with its size": (
        kept_null(growing_noise(np.abs)),
        0,
        0.1,
    ),
    "the same, where noise grows with its value": (kept_null(growing_noise(np.exp)), 0, 0.1),
    "the same, in a forward search": (kept_null(growing_noise(np.abs), method="forward"), 0, 0.1),
    "the same, for rare dummies beside skewed noise": (kept_null(rare_dummies), 0, 0.1),
    "the same, in a short autocorrelated panel": (kept_null(short_panel(False)), 0, 0.1),
    "the same, with its firms absorbed": (kept_null(short_panel(True), "y ~ . | firm"), 0, 0.1),
}


def outcomes(name, runs=200):
    return [one for seed in range(runs) for one in TRIALS[name][0](seed)]


if __name__ == "__main__":
    for title in filter(lambda name: "".join(sys.argv[1:]) in name, TRIALS):
        found = outcomes(title, 500)
        print(f"{np.mean(found):6.1%} of {len(found):4}  {title}", flush=True)
