"""The library as a Python user meets it, and the layout as a contributor does."""

import doctest
import inspect
import json
import os
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from helpers import CARSEATS, ROOT, TEST, TRAIN, assert_holds, gaussian

import linmod
from linmod.cli.arguments import all_flags, as_flags
from linmod.io import ReadArguments
from linmod.transforms import elementwise, table

SOURCE = ROOT / "src" / "linmod"
FUNCTIONS = [getattr(linmod, name) for name in linmod.__all__ if name.islower()]
METHODS = [
    method
    for name, method in inspect.getmembers(linmod.Model, inspect.isfunction)
    if not name.startswith("_")
]


@pytest.mark.parametrize("function", [*FUNCTIONS, *METHODS], ids=lambda one: one.__name__)
def test_help_explains_every_parameter(function):
    names = set(inspect.signature(function).parameters) - {"self"}
    if "reading" in names:
        names = names - {"reading"} | set(ReadArguments.__annotations__)
    text = inspect.getdoc(function)
    assert text
    assert [name for name in names if f"\n{name}\n" not in text and f"`{name}`" not in text] == []


@pytest.mark.slow
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda one: one.__name__)
def test_the_example_in_help_runs(function, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(function.__doc__, {"linmod": linmod}, "", "", 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)


def test_a_type_checker_sees_the_names_that_python_does():
    declared = re.findall(r" import \w+ as (\w+)", (SOURCE / "__init__.py").read_text())
    assert sorted(declared) == linmod.__all__


@pytest.mark.slow
def test_mypy_rejects_a_users_slips(tmp_path):
    lines = [
        "import linmod",
        "model: linmod.Model = linmod.select('y', 'a.csv', method='forward').model",
        "linmod.fitt('y', 'a.csv')",
        "linmod.select('y', 'a.csv', method='backwards')",
        "linmod.fit('y', 'a.csv', se='HC9')",
        "model.params",
    ]
    (tmp_path / "user.py").write_text("\n".join(lines))
    words = [sys.executable, "-m", "mypy", "--follow-imports=silent", "user.py"]
    environment = {**os.environ, "MYPYPATH": str(SOURCE.parent)}
    said = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert re.findall(r"user.py:(\d): error", said.stdout) == ["3", "4", "5", "6"]


def test_results_are_of_the_exported_classes():
    model, chosen = linmod.fit("Sales", CARSEATS, folds=3), linmod.select("Sales", CARSEATS)
    assert type(model.validation) is type(chosen.validation) is linmod.Validation
    assert type(model.evaluate(CARSEATS)) is linmod.Evaluation
    assert type(model.diagnose(CARSEATS)) is linmod.Diagnosis
    assert type(linmod.describe(CARSEATS)) is linmod.Description
    for result in (model.validation, chosen.validation, chosen.steps, chosen.stopped):
        assert str(result) != object.__repr__(result)
        assert "<" in result._repr_html_()
        json.dumps(result.to_dict(), allow_nan=False)
    assert str(model.summary()) == str(model)


@pytest.mark.parametrize(
    ("habit", "ours"),
    [
        ("params", 'coefficients["estimate"]'),
        ("coef_", 'coefficients["estimate"]'),
        ("resid", "residuals(data)"),
        ("rsquared", "r_squared"),
    ],
)
def test_a_habit_gets_our_name(habit, ours):
    data = gaussian(30, 2)
    for result, path in (
        (linmod.fit("y", data), ours),
        (linmod.select("y", data), f"model.{ours}"),
    ):
        with pytest.raises(AttributeError) as caught:
            getattr(result, habit)
        assert str(caught.value).endswith(f".{path}")
        assert eval(f"result.{path}", {"result": result, "data": data}) is not None


def test_residuals_are_actual_less_predicted(either_path):
    model = linmod.fit("log(y) ~ x + f + gap + offset(I(u/100))", TRAIN, weights="w")
    actual = np.log(pl.read_csv(TEST, null_values="NA")["y"].to_numpy())
    want = actual - model.predict(TEST)
    assert 0 < np.isnan(want).sum() < len(want)
    np.testing.assert_allclose(model.residuals(TEST), want, atol=1e-13)


def test_advice_becomes_flags():
    advice = 'Use missing="indicate", na=["-9", "a b"], criteria=False or sep=; not \'x na=3\'.'
    assert as_flags(advice, all_flags()) == (
        "Use --missing indicate, --na=-9 --na 'a b', --no-criteria or --sep; not 'x na=3'."
    )


def test_a_new_function_of_one_number_is_one_line(monkeypatch, tmp_path):
    monkeypatch.setitem(elementwise.FUNCTIONS, "cbrt", np.cbrt)
    monkeypatch.setitem(table.TRANSFORMS, "cbrt", elementwise.Elementwise)
    linmod.fit("y ~ cbrt(x)", {"x": [1, 8, 27], "y": [3, 5, 7]}).save(tmp_path / "model.json")
    assert linmod.load(tmp_path / "model.json").predict({"x": [64]}) == pytest.approx([9])


def test_only_estimators_look_inside_a_solution():
    inside = {
        path.relative_to(SOURCE).parts[0]
        for path in SOURCE.rglob("*.py")
        if re.search(r"(?<!linalg)\.solution\b", path.read_text(encoding="utf-8"))
    }
    assert inside <= {"estimators", "linalg", "model_file"}


def test_a_model_file_names_no_folder(tmp_path):
    folder = tmp_path / "secret project"
    folder.mkdir()
    (folder / "a.csv").write_text("Title\n\ny,x,g\n1,1,a\n2,3,a\n4,4,a\n3,7,a\n9,2,b\n")
    for data in (folder / "a.csv", str(folder / "*.csv"), [folder / "a.csv"]):
        linmod.fit("y", data, se="HC3", test=folder / "a.csv").save(tmp_path / "model.json")
        text = (tmp_path / "model.json").read_text()
        assert_holds(text, "row 8 of a.csv", "above the table in a.csv")
        assert "secret" not in text


def test_a_report_does_not_overwrite_its_model(tmp_path):
    linmod.fit("y ~ x", TRAIN).save(tmp_path / "model.json")
    with pytest.raises(linmod.LinmodError, match="is an input"):
        linmod.load(tmp_path / "model.json").report(tmp_path / "model.json", TRAIN)
