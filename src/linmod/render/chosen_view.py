"""The printout of a model that was chosen: the result first, and then the evidence."""

from collections.abc import Sequence

from linmod.errors import counted, listing
from linmod.evaluation.evaluation import Evaluation
from linmod.evaluation.fit import Fit
from linmod.evaluation.verdicts import Verdict
from linmod.render import evaluation_view
from linmod.render.blocks import Block, Heading, Items, Paragraph
from linmod.render.numbers import fixed, number
from linmod.result import in_render
from linmod.selection.trace import Trace
from linmod.transforms.response import in_own_units

_MOST_TERMS = 20


def page(
    trace: Trace,
    confirmed: Fit | None,
    evaluation: Evaluation | None,
    verdicts: Sequence[Verdict],
    *,
    details: bool,
) -> list[Block]:
    """A trace's view gives its `title`, `choice` and `evidence`; `notes`, `values` and `story`."""
    view = in_render(trace.view)
    blocks: list[Block] = [Heading(view.title(trace)), *view.choice(trace, details=details)]
    blocks += [*_error(trace.fit, evaluation), evaluation_view.verdict_items(verdicts)]
    blocks += view.evidence(trace, details=details)
    if confirmed:
        blocks.append(Heading("Confirmed: refitted on the test rows, where the p-values hold"))
        blocks += in_render("selection_view:model")(confirmed, details=details)
    if evaluation:
        blocks += evaluation_view.figures(evaluation, brief=not details)
    return blocks if details else [*blocks, Items(["For every row and figure, use details=True."])]


def terms(chosen: Sequence[str], candidates: int, *, details: bool) -> Paragraph:
    """Where they are many, those that come first."""
    among = counted(candidates, "term")
    if not chosen:
        return Paragraph(f"Chose none of {among}.")
    names = listing(chosen, len(chosen) if details else _MOST_TERMS)
    return Paragraph(f"Chose {len(chosen):,} of {among}: {names}.")


def _error(fit: Fit, evaluation: Evaluation | None) -> list[Block]:
    response, parts = fit.design.terms.response, []
    plain = in_own_units(response) or fit.response.is_probability
    scale = "" if plain else f" on the scale of {response.text}"
    if (validation := fit.validation) and validation.n:
        parts.append(f"Validated {validation.name}{scale}: {number(validation._error())}.")
    if evaluation and evaluation.test and fit.response.is_probability:
        test = evaluation.test
        parts.append(f"Test log loss: {number(test.log_loss)}. Test AUC: {fixed(test.auc, 3)}.")
    elif evaluation and evaluation.test:
        own = evaluation.original_units
        units = f", or {number(own.test.rmse)} in {own.response}" if own and own.test else ""
        parts.append(f"Test RMSE{'' if parts else scale}: {number(evaluation.test.rmse)}{units}.")
    return [Paragraph(" ".join(parts))] if parts else []
