"""One self-contained HTML page on a model."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from importlib import resources

import jinja2
import matplotlib as mpl
from markupsafe import Markup, escape
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from linmod.diagnostics.diagnosis import Diagnosis
from linmod.errors import counted, printable
from linmod.evaluation.evaluation import Evaluation
from linmod.evaluation.fit import Fit
from linmod.frozen import frozen
from linmod.inference.effects import Overview
from linmod.io.files import without_folders
from linmod.render import (
    after_search_view,
    effect_plots,
    evaluation_view,
    forecast_plots,
    forecast_view,
    markup,
    model_view,
    plain_words,
    questions_view,
    selection_plots,
    table_view,
    use_plots,
)
from linmod.render.blocks import Block, Heading, Items
from linmod.render.markup import to_html
from linmod.render.model_view import view_of
from linmod.render.notes import notes_of
from linmod.render.numbers import number
from linmod.render.plots import POINTS_UP_TO, title_of
from linmod.version import VERSION

_PLOTS = {
    "actual_predicted": (
        "Actual against predicted",
        "Points near the dashed line are predicted well; a bend or a fan shows where they are not.",
    ),
    "calibration": (
        "Calibration",
        "Each point is a group of rows with like predictions. On the dashed line, the event "
        "happens as often as predicted.",
    ),
    "roc": (
        "ROC curve",
        "The events found against the false alarms, at each threshold. The dashed line is chance.",
    ),
    "coefficients": (
        "Coefficients",
        "The further from the dashed line, the larger the effect. A line through a point is its "
        "95% interval, grey if that includes zero.",
    ),
    "search_path": (
        "Search path",
        "Each point is a model, and the orange one was chosen. Where the line is flat, the "
        "choice matters little.",
    ),
    "stability": (
        "Stability",
        "Blue terms are in the chosen model. One that few folds chose may be there by luck.",
    ),
    "residuals_fitted": (
        "Residuals against fitted",
        "The orange line of local means should stay near zero; a curve is a missing term.",
    ),
    "qq": (
        "Normal Q-Q",
        "Normal residuals follow the dashed line; ends that leave it are heavy tails or skew.",
    ),
    "scale_location": (
        "Scale and location",
        "A level orange line means errors of one size; a slope means unequal variance.",
    ),
    "leverage": (
        "Residuals against leverage",
        "Rows far to the right and far from zero steer the fit. A dotted curve, if in view, marks "
        "a Cook's distance of 0.5.",
    ),
    **forecast_plots.CAPTIONS,
    **selection_plots.OF_SEARCH,
}


@frozen
class Contents:
    fit: Fit
    evaluation: Evaluation
    diagnosis: Diagnosis | None  # needs the training rows
    figures: Mapping[str, Figure]
    overview: Overview
    story: Sequence[Block]  # of how the model was chosen
    confirmed: Fit | None
    commands: Sequence[str]  # that made the model, and then this page
    paths: Sequence[str]  # that its texts may hold


def _svg(name: str, title: str, figure: Figure) -> Markup:
    buffer = io.StringIO()
    # As shapes, the points would hold every row's values, in the order of the file.
    for points in figure.findobj(PathCollection):
        points.set_rasterized(True)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the reader's browser sets the text
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(buffer, format="svg", dpi=170, metadata=blank)
    svg = buffer.getvalue()
    # Inline, it needs no prologue or namespaces, and its groups' ids would repeat across plots.
    start = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', svg)
    assert start is not None
    body = re.sub(r'<g id="[\w.]+_\d+"', "<g", svg[start.end() :])
    return Markup(f'<svg {start[1]} role="img" aria-label="{escape(title)}">{body}')


def _headline(contents: Contents) -> list[tuple[str, str]]:
    fit, evaluation = contents.fit, contents.evaluation
    field, name = ("log_loss", "log loss") if fit.response.is_probability else ("rmse", "RMSE")
    figures = [(f"Train {name}", number(getattr(evaluation.train, field)))]
    if fit.validation:
        figures.append((f"Validated {fit.validation.name}", number(fit.validation._error())))
    if evaluation.test:
        figures.append((f"Test {name}", number(getattr(evaluation.test, field))))
    return [*figures, view_of(fit).headline(evaluation)]


def page(contents: Contents) -> str:
    fit, diagnosis, view = contents.fit, contents.diagnosis, view_of(contents.fit)

    effects = effect_plots.captions(contents.overview)
    profiles = effect_plots.profile_captions(fit)
    captions = _PLOTS | use_plots.CAPTIONS | effects | profiles

    def html(*blocks: Block) -> Markup:
        return Markup(without_folders(to_html(blocks), map(markup.html, contents.paths)))

    def plots(*names: str) -> Sequence[tuple[str, Markup, str]]:
        shown = [(name, *captions[name]) for name in names if name in contents.figures]
        return [(title, _svg(n, title, contents.figures[n]), text) for n, title, text in shown]

    validated = (
        evaluation_view.validated(fit.validation, penalized=not fit.has_inference)
        if fit.validation and fit.validation.n
        else []
    )
    confirmed: list[Block] = []
    if contents.confirmed:
        heading = Heading("Refitted on the test rows, where the p-values hold")
        confirmed = [heading, model_view.coefficient_grid(contents.confirmed)]
    caveat = list(after_search_view.notes(fit))
    table = [*view.coefficient_blocks(), Items(caveat)]

    source = without_folders(fit.provenance.source, contents.paths)
    rows_note = [] if fit.provenance.n_dropped else ["No row was dropped."]

    lead_in, drivers = plain_words.drivers(fit)
    tested = without_folders(contents.evaluation._source, contents.paths)
    findings = len(diagnosis.findings) if diagnosis else 0
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string(template).render(
        title=view.title,
        response=printable(title_of(fit)),
        formula=printable(fit.provenance.formula),
        source=printable(f"{counted(fit.n, 'row')} of {source}"),
        tested=printable(tested),
        lead_in=printable(lead_in),
        caveat=plain_words.caveat(contents.evaluation),
        drivers=list(map(printable, drivers)),
        accuracy=printable(plain_words.accuracy(fit, contents.evaluation, tested)),
        outcome=" ".join(plain_words.outcome(contents.evaluation, findings)),
        verdicts=html(evaluation_view.verdict_items(contents.evaluation.verdicts)),
        findings=diagnosis and html(*questions_view.findings(diagnosis)),
        headline=_headline(contents),
        errors=html(*evaluation_view.errors(contents.evaluation)),
        has_residuals="residuals_fitted" in contents.figures or diagnosis is not None,
        backtest=html(*forecast_view.backtest(contents.evaluation.backtest)),
        segments=html(*evaluation_view.segments(contents.evaluation)),
        moved=html(*evaluation_view.moved_inputs(contents.evaluation.drift)),
        validated=html(*validated),
        heading=view.heading,
        effects_heading=view.effects_heading,
        coefficients=html(*table, *confirmed),
        fit=html(view.grid()),
        search=html(*contents.story),
        checks=diagnosis and html(*questions_view.checks(diagnosis)),
        data=html(Items([*rows_note, *notes_of(fit)]), table_view.columns_used(fit.design)),
        dense=fit.n > POINTS_UP_TO,
        plots=plots,
        effects=tuple(effects),
        effect_notes=html(Items(contents.overview.notes)),
        of_model=tuple(profiles),
        of_search=tuple(selection_plots.OF_SEARCH),
        commands=[printable(without_folders(one, contents.paths)) for one in contents.commands],
        version=VERSION,
    )
