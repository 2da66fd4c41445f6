"""A logistic fit beside its peers, and its memory on a long file:  python benchmarks/families.py

The parts are fit and memory; the default is both. The data takes about 3.5 GB in benchmarks/.data.
"""

import statistics
import sys
import time

from harness import LINMOD, data_file, peers_python, print_row, self_timed, whole_process


def timed(name, path):
    """Each gets its rows in memory, in the form that it takes. Only linmod also finds errors."""
    import polars as pl

    table = pl.read_parquet(path).rechunk()
    x, y = (
        table.drop("y").to_numpy(order="fortran" if name == "glum" else "c"),
        table["y"].to_numpy(),
    )
    if name == "linmod":
        import linmod

        def job():
            return linmod.fit("y ~ .", table, family="binomial").coefficients
    elif name == "glum":
        from glum import GeneralizedLinearRegressor

        def job():
            return GeneralizedLinearRegressor(family="binomial", alpha=0).fit(x, y)
    else:
        from sklearn.linear_model import LogisticRegression

        def job():
            return LogisticRegression(C=float("inf"), solver="newton-cholesky").fit(x, y)

    times = []
    for _ in range(6):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    print(statistics.median(times[1:]))


def fit():
    path, peers = data_file("events-1000000-20.parquet"), peers_python()
    runners = {"linmod": sys.executable, "glum": peers, "scikit-learn": peers}
    seconds = [self_timed([python, __file__, "--", name, path]) for name, python in runners.items()]
    print_row("logistic, seconds", *runners, "to the faster")
    print_row("1M x 20", *(f"{one:.2f}" for one in seconds), f"{seconds[0] / min(seconds[1:]):.2f}")


def memory():
    path = data_file("events-20000000-20.parquet")
    seconds, megabytes = whole_process([LINMOD, "fit", "y ~ .", path, "--family", "binomial"])
    print_row("logistic on 20M x 20 of Parquet", f"{seconds:.0f} s", f"{megabytes:.0f} MB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--"]:
        timed(*sys.argv[2:])
    else:
        for part in sys.argv[1:] or ("fit", "memory"):
            {"fit": fit, "memory": memory}[part]()
