"""What a refusal or a finding advises is typed here, and must work."""

import re

import numpy as np
import polars as pl
import pytest
from helpers import assert_holds, assert_matches, figures, gaussian, refusal
from test_functions import TRAIN

import linmod
from linmod.errors import nearest
from linmod.transforms.table import INSTEAD, SPELLINGS, TRANSFORMS

ROWS = pl.read_csv(TRAIN, null_values="NA", try_parse_dates=True)


def calls_in(text):
    """The outermost calls that a sentence holds."""
    found, end = [], 0
    for start in re.finditer(r"[\w.]+\((?!\))", text):
        if start.start() >= end:
            depths = np.cumsum([(c == "(") - (c == ")") for c in text[start.end() :]])
            end = start.end() + int(np.argmax(depths < 0)) + 1
            found.append(text[start.start() : end])
    return found


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("lgo", "log"),
        ("logg", "log"),
        ("sqr", "sqrt"),
        ("factr", "factor"),
        ("ifelese", "ifelse"),
        ("Log", "log"),
    ]
    + [("as_date", "as.Date"), ("meduan", "median"), ("hc3", "HC3"), ("backwards", "backward")]
    + [(word, None) for word in ("lead", "HAC", "HC4", "aicc", "x21", "sinh", "female", "max_t")],
)
def test_only_a_typing_slip_gets_a_spelling(typed, meant):
    choices = [*TRANSFORMS, "HC0", "HC3", "aic", "backward", "x12", "male", "min_t"]
    assert nearest(typed, choices) == meant
    assert nearest("median", ["mean"]) is nearest("bs", ["abs"]) is None


def test_an_unknown_choice_gets_the_list():
    message = refusal(linmod.fit, "y ~ x", ROWS, se="HC4")
    assert "Did you mean" not in message
    assert_holds(message, "HC0", "HC3")


@pytest.mark.parametrize("advice", dict.fromkeys(INSTEAD.values()))
def test_what_to_use_in_place_of_a_function_works(advice):
    function = next(name for name, text in INSTEAD.items() if text == advice)
    assert refusal(linmod.fit, f"y ~ {function}(x)", ROWS).endswith(advice)
    data = ROWS.with_columns(p=pl.col("u") / 10, a="f", b="g", g="f", test="flag", yes="x", no="z")
    data = data.with_columns(k="x", n="w")
    if "as.Date" in advice:
        data = data.with_columns(x=pl.col("date").dt.to_string("%d/%m/%Y"))
    for call in calls_in(advice):
        time = "t" if call.startswith(("lag(", "diff(")) else None
        model = linmod.fit(f"y ~ {call}", data.with_row_index("t"), time=time)
        assert model.n == ROWS.height - bool(time)
    for name, column in re.findall(r'(\w+)="(\w)"', advice):
        assert linmod.fit("y ~ x", data, **{name: column}).n == ROWS.height


def test_no_function_that_exists_has_a_stand_in():
    assert not INSTEAD.keys() & {*TRANSFORMS, *SPELLINGS}


@pytest.mark.parametrize(
    ("wrong", "advice", "typed"),
    [
        ("x + (1 | f)", "| f", "x {}"),
        ("x.mean():z", "mean(x)", "{}:z"),
        ("max(x, 9)", "pmax(a, b)", "pmax(x, 9)"),
        ("poly(x, z, degree = 2)", "poly(a, 2) * poly(b, 2)", "poly(x, 2) * poly(z, 2)"),
        ("x^2", "I(x^2)", "{}"),
        ("x > 9", "I(x > 3)", "x + {}"),
        ('f %in% c("a", "b")', 'I(f %in% c("a", "b"))', "{}"),
        ("I(x %in% z)", 'g %in% c("a", "b")', 'I(f %in% c("a", "b"))'),
        ("I(f:g)", "interaction(a, b)", "interaction(f, g)"),
        ("I(x > 9 && flag)", "Write &", "I(x > 9 & flag)"),
        ("I(x > 9 and flag)", "Write &", "I(x > 9 & flag)"),
        ("I(x > 9 or flag)", "Write |", "I(x > 9 | flag)"),
        ("I(f in ['a'])", "Write %in%", "I(f %in% ['a'])"),
        ("I(x if flag else 0)", "ifelse(test, yes, no)", "ifelse(flag, x, 0)"),
        ("I(u % 2)", "%%", "I(u {} 2)"),
        ("d$x", "y ~ x", "x"),
        ("cut(x, 9.5)", "c(-Inf, 9.5, Inf)", "cut(x, {})"),
        ("cut(x, median(x))", "c(-Inf, median(x), Inf)", "cut(x, {})"),
        ("cut(date, 3)", "factor(year(date))", "{}"),
        ("cut(date, 3)", 'I(date >= "2020-07-01")', 'I(date >= "1970-07-01")'),
        ("cut(spent, quantile(spent))", "Give fewer", "cut(spent, c(-Inf, median(spent), Inf))"),
        ("cut(x, c(90, 99))", "breaks or levels that cover", "cut(x, c(-99, 9, 99))"),
        ("ns(x, knots = 40)", "Boundary.knots", "ns(x, knots = 40, {} = c(0, 50))"),
        ("ns(x, 5, knots = 9)", "df or knots", "ns(x, knots = 9)"),
        ("bs(x, 2)", "3 or more", "bs(x, 3)"),
        ("ns(pmax(u, 8), 2)", "Lower df", "ns(pmax(u, 8), 1)"),
        ("as.numeric(f)", "as.numeric(factor(f))", "{}"),
        ("ifelse(f, x, z)", 'f == "yes"', 'ifelse(f == "a", x, z)'),
        ("year(u)", 'as.Date(u, format = "%Y%m%d")', 'day(as.Date(19700110 + u, "%Y%m%d"))'),
        ("as.Date(u)", 'as.Date(u, origin = "1899-12-30")', "{}"),
        ('I(date > "01/02/1970")', '"2020-07-31"', 'I(date > "1970-02-01")'),
        ('I(date == "1970-02-30")', "year first", 'I(date != "1970-02-28" & flag)'),
        ('hour(with_tz(stamp, "Paris"))', '"Europe/Paris"', "hour(with_tz(stamp, {}))"),
        ("difftime(stamp, date)", "units", 'difftime(stamp, date, {} = "days")'),
        ('factor(f, c("a", "b", "C"))', "Did you mean 'c'", 'factor(f, c("a", "b", "c"))'),
        ("factor(f, labels = 1:2)", "3 levels", "factor(f, labels = 1:3)"),
        ("C(f, Poly)", "Sum or Helmert", "C(f, Helmert)"),
        ("c(x, z)", "cut(x, c(0, 5, 10))", "{}"),
        ("log(ns(x, 2))", "a term of its own", "ns(x, 2)"),
    ],
)
def test_advice_on_a_formula(wrong, advice, typed):
    assert advice in refusal(linmod.fit, f"y ~ {wrong}", ROWS)
    assert linmod.fit(f"y ~ {typed.format(advice)}", ROWS).terms


def test_advice_holds_a_names_backticks():
    base = gaussian(12, 1)
    data = {
        "y": base["y"],
        "2005": np.exp(base["x0"]),
        "a b": [None, 1.0] * 6,
        "c": [1.0, None] * 6,
    }
    assert "write `2005` in place of 2005" in refusal(linmod.fit, "y ~ log(2005)", data)
    assert_matches(figures(linmod.fit("y ~ log(`2005`)", data)), figures(linmod.fit("y", base)))
    assert "- `a b` at the formula's end" in refusal(linmod.fit, "y ~ `a b` + c + `2005`", data)
    assert linmod.fit("y ~ `a b` + c + `2005` - `a b`", data).n == 6
    assert "with | `a b`" in refusal(linmod.fit, "y ~ c + (1 | `a b`)", data)


def test_a_constant_that_may_be_a_column_is_refused():
    data = gaussian(12, 1) | {"PI": np.arange(12)}
    assert_holds(refusal(linmod.fit, "y ~ sin(pi * x0)", data), "Write PI", "3.141592653589793")
    constant = linmod.fit("y ~ sin(3.141592653589793 * x0) + PI", data)
    assert_matches(figures(linmod.fit("y ~ sin(pi * x0) + PI", data)), figures(constant))


@pytest.mark.parametrize("term", ["hour({})", "as.Date({})", 'I({} > "1970-03-01")'])
def test_the_clock_of_a_timestamp_with_a_zone(term):
    zoned = ROWS.with_columns(pl.col("stamp").dt.replace_time_zone("Asia/Tokyo"))
    local, _ = calls_in(refusal(linmod.fit, f"y ~ {term.format('stamp')}", zoned))[-2:]
    as_written = linmod.fit(f"y ~ {term.format('stamp')}", ROWS)
    assert_matches(figures(linmod.fit(f"y ~ {term.format(local)}", zoned)), figures(as_written))
    assert linmod.fit("y ~ stamp", zoned).n == ROWS.height


def test_contrasts_have_a_limit():
    data = gaussian(600, 0) | {"g": np.arange(600) % 300}
    assert_holds(refusal(linmod.fit, "y ~ C(g, Sum)", data), "300 levels", "factor()")
    assert linmod.fit("y ~ factor(g)", data).n == 600


def test_combinations_that_share_a_label_are_refused():
    data = gaussian(12, 0) | {"a": ["x.y", "x"] * 6, "b": ["z", "y.z"] * 6}
    advice = calls_in(refusal(linmod.fit, "y ~ interaction(a, b)", data))[-1]
    assert linmod.fit(f"y ~ {advice}", data).coefficients.height == 2


@pytest.mark.parametrize(
    ("odd", "word"),
    [
        ("new york", "case"),
        ("New\u00a0York", "space"),
        ("New  York", "space"),
        ("New \u200bYork", "does not show"),
        ("New York.", "last stop"),
        ("\uff2eew York", "form of a letter"),
        ("NEW YORK,", "last stop"),
    ],
)
def test_levels_that_look_alike(odd, word):
    clean = gaussian(12, 0) | {"the city": ["Oslo", "New York"] * 6}
    data = clean | {"the city": [*clean["the city"][:-1], odd]}
    message = refusal(linmod.fit, "y ~ `the city`", data)
    assert_holds(message, word, "row 12")
    merge, keep = calls_in(message)
    merged = linmod.fit(f"y ~ {merge}", data)
    assert merged.predict(data) == pytest.approx(linmod.fit("y", clean).predict(clean))
    assert linmod.fit(f"y ~ {keep}", data).coefficients.height == 3


@pytest.mark.parametrize(
    "labels",
    [
        *("A+|A-|A", "1.5|15|1-5|1.|1|x", "C|C++|C#", "m²|m2|m", "Maße|Masse", "pêche|péché|peche"),
        *("re-sign|resign", "<5|>5|5+", "yes?|yes|yes!", "a b|ab", "Ⅳ|IV", "कम|काम", "A'|A|A*"),
    ],
)
def test_real_labels_do_not_look_alike(labels):
    levels = labels.split("|")
    data = gaussian(4 * len(levels), 0) | {"g": levels * 4}
    assert linmod.fit("y ~ lump(g, 1)", data).coefficients.height == len(levels)


def remedy_for(formula, data, **options):
    findings = linmod.fit(formula, data, **options).diagnose(data).findings
    return next(finding.remedy for finding in findings if finding.check == "non_linearity")


def error_of(formula, data, **options):
    return linmod.cross_validate(formula, data, folds="loo", **options).rmse


def curved(seed, rows=300):
    """A long tail, in which a polynomial goes astray."""
    random = np.random.default_rng(seed)
    x, z, e = np.exp(random.normal(size=rows)), random.normal(size=rows), random.normal(size=rows)
    return {"y": 4 * np.tanh(x) + z + e / 2, "list price": x, "z": z, "g": ["a", "b"] * (rows // 2)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ `list price` + z", {}),
        ("y ~ `list price` * g + z", {}),
        ("y ~ `list price` + z", {"weights": "w"}),
        ("y ~ `list price` + z", {"missing": "indicate"}),
    ],
)
def test_the_advised_spline_lowers_the_error_by_what_it_says(formula, options, seed, either_path):
    data = curved(seed) | {"w": np.linspace(1, 3, 300)}
    data["list price"][::9] = np.nan
    remedy = remedy_for(formula, data, **options)
    spline, gain = re.match(
        r"Write (ns\(.*?\)) in place of `list price`.* by (\d+)%", remedy
    ).groups()
    after = error_of(formula.replace("`list price`", spline), data, **options)
    assert 100 * (1 - after / error_of(formula, data, **options)) == pytest.approx(
        int(gain), abs=0.5
    )


def test_the_advice_after_a_dot():
    data = curved(0)
    added = re.search(r"after a dot, as (.*?\))\)", remedy_for("y ~ .", data))[1]
    assert error_of(f"y ~ . {added}", data) < 0.9 * error_of("y ~ .", data)


def test_other_remedies_lower_the_error():
    data = gaussian(300, 2, effects=np.ones(2))
    crossed = data | {"y": data["y"] + data["x0"] + data["x1"] + data["x0"] * data["x1"]}
    assert remedy_for("y ~ x0 + x1", crossed).startswith("Add x0:x1")
    assert error_of("y ~ x0 + x1 + x0:x1", crossed) < error_of("y ~ x0 + x1", crossed)

    raised = data | {"y": data["y"] + 3}
    assert remedy_for("y ~ 0 + x0 + x1", raised).startswith("Put the intercept back")
    assert error_of("y ~ x0 + x1", raised) < error_of("y ~ 0 + x0 + x1", raised)

    def grown(seed):
        rows = gaussian(300, 3, seed, effects=np.full(3, 3))
        return rows | {"y": np.exp(rows["y"] / 8)}

    assert remedy_for("y ~ .", grown(0)).startswith("Model log(y)")
    plain, logged = (linmod.fit(y, grown(0)).predict_table(grown(1)) for y in ("y", "log(y)"))
    assert (logged["fit_original"] - grown(1)["y"]).std() < (plain["fit"] - grown(1)["y"]).std()


def test_no_curve_is_advised_where_one_row_makes_it():
    data = gaussian(60, 1, effects=np.ones(1))
    data["x0"][0], data["y"][0] = 8.0, 1.0
    assert remedy_for("y ~ x0", data).startswith("No change that was tried")
    assert error_of("y ~ poly(x0, 2)", data) > error_of("y ~ x0", data)
