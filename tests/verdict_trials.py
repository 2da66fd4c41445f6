"""Seeded trials of the verdicts on rows that are not independent, and on shifted test rows.

The docs' figures:  python tests/verdict_trials.py
"""

import sys

import numpy as np
import polars as pl
from helpers import gaussian
from scipy.signal import lfilter

import linmod

HONEST = ("significance", "validation")


def statuses(result):
    return {verdict.name: verdict.status for verdict in result.verdicts}


def passes(result, *names):
    return any(statuses(result)[name] == "pass" for name in names)


def random_walks(seed, rows=300):
    walks = np.random.default_rng(seed).normal(size=(6, rows)).cumsum(axis=1)
    return pl.DataFrame(dict(zip(["y", *"abcde"], walks, strict=True)))


def noise_by_unit(seed, predictors=15):
    once = pl.DataFrame(gaussian(40, predictors, seed, np.zeros(predictors)))
    return once.with_row_index("id")[np.repeat(np.arange(40), 10)]


def sound(seed, rows=400):
    data = gaussian(rows, 6, seed)
    return pl.DataFrame(data | {"y": data["y"] + 20})


def walks_pass(seed):
    return passes(linmod.select("y", random_walks(seed), holdout=0.3), *HONEST)


def walks_pass_with_time(seed):
    data = random_walks(seed).with_row_index("t")
    return passes(linmod.select("y", data, holdout=0.3, time="t"), *HONEST)


def series(seed, rows, columns, memory):
    """Unrelated autoregressions. With a memory of 1 they are random walks."""
    values = lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(columns, rows)))
    return pl.DataFrame(dict(zip("yabcde", values, strict=False))).with_row_index("t")


def series_pass_with_hac(rows, predictors, memory, lags=None):
    def trial(seed):
        data = series(seed, rows, predictors + 1, memory)
        return passes(linmod.fit("y", data, time="t", se="HAC", lags=lags), "significance")

    return trial


def signal_with_hac_is_missed(seed):
    data = series(seed, 300, 2, 0.6).with_columns(y=pl.col("y") + pl.col("a") / 2)
    return not passes(linmod.fit("y", data, time="t", se="HAC"), "significance")


def panel_of_walks_passes(**errors):
    def trial(seed):
        walks = np.random.default_rng(seed).normal(size=(2, 12, 25)).cumsum(axis=2)
        firm, year = np.indices((12, 25)).reshape(2, -1)
        data = {"y": walks[0].ravel(), "x": walks[1].ravel(), "firm": firm, "year": year}
        model = linmod.fit("y ~ x | firm + year", data, time="year", **errors)
        return passes(model, "significance")

    return trial


def units_pass(name, role, predictors):
    def trial(seed):
        data = noise_by_unit(seed, predictors)
        return passes(linmod.fit("y", data, folds=10, **{role: "id"}), name)

    return trial


def units_pass_search(seed):
    return passes(linmod.select("y", noise_by_unit(seed), cluster="id"), *HONEST)


def unnamed_panel_passes(**options):
    def trial(seed):
        walks = np.random.default_rng(seed).normal(size=(4, 100, 3)).cumsum(axis=1)
        data = dict(zip("yabc", walks.reshape(4, -1), strict=True)) | {"t": np.arange(300) // 3}
        return passes(linmod.fit("y ~ a + b + c", data, folds=10, **options), *HONEST)

    return trial


def units_pass_in_time(seed):
    data = noise_by_unit(seed).with_columns(t=np.tile(np.arange(10), 40))
    return passes(linmod.fit("y", data, unit="id", time="t", folds=5), "validation")


def copies_pass(seed):
    once = pl.DataFrame(gaussian(100, 30, seed, np.zeros(30)))
    order = np.random.default_rng(seed).permutation(300) % 100
    return passes(linmod.select("y", once[order]), "validation")


def sound_is_doubted(order):
    def trial(seed):
        data = sound(seed).sort(order) if order else sound(seed)
        found = statuses(linmod.select("y", data, holdout=0.3))
        return "fail" in found.values() or any(found[name] != "pass" for name in HONEST)

    return trial


def planted(seed, shift, spread):
    frame = sound(seed)
    signal = 20 + frame["x1"] + frame["x3"] + frame["x5"]
    test = frame.with_columns(y=signal + shift + spread * (frame["y"] - signal))[280:]
    return {v.name: v for v in linmod.fit("y", frame[:280]).evaluate(test).verdicts}


def shift_is_missed(seed):
    found = planted(seed, 1, 1)
    return [name for name in found if found[name].status == "fail"] != ["bias"]


def spread_is_missed(seed):
    found = planted(seed, 0, 2)
    return found["coverage"].status != "fail" or found["bias"].status == "fail"


def called_overfit(shift, spread):
    return lambda seed: planted(seed, shift, spread)["balance"].answer == "overfit"


def correct_model_fails(train, test, predictors, noise="normal"):
    def trial(seed):
        random = np.random.default_rng(seed)
        x = random.normal(size=(predictors, train + test))
        errors = (
            random.standard_t(3, train + test)
            if noise == "heavy"
            else random.normal(size=train + test)
        )
        frame = pl.DataFrame(
            dict(zip("abcdef", x, strict=False)) | {"y": 20 + 2 * x.sum(axis=0) + errors}
        )
        return "fail" in statuses(linmod.fit("y", frame[:train], test=frame[train:])).values()

    return trial


def sorted_units_pass(predictors):
    return lambda seed: passes(
        linmod.fit("y", noise_by_unit(seed, predictors).drop("id"), folds=10), *HONEST
    )


def drifting_walks_pass(seed):
    data = random_walks(seed).select(pl.all() + pl.int_range(300) / 2)
    return passes(linmod.fit("y", data, folds=10), *HONEST)


def lasso_of_walks_passes(seed):
    return passes(linmod.select("y", random_walks(seed), method="lasso", folds=5), "validation")


def signal_among_walks_is_missed(seed):
    data = random_walks(seed).with_columns(pl.col("y") + pl.col("a"))
    found = statuses(linmod.fit("y", data, folds=10))
    return any(found[name] != "pass" for name in HONEST)


def signal_in_units_is_missed(seed):
    data = noise_by_unit(seed, 3).with_columns(y=pl.col("y") + pl.col("x0"))
    return not passes(linmod.fit("y", data, cluster="id"), "significance")


def signal_in_time_is_missed(seed):
    found = statuses(linmod.fit("y", sound(seed).with_row_index("t"), time="t", folds=10))
    return any(found[name] != "pass" for name in HONEST)


# Each trial, with the largest share of runs in which it may come true.
TRIALS = {
    "random walks pass": (walks_pass, 0.10),
    "drifting random walks pass": (drifting_walks_pass, 0.10),
    "random walks pass under the lasso": (lasso_of_walks_passes, 0.10),
    "a relation between random walks is missed": (signal_among_walks_is_missed, 0.10),
    **{
        f"noise in sorted units passes, {n} predictors": (sorted_units_pass(n), 0.10)
        for n in (3, 15)
    },
    **{
        f"a correct model of {n} predictors fails on 15 rows": (
            correct_model_fails(15, 120, n),
            0.10,
        )
        for n in (1, 3, 5)
    },
    "a correct model fails with heavy tails": (correct_model_fails(280, 120, 3, "heavy"), 0.10),
    "a correct model fails on 5,000 test rows": (correct_model_fails(280, 5000, 3), 0.10),
    "a shift is called overfit": (called_overfit(1, 1), 0.05),
    "a doubled spread is called overfit": (called_overfit(0, 2), 0.05),
    "random walks pass with time": (walks_pass_with_time, 0.10),
    **{
        f"noise in units passes {name} with {role}, {count} predictors": (
            units_pass(name, role, count),
            0.10,
        )
        for name in HONEST
        for role, count in (("cluster", 15), ("unit", 15), ("unit", 3))
    },
    "two random walks pass with HAC": (series_pass_with_hac(300, 1, 1), 0.10),
    "five short random walks pass with HAC": (series_pass_with_hac(40, 4, 1), 0.10),
    "short noise passes with HAC and 10 lags": (series_pass_with_hac(80, 3, 0, 10), 0.10),
    "six random walks pass with HAC and 30 lags": (series_pass_with_hac(300, 5, 1, 30), 0.10),
    "unrelated autoregressions pass with HAC": (series_pass_with_hac(300, 2, 0.8), 0.10),
    "a signal among autoregressions is missed with HAC": (signal_with_hac_is_missed, 0.10),
    "a panel of walks passes with HAC": (panel_of_walks_passes(unit="firm", se="HAC"), 0.10),
    "a panel of walks passes with clusters": (panel_of_walks_passes(cluster="firm"), 0.10),
    "noise in clusters passes after a search": (units_pass_search, 0.10),
    "three interleaved random walks pass": (unnamed_panel_passes(), 0.10),
    "the same with time, and no unit": (unnamed_panel_passes(time="t"), 0.10),
    "noise in units passes validation with unit and time": (units_pass_in_time, 0.10),
    "copies of noise pass validation": (copies_pass, 0.10),
    "a sound model is doubted": (sound_is_doubted(None), 0.10),
    "the same, sorted by the response": (sound_is_doubted("y"), 0.10),
    "the same, sorted by a predictor": (sound_is_doubted("x1"), 0.10),
    "a shift is not named": (shift_is_missed, 0.10),
    "a doubled spread is not named": (spread_is_missed, 0.10),
    "a signal in 40 clusters is missed": (signal_in_units_is_missed, 0.10),
    "a signal in time is missed": (signal_in_time_is_missed, 0.10),
}


def share(name, runs):
    return sum(map(TRIALS[name][0], range(runs))) / runs


if __name__ == "__main__":
    for title in list(TRIALS)[slice(*map(int, sys.argv[1:] or [99]))]:
        print(f"{share(title, 200):6.1%}  {title}", flush=True)
