"""Makes a model's call again on new rows, and sets the two models side by side."""

import ast
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from linmod.api.model import Model
from linmod.api.opening import Scheduler
from linmod.api.selection import Selection
from linmod.api.verbs import auto, fit, select
from linmod.errors import LinmodError, listing, quoted
from linmod.evaluation.fit import Fit
from linmod.evaluation.metrics import Metrics
from linmod.evaluation.verdicts import Verdict
from linmod.frozen import frozen
from linmod.inference.coefficients import coefficients
from linmod.io import Data, ReadArguments
from linmod.io.readers import LAYOUT_OPTIONS
from linmod.result import Result
from linmod.transforms import Transform

_VERBS: dict[str, Callable[..., Model | Selection]] = {"fit": fit, "select": select, "auto": auto}
# These belong to the old table. A saved query would also be code from a file.
_OF_OLD_TABLE = (*LAYOUT_OPTIONS, "decimal", "test")


@frozen
class CoefficientChange:
    name: str
    before: float
    after: float
    shift: float  # in standard errors of the difference, if the two fits share no rows


@frozen
class Refit(Result):
    """A model fitted again on new rows, and what changed."""

    _view = "use_view:refit"

    call: str
    response: str  # whose own units the errors are in
    n_before: int
    n_after: int
    added: tuple[str, ...]  # terms and levels
    dropped: tuple[str, ...]
    coefficients: tuple[CoefficientChange, ...]
    old_on_old_rows: Metrics
    old_on_new_rows: Metrics | None
    new_on_new_rows: Metrics
    verdicts: tuple[Verdict, ...]  # of the new model
    notes: tuple[str, ...]
    _result: Model | Selection

    @property
    def model(self) -> Model:
        """The new model."""
        return self._result if isinstance(self._result, Model) else self._result.model

    @property
    def result(self) -> Model | Selection:
        """What the call gave: for `select` and `auto`, the whole Selection."""
        return self._result


def saved_call(text: str) -> tuple[Callable[..., Any], str, dict[str, Any], list[str]]:
    """The verb, formula and options, and the names of those left out. Nothing is evaluated."""
    try:
        match ast.parse(text, mode="eval").body:
            case ast.Call(ast.Attribute(_, name), [ast.Constant(str(formula)), _], keywords):
                verb, given = _VERBS[name], {str(one.arg): one.value for one in keywords}
                known = {*inspect.signature(verb).parameters, *ReadArguments.__annotations__}
                if given.keys() <= known - {"formula", "data", "scheduler", "reading"}:
                    left = [name for name in given if name in _OF_OLD_TABLE]
                    options = {n: ast.literal_eval(v) for n, v in given.items() if n not in left}
                    return verb, formula, options, left
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError):
        pass
    raise LinmodError(
        f"The call that made this model cannot be repeated from its text, {quoted(text)}. Give "
        "its formula and options to fit, select or auto."
    )


def saved_reading(text: str) -> dict[str, Any]:
    """Those of a call's options that are for reading any table."""
    return {n: v for n, v in saved_call(text)[2].items() if n in ReadArguments.__annotations__}


def refit(
    old: Fit, data: Data, test: Data, scheduler: Scheduler, reading: Mapping[str, Any]
) -> Refit:
    verb, formula, options, left = saved_call(old.provenance.call)
    if test is not None and options.pop("holdout", None):
        left.append("holdout")
    if test is None and "holdout" not in options and options.pop("confirm", None):
        left.append("confirm")
    left = [name for name in left if name not in reading and (name != "test" or test is None)]
    result = verb(formula, data, **{**options, **reading}, test=test, scheduler=scheduler)
    new, notes = result._fit, []
    if left:
        notes.append(f"Not repeated, as they belong to the old table: {listing(left)}.")
    if "subset" in options and "subset" not in reading:
        notes.append(f"As before, only the rows where {options['subset']} were used.")
    try:
        shared = {**saved_reading(old.provenance.call), **reading}
        judged = Model(old).evaluate(data, scheduler=scheduler, **shared)
        tested = (judged.original_units or judged).test
        if judged.n_skipped > new.provenance.n_dropped:
            notes.append(f"The old model could not score {judged.n_skipped:,} of the new rows.")
    except LinmodError as error:
        tested = None
        notes.append(f"The old model was not judged on the new rows. {error}")
    before, after = (_features(one) for one in (old, new))
    changes = tuple(_coefficients(old, new))
    if old.scale_text != new.scale_text:
        notes.append(
            f"The terms now add up to {new.scale_text}, and no longer to {old.scale_text}."
        )
    elif not new.method.lists_coefficients:
        notes.append("auto chose the curves and groups anew, so no coefficients are compared.")
    elif len(changes) < len(set(old.design.names) & set(new.design.names)) - new.first_shown:
        notes.append(
            "A coefficient is not compared where it is aliased, or where its baseline, knots or "
            "scaling differ between the two models."
        )
    trained = [Model(one)._evaluation(None, result._standards) for one in (old, new)]
    first, second = ((one.original_units or one).train for one in trained)
    return Refit(
        new.provenance.call,
        new.outcome,
        old.n,
        new.n,
        tuple(_beyond(after, before)),
        tuple(_beyond(before, after)),
        changes,
        first,
        tested,
        second,
        result.verdicts,
        tuple(notes),
        result,
    )


def _features(fit: Fit) -> dict[str, tuple[str, ...]]:
    """Each term's name, with its levels if it is a factor."""
    factors, pairs = fit.design.factors, zip(fit.term_names, fit.design.terms.labels, strict=True)
    return {name: factors[term].levels if term in factors else () for name, term in pairs}


def _beyond(
    own: Mapping[str, tuple[str, ...]], other: Mapping[str, tuple[str, ...]]
) -> Iterator[str]:
    for term, levels in own.items():
        known = set(other.get(term, levels))
        yield from [term] * (term not in other)
        yield from (f"{term} = {level}" for level in levels if level not in known)


def _meaning(fit: Fit, variable: str) -> object:
    """What its coefficients are measured by, besides its name."""
    design = fit.design
    if factor := design.factors.get(variable):
        return factor.levels if factor.contrast else design.baselines.get(variable)
    calls = (one for one in design.variables[variable].node.walk() if isinstance(one, Transform))
    return [design.learned.get(call.text) for call in calls]


def _coefficients(old: Fit, new: Fit) -> Iterator[CoefficientChange]:
    if old.scale_text != new.scale_text or not new.method.lists_coefficients:
        return
    shared = old.design.variables.keys() & new.design.variables.keys()
    moved = {name for name in shared if _meaning(old, name) != _meaning(new, name)}
    # A variable's baseline also sets the meaning of the intercept and of what it interacts with.
    tied = {name for term in new.design.terms.terms if moved & set(term) for name in term}
    keys, earlier = dict(zip(new.design.names, new.design.keys, strict=True)), coefficients(old)
    known = {one.name: one for one in earlier}
    for now in coefficients(new):
        then, variables = known.get(now.name), {name for name, _ in keys.get(now.name, ())}
        if then and not (variables & tied if variables else tied):
            change, error = now.estimate - then.estimate, math.hypot(then.std_error, now.std_error)
            if not math.isnan(change):
                yield CoefficientChange(
                    now.name, then.estimate, now.estimate, change / (error or math.nan)
                )
