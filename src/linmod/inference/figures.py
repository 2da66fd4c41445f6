"""What the answers to all questions share: t tests, the response's scale, and caveats."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats
from linmod.errors import listing
from linmod.estimators import LinearModel
from linmod.estimators.contrasts import Contrasts
from linmod.formula.nodes import Name
from linmod.inference.coefficients import t_tests


class Figures(NamedTuple):
    estimate: float
    std_error: float
    t_value: float
    p_value: float
    conf_low: float
    conf_high: float


def figures(model: LinearModel, found: Contrasts, level: float) -> list[Figures]:
    table = t_tests(model, found.estimates, found.std_errors, level)
    return [Figures(*row) for row in table.T.tolist()]


def linear_scale(model: LinearModel) -> str:
    """What the sum of the terms predicts."""
    response = model.design.terms.response
    return model.link.text(response) if model.link else response.text


def in_original_units(model: LinearModel, linear: Floats) -> Floats | None:
    """As predictions are brought back from a log or a root. None if there is no such scale."""
    with np.errstate(over="ignore"):
        if model.link:
            return model.link.mean(linear)
        if not ((scale := model.response_scale) and model.smearing):
            return None
        least = -np.inf if scale.log_base else -model.smearing[0]  # where a square turns
        return scale.mean(np.maximum(linear, least), model.smearing)


def caveats(model: LinearModel) -> Iterator[str]:
    if model.penalty:
        yield "A penalty shrinks these estimates, so they have no standard errors or intervals."
        return
    if robust := model.robust:
        yield f"Standard errors are {robust.description}."
    if absorbed := model.design.absorbed:
        fixed = [name for name in absorbed.fixed_inputs if Name(name).text not in absorbed.counts]
        if fixed:
            yield f"The effects after | absorb {listing(fixed)}, so no change in that is estimated."
        asked = [name for name in absorbed.counts if name in model.design.variables]
        if asked and not model.knows_level_errors:
            yield f"For the standard errors of the levels of {listing(asked)}, write it as a term."
    if model.search:
        yield "These figures do not allow for the search that chose the terms."
    if not model.rss:
        yield "The fit is perfect, so there is no error variance and no test."
