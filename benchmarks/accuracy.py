"""Correct digits beside the peers:  python benchmarks/accuracy.py [CONFORMANCE_FOLDER]

The generated problems are judged by exact rational arithmetic. With the conformance folder, NIST's
Statistical Reference Datasets are judged by their certified values too. A figure is the fewest
correct digits among the coefficients; a dropped or zeroed coefficient has none.
"""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import HERE, RSCRIPT, peers_python, print_row

import linmod

sys.path.append(str(HERE.parent / "tests"))
from helpers import Exact

IN_PYTHON = """
import sys, warnings, numpy as np, statsmodels.api as sm
from sklearn.linear_model import LinearRegression
warnings.simplefilter("ignore")
table, intercept = np.loadtxt(sys.argv[1], delimiter=",", ndmin=2), sys.argv[2] == "1"
y, x = table[:, 0], table[:, 1:]
print(*sm.OLS(y, np.c_[np.ones((len(y), intercept * 1)), x]).fit().params)
model = LinearRegression(fit_intercept=intercept).fit(x, y)
print(*[model.intercept_] * intercept, *model.coef_)
"""
IN_R = """
a <- commandArgs(TRUE); table <- read.csv(a[1], header = FALSE)
b <- coef(lm(as.formula(paste("V1 ~ . +", a[2])), table)); b[is.na(b)] <- NaN
cat(sprintf("%.17g", b), "\\n")
"""


def generated():
    random = np.random.default_rng(0)
    noise = random.normal(size=10**6)
    price, rate = random.uniform(1e5, 9e5, 100), random.uniform(0.04, 0.06, 100)
    year = np.sort(random.integers(2000, 2021, 10**6)).astype(float)
    t = 1.76e9 + np.sort(random.uniform(0, 60, 10**6))
    problems = {
        "a rate beside a price": ([price, rate], 2e-5 * price - 300 * rate + noise[:100]),
        "cubic in calendar year, 1M rows": (
            [year, year**2, year**3],
            0.05 * (year - 2010) ** 3 + noise,
        ),
        "a minute of timestamps, 1M rows": ([t], 0.25 * (t - 1.76e9) + noise),
    }
    for name, (columns, y) in problems.items():
        yield name, columns, y, True, Exact([np.ones(len(y)), *columns], y).estimates


def nist(folder):
    for case in json.loads((folder / "cases" / "nist.json").read_text()):
        table, intercept = (
            pl.read_csv(folder / case["data"]).cast(float),
            "0 +" not in case["formula"],
        )
        certified = [row["estimate"] for row in case["expect"]["coefficients"]]
        columns = list(table.drop("y").to_numpy().T)
        if len(columns) == 1:
            columns = [columns[0] ** power for power in range(1, len(certified) - intercept + 1)]
        yield f"NIST {Path(case['data']).stem}", columns, table["y"], intercept, certified


def digits(got, want):
    error = max(abs(a - b) / abs(b) if a == a else 1 for a, b in zip(got, want, strict=True))
    return f"{min(max(-math.log10(error or 1e-99), 0), 15):z.1f}"


def main(folder=None):
    python = peers_python()
    print_row("problem", "linmod", "statsmodels", "scikit-learn", "R")
    for name, columns, y, intercept, want in [
        *generated(),
        *(nist(Path(folder)) if folder else ()),
    ]:
        table = pl.DataFrame({"y": y, **{f"x{i}": column for i, column in enumerate(columns)}})
        model = linmod.fit(f"y ~ . + {int(intercept)}", table)
        answers = [model.coefficients["estimate"].to_numpy()]
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            table.write_csv(file.name, include_header=False)
            for program in [[python, "-c", IN_PYTHON], *[[RSCRIPT, "-e", IN_R]] * bool(RSCRIPT)]:
                printed = subprocess.check_output(
                    [*program, file.name, str(int(intercept))], text=True
                )
                answers += [list(map(float, line.split())) for line in printed.splitlines()]
        print_row(name, *(digits(got, want) for got in answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
