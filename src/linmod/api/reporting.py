"""Gathers what a report or a set of plots shows. Matplotlib loads only when this module does."""

import os
import shlex
import threading
from collections.abc import Sequence
from contextlib import suppress

import matplotlib.style
from matplotlib.figure import Figure

from linmod.api.fitted import Subject
from linmod.diagnostics.diagnosis import diagnose
from linmod.diagnostics.residuals import Scan, scan_rows, training_rows
from linmod.evaluation.evaluation import Evaluation
from linmod.evaluation.fit import Fit
from linmod.inference.effects import Overview, overview
from linmod.inference.predictors import Predictors
from linmod.io import Dataset, Table
from linmod.io.writing import StrPath, write_text
from linmod.render import effect_plots, plots, report
from linmod.render.plots import with_fonts
from linmod.result import in_render

# Matplotlib's settings belong to the process. A report sets its own, so one is drawn at a time.
_drawing = threading.Lock()


def figures(subject: Subject, train: Dataset) -> dict[str, Figure]:
    rows = training_rows(subject.fit, train).used
    return _figures(
        subject, scan_rows(subject.fit, rows, plotted=True), _overview(subject.fit, rows)
    )


def _overview(fit: Fit, rows: Table | None) -> Overview:
    return overview(Predictors(fit, fit.training.inputs), rows)


def _figures(subject: Subject, scan: Scan | None, effects: Overview) -> dict[str, Figure]:
    tested = subject.tested if subject.tested and subject.tested.has_predictions else None
    made = plots.figures(subject.fit, scan, tested) | effect_plots.profile_figures(subject.fit)
    if subject.trace and subject.trace.plots:
        made |= in_render(subject.trace.plots)(subject.trace)
    return with_fonts(made) | effect_plots.figures(effects)


def write(
    path: StrPath,
    subject: Subject,
    evaluation: Evaluation,
    train: Dataset | None,
    command: str | None,
    paths: Sequence[str],
) -> None:
    fit, rows, found, diagnosis = subject.fit, None, None, None
    if train:
        rows = training_rows(fit, train).used
        found = scan_rows(fit, rows, plotted=True)
        diagnosis = diagnose(fit, rows, found) if fit.can("diagnose") else None
    effects = _overview(fit, rows)
    with _drawing, matplotlib.style.context("default"):
        contents = report.Contents(
            fit=fit,
            evaluation=evaluation,
            diagnosis=diagnosis,
            figures=_figures(subject, found, effects),
            overview=effects,
            story=in_render(trace.view).story(trace) if (trace := subject.trace) else (),
            confirmed=subject.confirmed,
            command=command or fit.provenance.call,
            paths=[*paths, *fit.provenance.paths, *_paths_in(command or "")],
        )
        write_text(path, report.page(contents))


def _paths_in(command: str) -> list[str]:
    """Those of its words that name a file, or one that is yet to be written."""
    with suppress(ValueError):  # it is no shell's command
        words = [
            word.split("=")[-1] if word[0] == "-" else word for word in shlex.split(command) if word
        ]
        return [word for word in words if os.path.isdir(os.path.dirname(os.path.expanduser(word)))]
    return []
