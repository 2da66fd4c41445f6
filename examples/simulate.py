"""Writes houses.csv and fleet.sqlite beside this file."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

FOLDER = Path(__file__).parent
random = np.random.default_rng(1)

count = 400
district = random.integers(3, size=count)
area = np.round(random.lognormal(4.8, 0.3, count))
age, garage = random.integers(80, size=count), random.random(count) < 0.6
logs = 8.7 + 0.8 * np.log(area) - 0.004 * age + 0.07 * garage + np.array([0.25, 0, -0.1])[district]
houses = {
    "id": 1001 + np.arange(count),
    "price": np.round(np.exp(logs + random.normal(0, 0.12, count)), -2).astype(int),
    "area": area.astype(int),
    "age": age,
    "garage": np.where(garage, "yes", "no"),
    "district": np.array(["Centre", "Harbour", "Mill"])[district],
}
pl.DataFrame(houses).write_csv(FOLDER / "houses.csv")

count = 1200
day = np.datetime64("2024-04-01") + np.sort(random.integers(365, size=count))
late = day >= np.datetime64("2025-01-01")
km = np.round(random.gamma(6, 3 + late, count), 1)
stops, van = 1 + random.poisson(4, count), random.random(count) < 0.7
minutes = 12 + 1.5 * km + (4 + 1.5 * late) * stops - 5 * van + random.normal(0, 4, count)
columns = (day.astype(str), km, stops, np.where(van, "van", "truck"), np.round(minutes, 1))
(FOLDER / "fleet.sqlite").unlink(missing_ok=True)
with closing(sqlite3.connect(FOLDER / "fleet.sqlite")) as database, database:
    database.execute(
        "CREATE TABLE trips (day TEXT, km REAL, stops INT, vehicle TEXT, minutes REAL)"
    )
    rows = zip(*(one.tolist() for one in columns), strict=True)
    database.executemany("INSERT INTO trips VALUES (?, ?, ?, ?, ?)", rows)
