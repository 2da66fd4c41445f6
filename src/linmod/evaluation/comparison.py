"""Models side by side, with the F test between those that are nested."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from linmod.design import Design
from linmod.design.variables import degree_of
from linmod.errors import LinmodError, counted
from linmod.evaluation.metrics import Metrics, metrics_of
from linmod.evaluation.testing import Tested
from linmod.formula.nodes import Call, Node
from linmod.model import Fit, distributions
from linmod.model.inference import Coefficient, coefficients


@dataclass(frozen=True)
class Entry:
    name: str
    formula: str
    n: int
    df_residual: int
    sigma: float
    r_squared: float
    adj_r_squared: float
    aic: float
    bic: float
    test: Metrics | None
    coefficients: tuple[Coefficient, ...]


@dataclass(frozen=True)
class NestedTest:
    smaller: str
    larger: str
    df: int
    df_residual: int
    sum_sq: float
    f_value: float
    p_value: float


@dataclass(frozen=True)
class Comparison:
    models: tuple[Entry, ...]
    f_tests: tuple[NestedTest, ...]
    notes: tuple[str, ...]


def check_comparable(fits: Mapping[str, Fit]) -> None:
    (first_name, first), *others = fits.items()
    for name, fit in others:
        a, b = first.training.accuracy, fit.training.accuracy
        responses = [one.design.terms.response.text for one in (first, fit)]
        if responses[0].casefold() != responses[1].casefold():
            cause = f"have different responses, {responses[0]} and {responses[1]}"
        elif a.n != b.n:
            cause = f"were fitted on different rows, {a.n:,} and {b.n:,} of them"
        elif not math.isclose(first.log_weight, fit.log_weight, rel_tol=1e-9, abs_tol=1e-9):
            cause = "weight their rows differently"
        elif abs(a.mean - b.mean) > 1e-11 * a.mean_size or not math.isclose(a.variance, b.variance):
            cause = "were fitted on different rows"
        else:
            continue
        raise LinmodError(
            f"{first_name} and {name} {cause}, so their AIC, BIC and F cannot be compared. Fit "
            "them on the same rows and response, or show the rest with --no-criteria "
            "(criteria=False in Python)."
        )


def compare(fits: Mapping[str, Fit], tested: Sequence[Tested] | None, criteria: bool) -> Comparison:
    entries = []
    for (name, fit), test in itertools.zip_longest(fits.items(), tested or ()):
        entries.append(
            Entry(
                name=name,
                formula=fit.provenance.formula,
                n=fit.n,
                df_residual=fit.df_residual,
                sigma=fit.sigma,
                r_squared=fit.r_squared,
                adj_r_squared=fit.adj_r_squared,
                aic=fit.aic if criteria else math.nan,
                bic=fit.bic if criteria else math.nan,
                test=metrics_of(test.accuracy, test.ranks, tested=True) if test else None,
                coefficients=tuple(coefficients(fit)),
            )
        )
    pairs = itertools.combinations(sorted(fits, key=lambda name: fits[name].solution.rank), 2)
    tests = [
        _f_test(fits, *pair) for pair in pairs if criteria and _nested(*(fits[n] for n in pair))
    ]
    notes = [
        f"{name} was chosen by a search on its own rows, which its p-values do not allow for."
        for name, fit in fits.items()
        if fit.searched
    ]
    if not criteria:
        notes.append("AIC, BIC and F tests are left out. Each model's errors are on its own scale.")
    elif not tests and len(fits) > 1:
        notes.append("No model's terms lie within a larger one's, so there is no F test.")
    if tests and any(fit.robust for fit in fits.values()):
        notes.append("The F tests between models assume equal variance.")
    if len({fit.design.intercept for fit in fits.values()}) > 1:
        notes.append("R-squared is uncentred without an intercept, so cannot be compared here.")
    if tested and (skipped := sum(tested[0].skipped.values())):
        notes.append(f"Left out {counted(skipped, 'test row')} that some model cannot score.")
    return Comparison(tuple(entries), tuple(tests), tuple(notes))


def _reach(node: Node) -> tuple[str, float]:
    """What a variable is a function of, and a polynomial of what degree."""
    if isinstance(node, Call) and node.function in ("poly", "scale"):
        return node.operand.text.casefold(), degree_of(node)
    if isinstance(node, Call) and node.function in ("factor", "relevel"):
        return _reach(node.operand)[0], math.inf
    return node.text.casefold(), 1


def _reaches(design: Design) -> list[dict[str, float]]:
    degrees = {}
    for text, node in design.terms.variables.items():
        base, degree = _reach(node)
        factor = design.factors.get(text)
        if factor and factor.pooled:
            base = f"{base} {factor.levels}"
        degrees[text] = (base, math.inf if factor else degree)
    return [dict(degrees[text] for text in term) for term in design.terms.terms]


def _nested(smaller: Fit, larger: Fit) -> bool:
    small, large = smaller.design, larger.design
    offsets = [sorted(node.text for node in design.terms.offsets) for design in (small, large)]
    if smaller.solution.rank == larger.solution.rank or offsets[0] != offsets[1]:
        return False
    # Whatever the terms say, a model within another cannot fit better.
    if smaller.solution.rss < larger.solution.rss * (1 - 1e-9) or small.intercept > large.intercept:
        return False
    spans: dict[frozenset[str], list[dict[str, float]]] = {}
    for term in _reaches(large):
        spans.setdefault(frozenset(term), []).append(term)
    return all(
        any(all(one[base] >= term[base] for base in term) for one in spans.get(frozenset(term), ()))
        for term in _reaches(small)
    )


def _f_test(fits: Mapping[str, Fit], smaller: str, larger: str) -> NestedTest:
    small, large = fits[smaller], fits[larger]
    df = large.solution.rank - small.solution.rank
    squares = max(small.solution.rss - large.solution.rss, 0.0)
    f = squares / df / (large.sigma**2 or math.nan)
    p_value = distributions.f_p_value(f, df, large.df_residual)
    return NestedTest(smaller, larger, df, large.df_residual, squares, f, p_value)
