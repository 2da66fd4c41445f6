"""What the answers to all questions share: t tests, the response's scale, and caveats."""

from collections.abc import Iterator

from linmod.errors import listing
from linmod.estimators.model import LinearModel
from linmod.formula.nodes import Name


def caveats(model: LinearModel) -> Iterator[str]:
    if not model.has_inference:
        yield "A penalty shrinks these estimates, so they have no standard errors or intervals."
        return
    if robust := model.robust:
        yield f"Standard errors are {robust.description}."
    effects = model.design.absorbed
    if fixed := [name for name in effects.fixed_inputs if Name(name).text not in effects.counts]:
        yield f"The effects after | absorb {listing(fixed)}, so no change in that is estimated."
    asked = [name for name in effects.counts if name in model.design.variables]
    if asked and not model.inference.knows_level_errors:
        yield f"For the standard errors of the levels of {listing(asked)}, write it as a term."
    if model.search:
        yield "These figures do not allow for the search that chose the terms."
    if not model.rss:
        yield "The fit is perfect, so there is no error variance and no test."
