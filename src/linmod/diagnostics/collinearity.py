"""Terms that the others nearly repeat: Fox and Monette's (1992) generalised VIF."""

import math
from collections.abc import Sequence

from linmod.diagnostics.finding import Finding
from linmod.errors import listing
from linmod.estimators.aliasing import Inflation, aliases
from linmod.evaluation.fit import Fit
from linmod.frozen import frozen
from linmod.inference.anova import drop1

_MATTERS = 5.0


@frozen
class Vif:
    term: str
    df: int
    gvif: float  # as car::vif gives it
    # Per degree of freedom, and against unrelated terms only: x is bound to resemble I(x^2) and
    # x:z, and that does no harm.
    adjusted: float


def check(fit: Fit) -> tuple[tuple[Vif, ...], list[Finding], list[str]]:
    """The table, the findings and any note."""
    design, inflation = fit.design, Inflation(fit)
    fitted = set(inflation.columns)
    columns = [[column for column in span if column in fitted] for span in design.spans]
    inputs = [
        {n for text in term for n in design.variables[text].node.inputs}
        for term in design.terms.terms
    ]
    users: dict[str, set[int]] = {}
    for index, names in enumerate(inputs):
        for name in names:
            users.setdefault(name, set()).add(index)

    table = []
    for index, (label, own) in enumerate(zip(design.terms.labels, columns, strict=True)):
        if not (df := len(own)):
            continue
        relatives = set().union(*(users[name] for name in inputs[index])) - {index}
        kin = [column for relative in sorted(relatives) for column in columns[relative]]
        whole, apart = inflation.log_of(own), inflation.log_of(own, ignoring=kin)
        table.append(Vif(label, df, math.exp(min(whole, 700)), math.exp(apart / df)))

    if table and not inflation.centred:
        note = "Without an intercept any two positive columns are alike, so VIF makes no finding."
        return tuple(table), _aliased(fit), [note]
    return tuple(table), [*_aliased(fit), *_inflated(fit, table)], []


def _aliased(fit: Fit) -> list[Finding]:
    told = [name if text is None else f"{name} = {text}" for name, text in aliases(fit).items()]
    if not told:
        return []
    sentence = (
        f"Other terms exactly repeat {listing(told, 5)}. That has no coefficient and an infinite "
        "VIF, and the coefficients of what it repeats depend on the order of the terms."
    )
    aliased, terms = set(fit.aliased.tolist()), fit.design.terms
    pairs = zip(terms.labels, fit.design.spans, strict=True)
    whole = [label for label, span in pairs if span and aliased >= set(span)]
    remedy = f"The fit is the same with {_less(whole[:5])}." if whole else ""
    return [Finding("collinearity", 5.0, sentence, remedy)]


def _inflated(fit: Fit, table: list[Vif]) -> list[Finding]:
    high = sorted((row for row in table if row.adjusted >= _MATTERS), key=lambda row: -row.adjusted)
    if not high:
        return []
    worst = high[0]
    named = listing((f"{row.term} (VIF {row.adjusted:,.1f})" for row in high), 5)
    sentence = (
        f"Other terms nearly repeat {named}. The standard error of {worst.term} is "
        f"{math.sqrt(worst.adjusted):,.1f} times what it would be without them. Predictions are "
        "not harmed."
    )
    # With an F below 1, the fit is no worse without the term.
    spare = {
        row.term for row in drop1(fit).terms if row.df and row._strength < row.df * fit.sigma**2
    }
    remedy = next(
        (f"The fit is as good with {_less([row.term])}." for row in high if row.term in spare), ""
    )
    severity = 1 + math.log(worst.adjusted / _MATTERS)
    return [Finding("collinearity", severity, sentence, remedy)]


def _less(terms: Sequence[str]) -> str:
    return " ".join(f"- {term}" for term in terms) + " after the formula's terms"
