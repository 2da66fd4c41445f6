"""What the tests share: the reference files, a comparison of results, and exact least squares."""

import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import linmod

ROOT = Path(__file__).parent.parent
TRAIN, TEST = (str(ROOT / "tests" / "reference" / f"{name}.csv") for name in ("train", "test"))
CARSEATS, CARSEATS_TRAIN, CARSEATS_TEST = (
    str(ROOT / "examples" / f"carseats{part}.csv") for part in ("", "_train", "_test")
)
R = json.loads((ROOT / "tests" / "reference" / "answers.json").read_text())


# These are differences that can cancel to rounding noise, which differs between processors. Each
# is judged on the scale of a figure that stands beside it.
SCALES = {"bias": "rmse", "difference": "upper"}


def assert_matches(got, want, rel=1e-9, at="result"):
    """`got` holds all of `want`; it may have more keys."""
    if isinstance(want, dict):
        for key, value in want.items():
            if isinstance(value, float) and (scale := want.get(SCALES.get(key))):
                assert got[key] == pytest.approx(value, rel=rel, abs=rel * abs(scale)), at
            else:
                assert_matches(got[key], value, rel, f"{at}.{key}")
    elif isinstance(want, list):
        assert len(got) == len(want), at
        for index, (one, other) in enumerate(zip(got, want, strict=True)):
            assert_matches(one, other, rel, f"{at}[{index}]")
    elif isinstance(want, float) or (type(want) is int and isinstance(got, float)):
        assert got == pytest.approx(want, rel=rel, abs=0 if want else 1e-12), at
    else:
        assert got == want, at


def figures(model):
    """What must not depend on how the rows arrived."""
    values = model.to_dict()
    keys = ("n", "df_residual", "sigma", "r_squared", "aic", "f_statistic")
    rows = [[row["estimate"], row["std_error"]] for row in values["coefficients"]]
    return {**{key: values[key] for key in keys}, "coefficients": rows}


def refusal(call, *arguments, **options):
    with pytest.raises(linmod.LinmodError) as caught:
        call(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def assert_holds(text, *words):
    assert [word for word in words if word not in text] == [], text


def gaussian(rows, columns, seed=0, effects=None):
    random = np.random.default_rng(seed)
    x = random.normal(size=(columns, rows))
    effects = np.arange(columns) % 2 if effects is None else effects
    return {"y": effects @ x + random.normal(size=rows), **{f"x{i}": c for i, c in enumerate(x)}}


class Exact:
    """Least squares in rational arithmetic, on float64 inputs taken as exact."""

    def __init__(self, columns, response, weights=None):
        scaled = [_as_integers(column) for column in (*columns, response)]
        w, unit = _as_integers(np.ones(len(response)) if weights is None else weights)
        gram = [[(a * w).dot(b) * ua * ub * unit for b, ub in scaled] for a, ua in scaled]
        size = len(columns)
        rows = [[*gram[i], *(Fraction(i == j) for j in range(size))] for i in range(size)]
        for i in range(size):
            rows[i] = [value / rows[i][i] for value in rows[i]]
            for j in set(range(size)) - {i}:
                rows[j] = [a - rows[j][i] * b for a, b in zip(rows[j], rows[i], strict=True)]
        self.beta = [row[size] for row in rows]
        self.inverse = [row[size + 1 :] for row in rows]
        self.rss = gram[-1][-1] - sum(b * g for b, g in zip(self.beta, gram[-1], strict=False))
        variance = self.rss / (len(response) - size)
        self.estimates = [float(b) for b in self.beta]
        self.std_errors = [math.sqrt(variance * self.inverse[i][i]) for i in range(size)]
        self.sigma = math.sqrt(variance)

    def predict(self, row):
        return float(sum(b * Fraction(x) for b, x in zip(self.beta, row, strict=True)))

    def leverage(self, row):
        x = [Fraction(value) for value in row]
        size = range(len(x))
        return float(sum(x[i] * self.inverse[i][j] * x[j] for i in size for j in size))

    def check(self, model, rel):
        table = model.coefficients
        assert table["estimate"].to_list() == pytest.approx(self.estimates, rel=rel, abs=0)
        assert table["std_error"].to_list() == pytest.approx(self.std_errors, rel=rel, abs=0)
        assert model.sigma == pytest.approx(self.sigma, rel=rel, abs=0)


def _as_integers(values):
    """Python integers and the power of two that they are multiples of."""
    fractions, exponents = np.frexp(np.asarray(values, dtype=float))
    least = int(exponents.min())
    whole = (fractions * 2**53).astype(np.int64).astype(object)
    return whole << (exponents - least).astype(object), Fraction(2) ** (least - 53)


def still_holding(value, *mended):
    """What an older version answered, less its sentences and the figures that were `mended`.

    A saved model keeps its figures, and is told of in today's words.
    """
    if isinstance(value, dict):
        kept = value.keys() - {"notes", "sentence", "remedy", "verdicts", *mended}
        return {key: still_holding(value[key], *mended) for key in kept}
    return [still_holding(one, *mended) for one in value] if isinstance(value, list) else value
