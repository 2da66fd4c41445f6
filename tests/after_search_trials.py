"""Seeded trials of the p-values after a search. The tests hold a few runs to their goals.

The docs' figures:  python tests/after_search_trials.py
"""

import itertools
import sys
from typing import NamedTuple

import numpy as np

import linmod

ROWS, TERMS, REAL = 100, 10, ("x0", "x1")


class Tally(NamedTuple):
    plain: list[float]  # of the null terms that were kept, as is the next
    after: list[float]
    factor: list[float]  # after the search, of the null factor alone
    real: list[float]  # 1 for a real term that was not kept


def table(seed, correlation, factor):
    """Two terms have a t near 8 in the full model, and the other eight no effect."""
    random = np.random.default_rng(seed)
    shared = np.sqrt(correlation) * random.normal(size=ROWS)
    x = shared + np.sqrt(1 - correlation) * random.normal(size=(TERMS, ROWS))
    data = {f"x{index}": column for index, column in enumerate(x)}
    columns = [np.ones(ROWS), *x]
    if factor:  # the last term, cut into four levels
        levels = np.digitize(columns.pop(), [-0.67, 0, 0.67])
        data[f"x{TERMS - 1}"] = np.array(list("abcd"))[levels]
        columns += [levels == level for level in (1, 2, 3)]
    design = np.column_stack(columns)
    errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal()[1:3])
    return {"y": 8 * errors @ x[:2] + random.normal(size=ROWS), **data}


def trial(method, correlation, factor, runs):
    tally = Tally([], [], [], [])
    for seed in range(runs):
        chosen = linmod.select("y", table(seed, correlation, factor), method=method, folds=None)
        if chosen.after_search is None:  # one sound table in a hundred seems to have dependent rows
            continue
        after = {row["term"]: row["p_value"] for row in chosen.after_search}
        tally.real.extend(after.get(term, 1.0) for term in REAL)
        for row in chosen.model.drop1().terms:
            if row.term not in REAL:
                tally.plain.append(row.p_value)
                tally.after.append(after[row.term])
                tally.factor.extend([after[row.term]] * (row.df > 1))
    return tally


def null_factor(runs):
    """Its p-values when kept, by a lenient search, so that there are many."""
    found = []
    for seed in range(runs):
        random = np.random.default_rng(seed + 10**6)
        x = random.normal(size=(2, ROWS)) + random.normal(size=ROWS)
        levels = np.array(list("abcd"))[np.digitize(x[1], [-1, 0, 1])]
        data = {"y": random.normal(size=ROWS), "a": x[0], "g": levels}
        chosen = linmod.select("y", data, remove=0.4, folds=None)
        found += [row["p_value"] for row in chosen.after_search or () if row["term"] == "g"]
    return found


def below(values, limit):
    return float(np.mean(np.array(values) < limit))


if __name__ == "__main__":
    runs, factors = int(sys.argv[1]) if sys.argv[1:] else 1000, []
    print("search, correlation, factor, null terms kept, plain, after the search, real terms")
    for method, correlation, factor in itertools.product(
        ("backward", "forward"), (0, 0.5), (False, True)
    ):
        found = trial(method, correlation, factor, runs)
        shares = below(found.plain, 0.05), below(found.after, 0.05), below(found.real, 0.001)
        factors += found.factor
        print(
            method, correlation, factor, len(found.after), *(f"{s:.1%}" for s in shares), flush=True
        )
    print(f"The factor alone: kept {len(factors)} times, {below(factors, 0.05):.1%} below 0.05")
    alone = null_factor(runs * 3 // 2)
    print(f"Beside one number: kept {len(alone)} times, {below(alone, 0.05):.1%} below 0.05")
