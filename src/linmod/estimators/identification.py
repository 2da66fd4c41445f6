"""Coefficients that R's table shows, although a factor in the formula absorbs their term.

In y ~ female + factor(person), the last person's column is the one that is aliased. The coefficient
of female is then the difference between two people, and its t value is no finding.
"""

import numpy as np

from linmod.estimators.aliasing import relations
from linmod.estimators.inflation import constant_columns
from linmod.estimators.model import LinearModel


def not_identified(model: LinearModel) -> dict[str, str]:
    """Each such column, estimated or aliased, with the widest term of factors tied to it."""
    if not (len(model.aliased) and model.df_residual and model.design.factors):
        return {}
    design, found, constant = model.design, {}, constant_columns(model)
    terms, widths = design.terms.terms, [len(span) for span in design.spans]
    term_of = np.repeat(np.arange(-1, len(terms)), [1, *widths])
    for aliased, weights, _ in relations(model.inference.bread):
        if (
            constant
            and aliased not in constant
            and np.allclose(weights[constant], weights[constant[0]])
        ):
            weights[constant] = 0.0  # together they are only the intercept
        columns = [aliased, *np.flatnonzero(weights).tolist()]
        involved = sorted(set(term_of[columns].tolist()))
        factors = [at for at in involved if at >= 0 and set(terms[at]) <= design.factors.keys()]
        if not factors:
            continue
        widest = max(factors, key=lambda at: (widths[at], at))
        for column in filter(None, columns):
            own = terms[term_of[column]]
            # An empty cell ties an interaction to its own margins, which is another matter.
            if set(own).isdisjoint(terms[widest]) and widths[widest] > 1:
                found[column] = design.terms.labels[widest]
    return {design.names[column]: found[column] for column in sorted(found)}


def absorbed_columns(model: LinearModel) -> list[str]:
    """Those that the effects after | leave nothing of."""
    pairs = zip(model.design.names[1:], model.design.absorbed.slack, strict=False)
    return [name for name, slack in pairs if slack]
