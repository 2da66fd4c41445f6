"""The result of `select` and of `auto`: a model that was chosen, how, and how well."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from linmod.api.fitted import HABITS, Fitted, Subject, Trial, no_attribute
from linmod.api.model import Model
from linmod.evaluation.fit import Fit
from linmod.evaluation.verdicts import validation_with_doubt
from linmod.frozen import frozen, replace
from linmod.render import after_search_view, chosen_view
from linmod.render.blocks import Block
from linmod.render.model_view import model_values
from linmod.result import in_render, plain
from linmod.selection.trace import BestOfSize, Leaderboard, Leak, Path, Steps, Stop, Trace
from linmod.validation.loop import Validation

P = ParamSpec("P")
R = TypeVar("R")


def _of_model(method: Callable[Concatenate[Model, P], R]) -> Callable[Concatenate[Selection, P], R]:
    @functools.wraps(method)
    def of_model(self: Selection, /, *arguments: P.args, **options: P.kwargs) -> R:
        return method(self.model, *arguments, **options)

    return of_model


@frozen(eq=False, kw_only=True)
class Selection(Fitted):
    """The result of `select` or `auto`: the chosen model, how it was chosen, and its error."""

    _trace: Trace
    _confirmed: Fit | None = None
    _details: bool = False  # whether the printout cuts nothing

    if not TYPE_CHECKING:  # so that a type checker still rejects these names

        def __getattr__(self, name):
            known = HABITS.get(name) or (name if name[0] != "_" and hasattr(Model, name) else None)
            raise no_attribute(self, name, known and f"model.{known}")

    @property
    def model(self) -> Model:
        """The chosen model."""
        return Model(self._fit, self._trial, self._standards, self._sources)

    predict = _of_model(Model.predict)
    predict_interval = _of_model(Model.predict_interval)
    predict_table = _of_model(Model.predict_table)
    write_predictions = _of_model(Model.write_predictions)
    residuals = _of_model(Model.residuals)
    save = _of_model(Model.save)

    @property
    def full_model(self) -> Model:
        """The least-squares model with every term, on the same rows."""
        return Model(self._trace.full_model(), None, self._standards, self._sources)

    @property
    def confirmed(self) -> Model | None:
        """With `confirm`, the chosen terms fitted again on the test rows."""
        fit = self._confirmed
        return Model(fit, None, self._standards, self._sources) if fit else None

    @property
    def validation(self) -> Validation | None:
        """The cross-validated error of the whole search.

        It is None where there were no folds, or too few rows for them; `notes` then says so.
        """
        return validation_with_doubt(self._fit, self._standards)

    @property
    def chosen_terms(self) -> list[str]:
        """The terms that were kept, or not shrunk to zero."""
        return self._trace.chosen_terms

    @property
    def steps(self) -> Steps:
        """The moves of the search, in order.

        Each has its action, term, df, f_value, p_value, rss, adj_r_squared, aic and bic.
        """
        return self._trace.steps

    @property
    def stopped(self) -> Stop:
        """The `term` at which the search stopped, and the `reason`."""
        return self._trace.stopped

    @property
    def best_by_size(self) -> tuple[BestOfSize, ...]:
        """The best subset of each size.

        Each has its terms, rss, adj_r_squared, cp (Mallows'), aic and bic.
        """
        return self._trace.best_by_size

    @property
    def after_search(self) -> list[dict[str, Any]] | None:
        """Each kept `term`, with a `p_value` that allows for the search.

        It is the chance of so strong an effect among the data sets in which the search would have
        kept the term, if it had no effect in the model with every candidate. It is found to about
        2%. A factor has one, a main effect is tested without its interactions, and a term in keep
        has its plain p-value in the full model. A near copy of another candidate can have a large
        one, because the full model cannot tell which of the two matters.

        This is None with robust or clustered errors, for rows that are not independent, and where
        the full model fits exactly. The notes then say why.
        """
        return after_search_view.records(self._fit.search)

    @property
    def penalty(self) -> float | None:
        """The penalty that cross-validation chose."""
        return self._fit.method.strength

    @property
    def path(self) -> Path:
        """Each penalty that was tried, with its error and the terms that came in."""
        return self._trace.path

    @property
    def leaderboard(self) -> Leaderboard:
        """For `auto`, the validated error of each size on each scale, the least first."""
        return self._trace.leaderboard

    @property
    def leaks(self) -> tuple[Leak, ...]:
        """For `auto`, the columns that all but equal the response or a function of it."""
        return self._trace.leaks

    @property
    def notes(self) -> list[str]:
        """Remarks on the search."""
        return list(in_render(self._trace.view).notes(self._trace))

    def summary(self, details: bool = False) -> Self:
        """Return the same result. With `details`, it prints every row and figure."""
        return replace(self, _details=details)

    def to_dict(self) -> dict[str, Any]:
        values = in_render(self._trace.view).values(self._trace)
        values = plain(values | {"notes": self.notes, "validation": self.validation})
        values["model"] = model_values(self._fit)
        if self._confirmed:
            values["confirmed"] = model_values(self._confirmed)
        return {**values, **self._judgement_values()}

    @property
    def _full(self) -> Fit | None:
        return self._trace.full

    def _blocks(self) -> list[Block]:
        evaluation = self.evaluation
        verdicts = evaluation.verdicts if evaluation else self.verdicts
        return chosen_view.page(
            self._trace, self._confirmed, evaluation, verdicts, details=self._details
        )

    def _subject(self, trial: Trial | None) -> Subject:
        return super()._subject(trial)._replace(trace=self._trace, confirmed=self._confirmed)
