"""Models side by side, with the F test between neighbours that are nested."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence

from linmod import distributions
from linmod.design import Design
from linmod.design.sample import Provenance
from linmod.design.variables import Factor, Variable
from linmod.errors import LinmodError, counted, listing
from linmod.estimators.aliasing import absorbed_columns, not_identified
from linmod.estimators.caveats import caveats_in_table
from linmod.estimators.f_test import f_test
from linmod.evaluation import inputs
from linmod.evaluation.comparison_layout import FIGURES, OF_FIT, Row, TableLayout, rows_of
from linmod.evaluation.evaluation import OriginalUnits, metrics_on_test, original_units
from linmod.evaluation.fit import Fit
from linmod.evaluation.metrics import Metrics, metrics_of
from linmod.evaluation.testing import Tested
from linmod.formula import Term
from linmod.formula.nodes import Chain, Constant, Name, Node
from linmod.frozen import frozen
from linmod.inference.coefficients import Coefficient, coefficients, in_standard_units
from linmod.io.writing import StrPath, check_outputs
from linmod.result import Result, in_render
from linmod.transforms import Transform
from linmod.transforms.levels import OTHER
from linmod.transforms.response import bare

Product = dict[str, float]  # the power of each expression in it


@frozen
class ModelFigures:
    name: str
    formula: str
    response: str
    method: str  # such as "Least squares" or "Poisson"
    link: str | None
    fixed_effects: tuple[str, ...]
    se: str | None  # the kind of standard errors
    clusters: tuple[str, ...]
    lags: int | None  # of HAC errors
    weights: str | None
    f_statistic: float
    f_p_value: float
    n: int
    df_residual: int
    sigma: float
    deviance: float  # of a family
    r_squared: float
    adj_r_squared: float
    within_r_squared: float
    aic: float
    bic: float
    train: Metrics
    test: Metrics | None
    original_units: OriginalUnits | None  # None where the response cannot be turned back
    coefficients: tuple[Coefficient, ...]
    after_search: Mapping[str, float] | None  # each term's p-value, allowing for the search
    not_identified: tuple[str, ...]  # those of them that a factor or an effect absorbs


@frozen
class NestedTest:
    smaller: str
    larger: str
    df: int
    df_residual: float
    sum_sq: float  # for a family, the fall in deviance
    f_value: float
    p_value: float


@frozen
class Comparison(Result):
    """Models side by side."""

    _view = "comparison_view:comparison"

    models: tuple[ModelFigures, ...]
    f_tests: tuple[NestedTest, ...]
    notes: tuple[str, ...]
    one_scale: bool  # whether all predict the same response, so that errors need no turning back
    _layout: TableLayout
    _rows: Sequence[Row]
    _caveats: Sequence[str]  # the notes that a reader of the table alone needs
    _sources: Sequence[str]  # the files that no output may overwrite

    def to_excel(self, path: StrPath) -> None:
        """Write the table as a workbook. `path` is the file, whose name ends in .xlsx."""
        check_outputs([path], self._sources)
        in_render("comparison_view:to_excel")(self, path)


def check_comparable(fits: Mapping[str, Fit]) -> None:
    (first_name, first), *others = fits.items()
    for name, fit in others:
        a, b = first.training.accuracy, fit.training.accuracy
        responses = [one.design.terms.response.text for one in (first, fit)]
        if responses[0].casefold() != responses[1].casefold():
            cause = f"have different responses, {responses[0]} and {responses[1]}"
        elif first.response.is_probability != fit.response.is_probability:
            cause = "give a probability and a density"
        elif a.n != b.n:
            cause = f"were fitted on different rows, {a.n:,} and {b.n:,} of them"
        elif not math.isclose(first.log_weight, fit.log_weight, rel_tol=1e-9, abs_tol=1e-9):
            cause = "weight their rows differently"
        elif abs(a.mean - b.mean) > 1e-11 * a.mean_size or not math.isclose(a.variance, b.variance):
            cause = "were fitted on different rows"
        elif not _same_choice_of_rows(first.provenance, fit.provenance):
            cause = "were fitted on different rows, since they leave out different ones"
        else:
            continue
        raise LinmodError(
            f"{first_name} and {name} {cause}, so their AIC, BIC and F cannot be compared. Fit "
            "them on the same rows and response, or show the rest with criteria=False."
        )


def compare(
    fits: Mapping[str, Fit],
    tested: Sequence[Tested] | None,
    criteria: bool,
    layout: TableLayout,
    sources: Sequence[str],
) -> Comparison:
    layout.check_rows(len(fits))
    for figure in layout.figures or ():
        if figure.startswith("test_") and not tested:
            raise LinmodError(f"The figure {figure} needs rows to test on. Give them with test=.")
        if figure in ("aic", "bic", "r_squared_change", "f_tests") and not criteria:
            raise LinmodError(f"The figure {figure} is one that criteria=False leaves out.")
    scores = dict(zip(fits, tested or (), strict=False))
    unscored = [name for name, one in scores.items() if not one.has_predictions]
    entries = [
        _entry(name, fit, None if name in unscored else scores.get(name), criteria, layout)
        for name, fit in fits.items()
    ]
    pairs = (
        sorted(two, key=lambda name: fits[name].parameters) for two in itertools.pairwise(fits)
    )
    tests = [
        _f_test(fits, *pair) for pair in pairs if criteria and _nested(*(fits[n] for n in pair))
    ]
    one_scale = len({fit.design.terms.response.text.casefold() for fit in fits.values()}) == 1
    caveats = [*_of_each(fits, layout), *(() if one_scale else _of_scales(entries, layout))]
    shows_tests = tests and (layout.figures is None or "f_tests" in layout.figures)
    if shows_tests and any(fits[one.larger].robust and one.p_value >= 0 for one in tests):
        caveats.append("Where the larger model has robust errors, F is Wald's, for whole terms.")
    if shows_tests and any(
        fits[one.larger].response.has_link and not fits[one.larger].robust for one in tests
    ):
        caveats.append("F is the fall in deviance for each degree of freedom, over the dispersion.")
    if len({fit.design.intercept for fit in fits.values()}) > 1:
        caveats.append("R-squared is uncentred without an intercept, so cannot be compared here.")
    if tested and (skipped := sum(tested[0].skipped.values())):
        caveats.append(f"Left out {counted(skipped, 'test row')} that some model cannot score.")
    if layout.standardized:
        scale = "" if any(fit.response.has_link for fit in fits.values()) else " and the response"
        caveats.append(
            f"The coefficients are standardised, by giving the inputs{scale} a variance of 1."
        )
    if unscored:
        caveats.append(f"There is no test error for {listing(unscored)}: its levels are all new.")
    notes = list(caveats)
    if not criteria:
        notes.append("AIC, BIC and F tests are left out.")
    elif len(fits) > 1 and not (tests or all(fit.has_deviance for fit in fits.values())):
        notes.append("There is no F test between such fits. Use the larger one's test().")
    elif not tests and len(fits) > 1:
        notes.append("No model's columns lie within its neighbour's, so there is no F test.")
    tables = [
        (fit.design, () if _unlisted(fit, layout) else entry.coefficients)
        for fit, entry in zip(fits.values(), entries, strict=True)
    ]
    others = {name for e in entries for name in (e.response, *e.fixed_effects, *e.clusters)}
    others |= {entry.original_units.response for entry in entries if entry.original_units}
    rows = rows_of(tables, layout, others)
    return Comparison(
        tuple(entries), tuple(tests), tuple(notes), one_scale, layout, rows, caveats, sources
    )


def _entry(
    name: str, fit: Fit, test: Tested | None, criteria: bool, layout: TableLayout
) -> ModelFigures:
    response, robust = fit.design.terms.response, fit.robust
    train = metrics_of(fit.training.accuracy, None, tested=False)
    on_test = metrics_on_test(test) if test else None
    original = original_units(fit, test)
    if isinstance(column := bare(response), Name):
        original = OriginalUnits(column.name, train, on_test, None)
    return ModelFigures(
        name=name,
        formula=fit.provenance.formula,
        response=response.text,
        method=fit.method.name.removesuffix(" regression"),
        link=fit.scale_text.partition("(")[0] if fit.response.has_link else None,
        fixed_effects=tuple(node.text for node in fit.design.terms.absorbed),
        se=fit.errors_name,
        clusters=robust.cluster_columns if robust else (),
        lags=robust.lags if robust else None,
        n=fit.n,
        df_residual=fit.df_residual,
        sigma=fit.residual_error,
        deviance=fit.method.deviance,
        r_squared=fit.r_squared,
        adj_r_squared=fit.adj_r_squared,
        within_r_squared=fit.within_r_squared,
        aic=fit.aic if criteria else math.nan,
        bic=fit.bic if criteria else math.nan,
        train=train,
        test=on_test,
        original_units=original,
        coefficients=tuple(
            (in_standard_units if layout.standardized else coefficients)(fit, layout.level)
        ),
        weights=fit.design.weights,
        f_statistic=fit.overall.statistic,
        f_p_value=fit.overall.p_value,
        after_search=fit.p_values_after_search,
        not_identified=(*not_identified(fit), *absorbed_columns(fit)),
    )


def _unlisted(fit: Fit, layout: TableLayout) -> bool:
    return not fit.method.lists_coefficients and layout.keep is None


def _of_each(fits: Mapping[str, Fit], layout: TableLayout) -> Iterator[str]:
    for name, fit in fits.items():
        yield from caveats_in_table(name, fit, stars=bool(layout.stars))
        if not fit.has_inference:
            unlisted = " Its coefficients are not listed." * _unlisted(fit, layout)
            yield f"{name} is penalised, so has no standard errors, AIC, BIC or F test.{unlisted}"
            if fit.design.factors and not unlisted and any(f.has_inference for f in fits.values()):
                yield (
                    f"In {name} every level has a column and none is the baseline, so read only "
                    "the differences between a factor's levels. A level at 0 is not dropped."
                )
        if not (fit.response.is_linear or fit.response.has_link):
            response = fit.design.terms.response.text
            yield f"The errors and R-squared of {name} are those of {response} itself."


def _of_scales(entries: Sequence[ModelFigures], layout: TableLayout) -> Iterator[str]:
    shown = set(FIGURES if layout.figures is None else layout.figures)
    tests = any(one.test for one in entries) and any(name.startswith("test_") for name in shown)
    errors = ["RMSE"] * ("rmse" in shown) + ["the test figures"] * tests
    known = [(one.name, one.original_units.response) for one in entries if one.original_units]
    if known and errors:
        units = {column for _, column in known}
        own = f"units of {known[0][1]}" if len(units) == 1 else "each response's own units"
        turned = any(e.original_units and e.original_units.train != e.train for e in entries)
        how = ", with a log or root undone by smearing" if turned else ""
        subject = " and ".join(errors) + (" are" if tests else " is")
        yield f"{subject[0].upper()}{subject[1:]} in {own}{how}."
    if shown.intersection(OF_FIT):
        which = "other figures" if known and errors else "figures"
        yield f"The {which} are on each response's scale, and cannot be compared across scales."
    for entry in entries:
        if errors and not entry.original_units:
            yield f"{entry.name} has no RMSE here, since {entry.response} cannot be turned back."


def _same_choice_of_rows(a: Provenance, b: Provenance) -> bool:
    """Where both come from one table; a response of few values cannot tell its rows apart."""
    first, second = ((os.path.basename(p.source), p.n_dropped, p.holdout is None) for p in (a, b))
    alike = first == second
    return not alike or (a.dropped_key, a.holdout) == (b.dropped_key, b.holdout)


def _nested(small: Fit, large: Fit) -> bool:
    # Whatever the formulas say, a model within another has fewer parameters and no better fit.
    possible = (
        small.method.name == large.method.name
        and small.parameters < large.parameters
        and small.deviance >= large.deviance * (1 - 1e-9)
    )
    return possible and lies_within(small, large)


def _f_test(fits: Mapping[str, Fit], smaller: str, larger: str) -> NestedTest:
    small, large = fits[smaller], fits[larger]
    df = large.parameters - small.parameters
    squares = max(small.deviance - large.deviance, 0.0)
    f = math.nan if large.robust else squares / df / (large.sigma**2 or math.nan)
    p_value = distributions.f_p_value(f, df, large.df_tests)
    if large.robust:  # Wald's test needs the smaller model to be the larger less some terms
        shared = {frozenset(term) for term in small.design.terms.terms}
        pairs = zip(large.design.terms.terms, large.design.spans, strict=True)
        extra = [column for term, span in pairs if frozenset(term) not in shared for column in span]
        effects = large.inference.partial_effects(extra)
        explained, test = effects.sum_of_squares, f_test(large, effects)
        whole = math.isclose(explained, squares, abs_tol=1e-9 * small.rss)
        if large.response.has_link:  # whose Wald's statistic is no fall in deviance
            whole = shared <= set(map(frozenset, large.design.terms.terms))
        if test.df == df and whole:
            f, p_value = test.statistic, test.p_value
    return NestedTest(smaller, larger, df, large.df_tests, squares, f, p_value)


def _powers(variable: Variable) -> tuple[str, list[float], bool]:
    """What a variable is made of, which powers of it, and whether it mixes in the lower ones."""
    node: Node = bare(variable.node)
    if isinstance(variable, Factor):
        while isinstance(node, Transform) and node.arranges_levels:
            node = bare(node.operand)
        return node.text + (f" in {variable.levels}" if variable.pooled else ""), [math.inf], False
    match node:
        case Transform(function="poly" | "scale"):
            mixes = not node.setting("raw", False) and bool(node.setting("center", True))
            return bare(node.operand).text, list(range(1, node.width + 1)), mixes
        case Chain(operands=(base, Constant(float(power))), operators=("^",)):
            return bare(base).text, [power], False
    return node.text, [1], False


def _products(design: Design, term: Term) -> tuple[list[Product], list[Product]]:
    """The term's own products, and the lower ones that centring mixes into them."""
    parts = [_powers(design.variables[name]) for name in term]
    own: list[Product] = []
    lower: list[Product] = []
    for picks in itertools.product(*([0] * mixes + powers for _, powers, mixes in parts)):
        product: Product = {}
        for (base, _, _), power in zip(parts, picks, strict=True):
            if power:
                product[base] = product.get(base, 0) + power
        (own if all(picks) else lower).append(product)
    return own, lower


def _within(product: Product, spanned: list[Product]) -> bool:
    return any(
        all(one.get(base) in (product.get(base), math.inf) for base in one.keys() | product.keys())
        for one in spanned
    )


def lies_within(small: Fit, large: Fit) -> bool:
    effects = [set(fit.design.terms.absorbed) for fit in (small, large)]
    if effects[0] != effects[1]:  # a sketch knows only what the effects leave of the columns
        same = effects[0] < effects[1] and _same_inputs(small, large)
        return same and _by_formulas(small.design, large.design)
    ours, theirs = small.training.sketch, large.training.sketch
    if ours and theirs and (within := inputs.lies_within(ours, theirs)) is not None:
        return within
    return _same_inputs(small, large) and _by_formulas(small.design, large.design)


def _same_inputs(small: Fit, large: Fit) -> bool:
    """A column may have been overwritten between two fits."""
    for name, ours in small.training.inputs.items():
        theirs = large.training.inputs.get(name, ours)
        gaps = (abs(ours.mean - theirs.mean), abs(ours.sd - theirs.sd))
        if any(gap > 1e-6 * ours.sd for gap in gaps):
            return False
        if OTHER not in {*ours.shares, *theirs.shares} and ours.shares != theirs.shares:
            return False
    ranges = small.design.ranges.items()
    return all(large.design.ranges.get(name, ends) == ends for name, ends in ranges)


def _by_formulas(small: Design, large: Design) -> bool:
    offsets = [sorted(node.text for node in design.terms.offsets) for design in (small, large)]
    spanned: list[Product] = [{}] if large.intercept else []
    for term in large.terms.terms:
        own, lower = _products(large, term)
        if all(_within(product, spanned) for product in lower):
            spanned += own
    shared = {frozenset(term) for term in large.terms.terms}
    needed: list[Product] = [{}] if small.intercept else []
    for term in small.terms.terms:
        if frozenset(term) not in shared:
            needed += itertools.chain(*_products(small, term))
    return offsets[0] == offsets[1] and all(_within(product, spanned) for product in needed)
