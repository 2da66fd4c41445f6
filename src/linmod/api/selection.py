"""Searching for a model's terms, and the result that users hold."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from linmod import defaults, limits
from linmod.api.calls import call_text
from linmod.api.chosen import Chosen
from linmod.api.judged import Trial, try_on
from linmod.api.model import Model
from linmod.api.opening import Scheduler, opening
from linmod.api.parameters import documented
from linmod.api.training import prepare
from linmod.design import Roles
from linmod.errors import LinmodError
from linmod.evaluation.fit import Fit
from linmod.evaluation.verdicts import Standards
from linmod.inference.covariance import covariance_of
from linmod.io import Data, ReadArguments
from linmod.render import after_search_view, penalty_view, selection_view
from linmod.render.blocks import Block, Heading
from linmod.render.notes import notes_of
from linmod.render.values import model_values
from linmod.resampling.splitters import Folds
from linmod.result import plain
from linmod.selection import options, penalized, selecting
from linmod.selection.best_subsets import BestOfSize
from linmod.selection.penalized import Tuned
from linmod.selection.penalty_path import Path
from linmod.selection.scope import Settings
from linmod.selection.selecting import Selected
from linmod.selection.stepwise import Steps, Stop

if TYPE_CHECKING:
    from linmod.api.reporting import Subject


@dataclass(frozen=True, eq=False, kw_only=True)
class Selection(Chosen):
    """The chosen model, the steps or the path that led to it, and the error of the whole search."""

    _selected: Selected | None = None  # one of these two
    _tuned: Tuned | None = None
    _confirmed: Fit | None = None

    @property
    def full_model(self) -> Model:
        """With every term, on the same rows, by least squares."""
        if not self._selected:
            raise LinmodError(
                "A penalty path makes no least-squares model: `validation.full_rmse` has its "
                "error, and linmod.fit fits it."
            )
        if self._selected.too_wide:
            raise LinmodError(
                f"A least-squares model takes {limits.COLUMNS:,} columns at most, and the one with "
                'every term has more. Use linmod.select with method="ridge" to keep them all.'
            )
        return Model(self._selected.full, None, self._standards, _sources=self._sources)

    @property
    def confirmed(self) -> Model | None:
        """With `confirm`: the chosen terms fitted on the test rows, where their p-values hold."""
        if self._confirmed is None:
            return None
        return Model(self._confirmed, None, self._standards, _sources=self._sources)

    @property
    def chosen_terms(self) -> list[str]:
        """Under a penalty, those with a coefficient that is not zero."""
        return self._tuned.nonzero_terms if self._tuned else self.model.terms

    @property
    def penalty(self) -> float | None:
        """The one with the least cross-validated error."""
        return self._fit.method.strength

    @property
    def path(self) -> Path:
        """Each penalty that was tried, with its error and the terms that came in."""
        return self._tuned.path if self._tuned else Path()

    @property
    def after_search(self) -> list[dict[str, Any]] | None:
        """Each kept term with a p-value that allows for the search. If None, the notes say why."""
        return after_search_view.records(self._fit.search)

    @property
    def steps(self) -> Steps:
        return self._selected.steps if self._selected else Steps()

    @property
    def stopped(self) -> Stop:
        if self._selected:
            return self._selected.stopped
        reason = f"the penalty {self.penalty:.4g} has the least cross-validated error"
        return Stop(None, None, math.nan, math.nan, reason)

    @property
    def best_by_size(self) -> tuple[BestOfSize, ...]:
        return self._selected.best_by_size if self._selected else ()

    @property
    def notes(self) -> list[str]:
        found = self._selected or self._tuned
        return [*(found.notes if found else ()), *after_search_view.reasons(self._fit)]

    @property
    def _full(self) -> Fit | None:
        return self._selected.full if self._selected else None

    def to_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        if selected := self._selected:
            fields = ("keep", "start", "steps", "stopped", "best_by_size")
            values = plain(selected.settings) | {name: getattr(selected, name) for name in fields}
            values["full_model"] = None if selected.too_wide else model_values(selected.full)
            if selected.history:
                values["history"] = [model_values(fit) for fit in selected.history]
        if tuned := self._tuned:
            values = {name: getattr(tuned, name) for name in ("method", "l1_ratio", "keep", "path")}
            values |= {"penalty": self.penalty, "chosen_terms": self.chosen_terms}
        values |= {name: getattr(self, name) for name in ("notes", "after_search", "validation")}
        values = {**plain(values), "model": model_values(self._fit)}
        if self._confirmed:
            values["confirmed"] = model_values(self._confirmed)
        return {**values, **self._judgement_values()}

    def _blocks(self) -> list[Block]:
        details = self._details
        if tuned := self._tuned:
            title, choice = penalty_view.title(tuned), penalty_view.choice(tuned, details=details)
            evidence = penalty_view.evidence(tuned, notes_of(self._fit), details=details)
        else:
            assert self._selected is not None
            title = selection_view.title(self._selected)
            choice = selection_view.choice(self._selected, details=details)
            evidence = selection_view.evidence(self._selected, details=details)
        if self._confirmed:
            heading = Heading("Confirmed: refitted on the test rows, where the p-values hold")
            evidence += [heading, *selection_view.model(self._confirmed, details=details)]
        return self._page(title, choice, evidence)

    def _subject(self, trial: Trial | None) -> Subject:
        from linmod.api.reporting import Subject

        tested = trial.tested if trial else None
        story = penalty_view.story(self._tuned) if self._tuned else ()
        return Subject(self._fit, tested, self._selected, self._confirmed, self._tuned, story)


@documented
def select(
    formula: str,
    data: Data,
    *,
    method: defaults.SelectionMethod = defaults.METHOD,
    by: defaults.Criterion | None = None,
    enter: float = defaults.ENTER,
    remove: float = defaults.REMOVE,
    penalties: Iterable[float] | None = None,
    l1_ratio: float | None = None,
    keep: str | Iterable[str] = (),
    all_sizes: bool | None = None,
    weights: str | None = None,
    se: defaults.StandardErrors = defaults.SE,
    lags: int | None = None,
    cluster: str | Sequence[str] | None = None,
    unit: str | None = None,
    time: str | None = None,
    missing: defaults.Missing | None = None,
    lump: int | None = None,
    test: Data = None,
    holdout: float | None = None,
    confirm: bool = False,
    after_search: bool | None = None,
    folds: int | str | None = defaults.FOLDS,
    seed: int = defaults.SEED,
    alpha: float = defaults.ALPHA,
    max_relative_rmse: float = defaults.MAX_RELATIVE_RMSE,
    verbose: bool = False,
    details: bool = False,
    scheduler: Scheduler = None,
    **reading: Unpack[ReadArguments],
) -> Selection:
    """Choose among the formula's terms, and repeat the search in each fold to judge it.

    The lasso, ridge and the elastic net choose a penalty instead, anew in each fold.

    `after_search` is whether to find p-values that allow for the search. By default they are found
    up to 20 terms and 100 columns, and for best subsets up to 10 terms.

    Examples
    --------
    >>> chosen = linmod.select("Sales ~ Price + Urban + Age", "examples/carseats.csv")
    >>> chosen.model.terms
    ['Price', 'Age']
    """
    call = call_text(select, locals())
    options.refuse_unused(
        method,
        by,
        enter=enter,
        remove=remove,
        penalties=penalties,
        l1_ratio=l1_ratio,
        after_search=after_search,
        all_sizes=all_sizes,
    )
    settings = Settings(method, by or ("bic" if method == "best" else "p"), enter, remove)
    grid = options.checked_penalties(penalties)
    ratio = options.l1_ratio_of(method, l1_ratio) if method in options.L1_RATIOS else None
    if ratio is not None and not confirm:  # whose refit has standard errors
        options.refuse_errors(se, cluster)
    covariance = covariance_of(se, cluster, lags, time, unit)
    standards = Standards(alpha, max_relative_rmse)
    scheme = None if folds is None else Folds(folds, seed)
    roles = Roles(weights, cluster, scheme.column if scheme else None, missing, lump, unit, time)
    keep = keep or ()
    kept = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
    if confirm and test is None and holdout is None:
        raise LinmodError("confirm needs rows that the search never saw: give test= or holdout=.")
    with opening(data, scheduler, reading) as opener:
        wide = method not in ("backward", "best")
        training = prepare(opener, formula, data, roles, call, test, holdout, seed, wide=wide)
        if ratio is not None:
            tuned = penalized.tune(
                training.sample, method, ratio, grid, kept, scheme, seed, training.provenance
            )
            return Selection(
                tuned.fit,
                try_on(tuned.fit, None, training.test) if training.test else None,
                standards,
                _tuned=tuned,
                _confirmed=training.refit_on_test(tuned.fit, covariance) if confirm else None,
                _details=details or verbose,
                _sources=training.sources,
            )
        selected = selecting.select(
            training.sample,
            settings,
            kept,
            scheme,
            training.provenance,
            covariance,
            history=verbose,
            after_search=after_search,
            all_sizes=all_sizes,
        )
        return Selection(
            selected.fit,
            try_on(selected.fit, selected.full, training.test) if training.test else None,
            standards,
            _selected=selected,
            _details=details or verbose,
            _confirmed=training.refit_on_test(selected.fit, covariance) if confirm else None,
            _sources=training.sources,
        )
