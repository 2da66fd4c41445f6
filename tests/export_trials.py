"""Seeded random formulas, whose exports must predict as the model does.

A long run, outside CI:  python tests/export_trials.py COUNT [sqlite duckdb postgres excel]
"""

import random
import re
import sys
import tempfile
from pathlib import Path

import engines
import numpy as np
import polars as pl

import linmod
from linmod.transforms import Transform


def table(rows, seed, wild):
    """With `wild`, it has zeros, negatives, far values and levels that training never saw."""
    chance = np.random.default_rng(seed)

    def some(values, *odd):
        values = list(values)
        for at in np.flatnonzero(chance.random(rows) < 0.2) if wild else ():
            values[at] = odd[chance.integers(len(odd))]
        return values

    def pick(*values, p=None):
        return [values[at] for at in chance.choice(len(values), rows, p=p)]

    frame = pl.DataFrame(
        {
            "x": some(chance.uniform(0.5, 9, rows).round(2), 0.0, -1.5, 25.0, 1.0, 2.675, None),
            "z": some(chance.normal(size=rows).round(3), 0.0, 0.15, -2.5, 0.5, 1e-9, None),
            "k": some(pick(1, 2, 3, 4, 7), 0, -3, 1000, None),
            "h": some(pick(0.1, 0.3, 1.5), 0.1 + 0.2, 0.7),
            "gap": [
                None if chance.random() < 0.2 else round(chance.gamma(3), 1) for _ in range(rows)
            ],
            "f": some(pick("a", "b", "Öl", "it's"), "A", "new", " b ", "NA", "", None),
            "g": some(pick("p", "q", "r", "s", None, p=[0.45, 0.35, 0.05, 0.03, 0.12]), "P", "a"),
            "flag": some(pick(True, False), None),
            "date": some(chance.integers(18_000, 19_000, rows).tolist(), -400, 11_016, None),
            "stamp": some(chance.integers(1.58e9, 1.6e9, rows).tolist(), 1_583_020_800, None),
        },
        strict=False,
    )
    return frame.with_columns(
        pl.col("date").cast(pl.Date),
        (pl.col("stamp") * 10**6).cast(pl.Datetime("us")),
        y=(3 + pl.col("x").abs().fill_null(1)) * pl.Series(chance.lognormal(0, 0.3, rows)),
        w=chance.uniform(0.5, 2, rows),
    )


TRAINING, NEW = table(240, 1, wild=False), table(60, 2, wild=True)

# N stands for a number, B for a condition, L for labels and D for a date.
GRAMMAR = {
    "N": [
        *(f"{name}(<N>)" for name in ("log", "log2", "log10", "log1p", "sqrt", "abs", "scale")),
        *(f"{name}(<N>)" for name in ("sin", "cos", "tan", "atan", "tanh", "asinh", "sign")),
        *(f"{name}(<N>)" for name in ("floor", "ceiling", "trunc", "round", "as.integer")),
        *(f"(<N> {sign} <N>)" for sign in ("+", "-", "*", "/", "%%", "%/%")),
        *(f"(<N> - {name}(x))" for name in ("mean", "sd", "median", "min", "max")),
        *(f"{name}(<D>)" for name in ("year", "quarter", "month", "day", "wday", "yday")),
        *("exp(<N> / 9)", "exp(-k)", "expm1(z)", "asin(z / 4)", "acos(<N> / 30)", "log(<N>, 3)"),
        *("round(<N>, 1)", "round(x, 2)", "(<N>^2)", "(<N>^-1)", "(<N>^1.5)", "pow(<N>, z)"),
        *("(k / 2)", "(x %% 0.1)", "(z %/% -0.3)", "(-<N>)", "np.square(<N>)", "center(<N>)"),
        *("ifelse(<B>, <N>, <N>)", "ifelse(<B>, <N>, NA)", "pmin(<N>, <N>)", "pmax(<N>, 1)"),
        *("pmax(<N>, gap, na.rm = TRUE)", "pmin(<N>, quantile(x, 0.9))", "as.numeric(<B>)"),
        *("as.numeric(factor(<L>))", "cut(<N>, 3, labels = FALSE)", "hour(stamp)", "minute(stamp)"),
        *("difftime(stamp, <D>, 'days')", "wday(<D>, week_start = 1)", "as.numeric(<D>)"),
        *("hour(with_tz(stamp, 'America/New_York'))", "week(<D>)", "isoweek(<D>)"),
    ],
    "B": [
        *(f"(<N> {sign} 2)" for sign in ("<", "<=", ">", ">=", "==", "!=")),
        *("(<B> & <B>)", "(<B> | <B>)", "(!<B>)", "is.na(<N>)", "is.na(<L>)", "(<N> > <N>)"),
        *("(is.na(gap) | gap > 2)", "(<L> == 'a')", "(f != g)", "(<L> %in% c('b', 'p', '2'))"),
        *("(k %in% c(1, 7, NA))", "(<D> >= '2020-03-01')", "(k %in% seq(1, 4, 2))"),
    ],
    "L": [
        *("factor(k)", "factor(h)", "as.character(<L>)", "tolower(<L>)", "toupper(<L>)", "C(<B>)"),
        *("cut(<N>, 3)", "cut(<N>, c(-Inf, 1, 2, Inf))", "cut(x, c(1, 4, 8), right = FALSE)"),
        *("cut(x, quantile(x), include.lowest = TRUE)", "cut(gap, c(1, 2, 5), c('lo', 'hi'))"),
        *("ifelse(<B>, <L>, 'none')", "interaction(<L>, flag)", "interaction(h, <L>)"),
        *("factor(k, levels = c(2, 1, 3), labels = c('u', 'v', 'u'))", "factor(year(<D>))"),
        *("month(<D>, label = TRUE)", "wday(<D>, TRUE)", "factor(g, levels = c('q', 'p'))"),
    ],
    "D": ["as.Date(stamp)", "as.Date(k, origin = '2020-02-27')", "(date + 45)"],
    "V": [
        *["I(<N>)", "I(<N>)", "I(<B>)", "<L>", "<L>"] * 3,
        *("poly(<N>, 3)", "poly(<N>, 2, raw = TRUE)", "ns(<N>, 3)", "bs(<N>, 5)", "curve(<N>, 3)"),
        *("bs(x, knots = c(3, 3, 6), degree = 2)", "ns(x, 2, Boundary.knots = range(x))", "<D>"),
        *("C(<L>, Sum())", "C(<L>, Helmert())", "C(f, Treatment('b'))", "relevel(<L>, 2)"),
        *(
            "lump(<L>, 20)",
            "ramp(<N>, c(1, 4), c(3, 2))",
            "among(f, c('a', 'Öl'))",
            "i(k, ref = 3)",
            "fourier(date, 2, period = 'week')",
        ),
    ],
    "T": ["<V>", "<V>", "<V>", "<V> * <V>", "<V>:<V>", "<V> + offset(<N>)"],
}
COLUMNS = {"N": ["x", "x", "z", "k", "gap"], "B": ["flag"], "L": ["f", "g"], "D": ["date", "stamp"]}
EFFECTS = ["f", "g", "k", "h + flag", "f:flag", "k:g + f", "flag:h"]
OPTIONS = [{}, {}, {"missing": "indicate"}, {"missing": "indicate", "lump": 15}]
OPTIONS += [{"weights": "w"}, {"penalty": 0.05, "missing": "indicate"}]


def _aliased(model):
    """Beside absorbed effects, that is refused."""
    return model._fit.design.absorbed and model.coefficients["estimate"].has_nulls()


def random_model(seed):
    """The first formula from this seed that can be fitted."""
    chance = random.Random(seed)

    def expanded(symbol, depth):
        plain = symbol in COLUMNS and (depth > 3 or chance.random() < 0.12 * depth)
        template = chance.choice(COLUMNS[symbol] if plain else GRAMMAR[symbol])
        if template.startswith("(") and symbol == "D":
            template = f"I{template}"
        return re.sub("<([A-Z])>", lambda found: expanded(found[1], depth + 1), template)

    while True:
        response = chance.choice(["y", "y", "log(y)", "sqrt(y)", "log10(y + 1)"])
        terms = [expanded("T", 0) for _ in range(chance.randint(1, 3))]
        formula = f"{response} ~ {' + '.join(terms)}{chance.choice([''] * 5 + [' - 1'])}"
        if seed % 5 == 4:
            formula += " | " + chance.choice(EFFECTS)
        try:
            model = linmod.fit(formula, TRAINING, **chance.choice(OPTIONS))
        except linmod.LinmodError:
            continue
        if model.n - model.df_residual < 80 and not _aliased(model):
            return model


def functions_of(model):
    nodes = (node for root in model._fit.design.terms.nodes for node in root.walk())
    return {node.function for node in nodes if isinstance(node, Transform)}


def covering(functions, least):
    """The models of the first seeds, and of later ones that bring in one more function."""
    models, lacking = [], set(functions)
    for seed in range(1000):
        model = random_model(seed)
        if seed < least or lacking & functions_of(model):
            models.append(model)
            lacking -= functions_of(model)
        if seed >= least and not lacking:
            return models
    raise AssertionError(f"GRAMMAR never gives {lacking}")


def auto_models():
    """On each scale of the response, with curves, gaps, dates and interactions to find."""
    rows = table(600, 3, wild=False)
    x, z, noise = pl.col("x"), pl.col("z"), np.random.default_rng(4).normal(0, 0.1, 600)
    signal = x.sin() + z * (pl.col("f") == "a") + z * x / 9 + pl.col("gap").fill_null(9) / 5
    signal += pl.col("date").dt.weekday() / 5 + pl.col("flag") + pl.Series(noise)
    responses = (signal, signal.exp(), signal > signal.median())
    return [linmod.auto("y ~ . - w", rows.with_columns(y=y), folds=None).model for y in responses]


def expected(model, rows):
    values = model.predict_table(rows, not_na=1000).select(pl.col("^fit.*$")).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def disagreement(got, want, digits=10):
    """The rows that differ in the first digits. Near zero, those of a typical prediction."""
    assert got.shape == want.shape
    typical = np.ma.median(np.ma.masked_invalid(np.abs(want)), axis=0).filled(0)
    close = np.abs(got - want) <= 10.0**-digits * np.maximum(np.abs(want), typical)
    wrong = ~(close | (np.isnan(got) & np.isnan(want))).all(axis=1)
    return [(int(at), got[at].tolist(), want[at].tolist()) for at in np.flatnonzero(wrong)]


def has_ten_digits(model, rows):
    """Where terms nearly cancel, the last bits of an input move `predict`'s own tenth digit.

    Two programs that round a logarithm or a spline differently then cannot agree on that digit.
    """
    nudged = rows.with_columns(pl.col("x", "z", "gap") * (1 + 2**-50))
    plain, moved = expected(model, rows), expected(model, nudged)
    slight = np.abs(moved - plain) < 1e-7 * np.abs(plain)  # not a step, as floor() takes
    return not disagreement(np.where(slight, moved, plain), plain)


def _wrong(model, got, rows):
    want = expected(model, rows)
    wrong = disagreement(got, want)
    return disagreement(got, want, 8) if wrong and not has_ten_digits(model, rows) else wrong


def in_database(database, models, rows):
    """For each model that can be exported, the rows on which it disagrees."""
    database.store(rows)
    for model in models:
        if database.dialect != "sqlite" or "with_tz" not in model.formula:
            yield model, _wrong(model, database.predict(model), rows)


def in_workbooks(folder, models, rows):
    # A spreadsheet holds fifteen digits, so nobody can type 0.1 + 0.2 as another level than 0.3.
    rows = rows.with_columns(pl.col("h").round(15))
    models = [model for model in models if "with_tz" not in model.formula]
    paths = [folder / f"{at}.xlsx" for at in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        model.to_excel(path)
        engines.type_into(path, rows)
    for model, path in zip(models, engines.converted(paths, folder), strict=True):
        yield model, _wrong(model, engines.read_predictions(path), rows)


def _report(name, outcomes):
    outcomes = list(outcomes)
    for model, wrong in outcomes:
        if wrong:
            print(f"{name}: {model.formula}\n  {len(wrong)} rows, as {wrong[0]}")
    print(f"{name}: {sum(not wrong for _, wrong in outcomes)} of {len(outcomes)} agree", flush=True)


if __name__ == "__main__":
    fitted = list(map(random_model, range(int(sys.argv[1])))) + auto_models()
    print(f"{sum(not has_ten_digits(model, NEW) for model in fitted)} models have only 8 digits")
    for engine in sys.argv[2:] or ("sqlite", "duckdb", "postgres", "excel"):
        if engine == "excel":
            with tempfile.TemporaryDirectory() as scratch:
                _report(engine, in_workbooks(Path(scratch), fitted, NEW))
        else:
            with engines.database(engine) as opened:
                _report(engine, in_database(opened, fitted, NEW))
