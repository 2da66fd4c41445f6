"""Gathers what the plots of a model show. Matplotlib loads only when this module does."""

from matplotlib.figure import Figure

from linmod.api.fitted import Subject
from linmod.diagnostics.residuals import Scan, scan_rows, training_rows
from linmod.evaluation.fit import Fit
from linmod.inference.effects import Overview, overview
from linmod.inference.predictors import Predictors
from linmod.io.dataset import Dataset
from linmod.io.table import Table
from linmod.render import effect_plots, plots
from linmod.render.plots import with_fonts
from linmod.result import in_render


def figures(subject: Subject, train: Dataset) -> dict[str, Figure]:
    rows = training_rows(subject.fit, train).used
    return figures_of(
        subject, scan_rows(subject.fit, rows, plotted=True), overview_of(subject.fit, rows)
    )


def overview_of(fit: Fit, rows: Table | None) -> Overview:
    return overview(Predictors(fit, fit.training.inputs), rows)


def figures_of(subject: Subject, scan: Scan | None, effects: Overview) -> dict[str, Figure]:
    tested = subject.tested if subject.tested and subject.tested.has_predictions else None
    made = plots.figures(subject.fit, scan, tested) | effect_plots.profile_figures(subject.fit)
    if subject.trace and subject.trace.plots:
        made |= in_render(subject.trace.plots)(subject.trace)
    return with_fonts(made) | effect_plots.figures(effects)
