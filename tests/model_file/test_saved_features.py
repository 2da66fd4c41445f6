"""Files of format 2 and later, for the parts that format 1 lacks, open whole.

To add the files of a new format:  PYTHONPATH=tests python tests/model_file/test_saved_features.py
"""

import json

import polars as pl
import pytest
from helpers import ROOT, assert_matches, still_holding

import linmod
from linmod.model_file.schema import FORMAT_VERSION

FOLDER = ROOT / "tests" / "saved" / "features"
PANEL, ROWS = (
    pl.read_csv(ROOT / "tests" / "reference" / f"{name}.csv", null_values="NA")
    for name in ("panel", "formulas_train")
)
CURVED = ROWS.select("x", "z", "f", "gap", "date", y=(pl.col("x") / 5).sin().exp() * pl.col("y"))
TRANSFORMS = (
    "sqrt(y) ~ ns(x, 3) + bs(z, df = 4) + cut(v, 3) + C(f, Sum) + I(u > median(u)) "
    "+ month(date) + ifelse(is.na(gap), 0, gap)"
)
BY_FIRM = {"time": "year", "unit": "firm"}

# Each model's rows, and how it is made from them.
MODELS = {
    "transforms": (ROWS, lambda rows: linmod.fit(TRANSFORMS, rows, folds=5)),
    "search": (ROWS, lambda rows: linmod.select("y ~ x + z + v + f + g", rows).model),
    "lasso": (ROWS, lambda rows: linmod.select("y ~ x * f + z + v", rows, method="lasso").model),
    "auto": (CURVED, lambda rows: linmod.auto("y", rows).model),
    "lags": (PANEL, lambda rows: linmod.fit("diff(y) ~ lag(x) + z", rows, se="HAC", **BY_FIRM)),
    "effects": (
        PANEL,
        lambda rows: linmod.fit("y ~ x + z | firm + year", rows, cluster=["firm", "year"]),
    ),
}


MENDED = {("lasso", 2): ["se"], ("auto", 2): ["se"], ("effects", 2): ["f_p_value"]}


def answers_of(model, rows):
    table = model.predict_table(rows, interval="prediction").head(12)
    return {
        "predictions": table.to_dict(as_series=False),
        "model": model.to_dict(),
        "test": model.evaluate(rows.head(100)).to_dict()["test"],
    }


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_a_saved_model_answers_as_the_version_that_wrote_it(name, version, tmp_path):
    old, rows = linmod.load(FOLDER / f"{name}-v{version}.json"), MODELS[name][0]
    then = json.loads((FOLDER / f"{name}-v{version}.answers").read_text())
    assert_matches(
        answers_of(old, rows), still_holding(then, *MENDED.get((name, version), ())), 1e-8
    )
    old.save(tmp_path / "again.json")
    assert answers_of(linmod.load(tmp_path / "again.json"), rows) == answers_of(old, rows)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for title, (data, make) in MODELS.items():
        path, made = FOLDER / f"{title}-v{FORMAT_VERSION}.json", make(data)
        with open(path.with_suffix(".answers"), "x") as file:  # released files are never rewritten
            json.dump(answers_of(made, data), file)
        made.save(path)
