"""Writes the file that a name asks for: KIND-ROWS-COLUMNS.csv or .parquet."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl


def chunk(kind, rows, columns, seed):
    """Gaussian columns, every other one with an effect."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(columns, rows))
    effects = 1.0 - np.arange(columns) % 2
    if kind == "correlated":
        x, effects = (x + random.normal(size=rows)) / np.sqrt(2), effects / 10
    data = {"y": effects @ x + random.normal(size=rows)}
    data |= {f"x{index}": column for index, column in enumerate(x)}
    if kind == "events":
        data["y"] = 1.0 * (random.logistic(size=rows) < effects @ x / 2)
    if kind == "curved":  # bends and interactions, on a log scale
        data["y"] += np.sin(2 * x[1]) + x[0] * x[2] + np.abs(x[3]) + x[4] * np.tanh(x[5])
        data["y"] = np.exp(data["y"] / 5)
    if count := {"factor": 500, "wide_factor": 2000, "levels": 3000}.get(kind):
        codes = random.integers(count, size=rows)
        data["y"] += np.sin(codes)
        data["g"] = pl.Series([f"level{code:03}" for code in range(count)]).gather(codes)
    return pl.DataFrame(data)


def write(path):
    kind, rows, columns = path.stem.split("-")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        parts = []
        for start in range(0, int(rows), 10**6):
            parts.append(Path(folder, f"{start}.arrow"))
            chunk(kind, min(10**6, int(rows) - start), int(columns), start).write_ipc(parts[-1])
        whole = Path(folder, path.name)
        if path.suffix == ".csv":
            pl.scan_ipc(parts).sink_csv(whole, float_precision=6)
        else:
            pl.scan_ipc(parts).sink_parquet(whole)
        whole.rename(path)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
