"""The model file: JSON with a format version and a checksum, and no rows or code."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from linmod import limits
from linmod.design.variables import Factor
from linmod.errors import LinmodError, first_line
from linmod.estimators.response import Link
from linmod.evaluation.fit import Fit
from linmod.frozen import replace
from linmod.io.files import missing_file, without_folders
from linmod.io.writing import StrPath, write_text
from linmod.linalg import PenalizedSolution
from linmod.linalg.solution import Solution
from linmod.model_file import design, forecast
from linmod.model_file.codec import MalformedError, need
from linmod.model_file.migrations import MIGRATIONS, as_written
from linmod.model_file.schema import FORMAT_VERSION, MODEL
from linmod.transforms.splines import Curve
from linmod.version import VERSION

FORMAT = "linmod-model"
Conditions = Iterator[tuple[str, object]]


def checksum(content: Any) -> str:
    """Blind to white space, to the order of keys and to 1 for 1.0, so a file may be reformatted."""
    if (version := content.get("format_version")) in (1, 2):
        content = as_written(content, version)
    else:
        content = json.loads(json.dumps(content), parse_int=float, parse_float=_unsigned_zero)
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _unsigned_zero(text: str) -> float:
    return float(text) + 0.0


def save(fit: Fit, path: StrPath) -> None:
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "linmod_version": VERSION,
        "formula": fit.design.terms.text,
        "p_values_allow_for_search": None if fit.search is None else False,
        "model": MODEL.write(_without_folders(fit)),
    }
    text = json.dumps({**content, "checksum": checksum(content)}, allow_nan=False) + "\n"
    if len(text) > limits.MODEL_FILE_BYTES:
        raise LinmodError(
            f"The model file would take {len(text):,} bytes, and the limit is "
            f"{limits.MODEL_FILE_BYTES:,}. Use fewer columns."
        )
    write_text(path, text)


def _without_folders(fit: Fit) -> Fit:
    source, robust = fit.provenance, fit.robust
    cut = partial(without_folders, paths=source.paths)
    notes = tuple(map(cut, source.notes))
    return replace(
        fit,
        provenance=replace(source, source=cut(source.source), call=cut(source.call), notes=notes),
        robust=robust and replace(robust, pinned=tuple(map(cut, robust.pinned))),
    )


def load(path: StrPath) -> Fit:
    if not isinstance(path, str | os.PathLike):
        raise LinmodError(f"A model is loaded from a path, not from a {type(path).__name__}.")
    name = os.fspath(path)
    content = _content(name)
    version = content.get("format_version")
    if type(version) is int and version > FORMAT_VERSION:
        raise LinmodError(
            f"{name} has model format version {version}, which is newer than linmod {VERSION} "
            f"reads (up to {FORMAT_VERSION}). Upgrade linmod."
        )
    try:
        need(content.pop("checksum", None) == checksum(content), "its checksum")
        with np.errstate(all="ignore"):
            fit: Fit = MODEL.read(_migrated(content.get("model"), version), "model")
            if part := first_inconsistency(fit):
                raise MalformedError(part)
    except (MalformedError, LinmodError, RecursionError, OverflowError) as error:
        raise _damaged(name, f"a fault in {first_line(error)}") from None
    return fit


def _migrated(model: Any, version: Any) -> Any:
    need(type(version) is int and version > 0, "its format version")
    try:
        for older in range(version, FORMAT_VERSION):
            model = MIGRATIONS[older](model)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise MalformedError("model") from None
    return model


def _damaged(name: str, cause: str) -> LinmodError:
    return LinmodError(
        f"{name} is damaged or is no linmod model file ({cause}). Fit and save the model again."
    )


def _content(name: str) -> dict[str, Any]:
    path = Path(name).expanduser()
    try:
        if path.stat().st_size > limits.MODEL_FILE_BYTES:
            raise LinmodError(
                f"{name} is larger than a model file can be, {limits.MODEL_FILE_BYTES:,} bytes. "
                "Name the file that a model was saved to."
            )
        with path.open("rb") as file:
            data = file.read(2**16)
            data += file.read(limits.MODEL_FILE_BYTES) if len(data) == 2**16 else b""
    except FileNotFoundError:
        raise missing_file(os.path.abspath(path), name) from None
    except OSError as error:
        raise LinmodError(f"Cannot read {name}: {error.strerror}.") from None
    try:
        content = json.loads(data, parse_int=lambda text: -0.0 if text == "-0" else int(text))
    except (ValueError, RecursionError):
        raise _damaged(name, "it is not whole JSON") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise _damaged(name, "it does not name linmod's format")
    return content


def first_inconsistency(fit: Fit) -> str | None:
    """Conditions are checked in turn, so each may rely on those before it."""
    solved = _solution(fit) if fit.has_inference else _penalized(fit)
    for conditions in (
        design.conditions(fit.design),
        solved,
        _figures(fit),
        forecast.conditions(fit),
    ):
        for part, holds in conditions:
            if not holds:
                return part
    return None


def _penalized(fit: Fit) -> Conditions:
    solution, method, width = fit.solution, fit.method, fit.design.width
    yield "the penalty", isinstance(solution, PenalizedSolution) and not (fit.robust or fit.search)
    assert isinstance(solution, PenalizedSolution)
    yield "the penalty", (method.strength or 0) >= 0 and 0 <= (method.l1_ratio or 0) <= 1
    sizes = [(solution.means, width + 1), (solution.lengths, width + 1), (solution.slopes, width)]
    yield "the solution", all(len(one) == size and (abs(one) < 1e300).all() for one, size in sizes)
    yield "the solution", 0 <= solution.lengths.min() <= solution.lengths.max() < 1e150
    yield "the rows", 0 <= solution.df <= fit.n and fit.n and 0 < solution.weight < math.inf
    yield "the residuals", 0 <= solution.rss < 1e300
    for profile in method.profiles:
        variable = fit.design.variables.get(profile.variable)
        yield (
            "the profiles",
            isinstance(variable, Factor) or (variable and isinstance(variable.node, Curve)),
        )
        is_factor, count = isinstance(variable, Factor), len(profile.density)
        points = len(variable.levels if isinstance(variable, Factor) else profile.points)
        yield "the profiles", count in (0, points) if is_factor else points > 1
        yield "the profiles", (np.diff([-1e300, *profile.points, 1e300]) > 0).all()
        yield "the profiles", ((profile.density >= 0) & (profile.density < 2)).all()
        yield "the profiles", len(profile.predictions) == points and 0 <= profile.share <= 1
        yield "the profiles", (np.abs(profile.predictions) < 1e300).all()


def _solution(fit: Fit) -> Conditions:
    yield "the penalty", isinstance(fit.solution, Solution)
    yield "the link", fit.response.is_linear or not fit.has_sums_of_squares
    yield "the method", fit.moments or fit.has_sums_of_squares
    yield "the method", not abs(fit.sigma) > 1e150 and not fit.sigma < 0
    solution, width, rank = fit.inference.bread, fit.design.width, fit.solution.rank
    shapes = [
        (solution.origin, (width + 1,)),
        (solution.noise, (width + 1,)),
        (solution.triangle, (rank, width + 1)),
        (solution.shifted.hi, (width,)),
        (solution.shifted.lo, (width,)),
        (solution.variances, (width,)),
        (solution.repeats, (width - rank - (not fit.design.intercept), rank)),
        *([(fit.robust.root, (rank, fit.robust.root.shape[-1]))] if fit.robust else []),
    ]
    yield "the solution", all(array.shape == shape for array, shape in shapes)
    yield "the solution", all((np.abs(array) < 1e300).all() for array, _ in shapes)
    yield (
        "the solution",
        (np.abs(solution.triangle) < 1e150).all() and solution.variances.min() >= 0,
    )
    kept = solution.kept.tolist()
    yield "the solution", kept == sorted(set(kept)) and all(column < width for column in kept)
    yield "the intercept", solution.intercept == fit.design.intercept == (0 in kept)
    square = solution.triangle[:, kept]
    yield (
        "the triangle",
        (np.abs(square.diagonal()) > 1e-200).all() and not np.tril(square, -1).any(),
    )
    yield "the rows", fit.n >= max(rank, 1) and 0 < solution.weight < math.inf
    yield "the residuals", solution.rss == 0 or (1e-310 < solution.rss < 1e300 and fit.n > rank)
    yield "the noise", solution.noise.min() >= 0 and solution.noise.max() < 1e150


def _figures(fit: Fit) -> Conditions:
    training, holdout = fit.training, fit.provenance.holdout
    yield "the smearing", bool(fit.response.original) == bool(training.original)
    yield "the errors", fit.response.is_probability == training.accuracy.of_probabilities
    if errors := fit.out_of_fold:
        steps = np.diff([0, *errors.levels, 1])
        yield "the errors", 0 < len(errors.levels) == len(errors.sizes) and (steps > 0).all()
        yield "the errors", (errors.sizes >= 0).all()
        yield "the errors", len(errors.predictions) == len(errors.below) == len(errors.above)
        yield "the errors", all(0 < one < 1e150 for one in (*errors.below, *errors.above))
        yield "the errors", (np.diff([-1e300, *errors.predictions, 1e300]) > 0).all()
    if isinstance(link := fit.response, Link):
        yield "the link", np.isfinite([link.shift, *link.limits, *link.smearing]).all()
        yield "the link", link.limits[0] <= link.limits[1]
    if moments := fit.moments:
        sizes = [moments.weight, moments.rss, moments.total_squares, *moments.column_lengths]
        yield "the moments", len(moments.means) - 1 == len(sizes) - 3 == fit.design.width
        yield "the moments", moments.weight and all(0 <= size < 1e300 for size in sizes)
    for name, figures in training.level_smearing.items():
        factor = fit.design.factors.get(name)
        yield "the smearing", factor and figures.shape[1] == len(factor.levels)
    yield "the weights", abs(fit.log_weight) < 700 * fit.n and 0 < fit.usual_weight < math.inf
    for accuracy in filter(None, (training.accuracy, training.original)):
        sizes = [accuracy.mse, accuracy.variance, accuracy.mean_size, accuracy.mse_variance]
        yield "the errors", accuracy.n == fit.n and not any(size < 0 for size in sizes)
    if holdout:
        yield "the holdout", 0 < holdout.share < 1 and (holdout.columns or holdout.by == "rows")
        yield "the holdout", set(holdout.columns) <= set(fit.design.kinds)
    yield "the terms' means", len(training.term_means) in (0, len(fit.design.terms.terms))
    yield "the offsets' means", len(training.offset_means) in (0, len(fit.design.terms.offsets))
    yield "the inputs", set(training.inputs) <= set(fit.design.inputs)
    if robust := fit.robust:
        yield "the clusters", (robust.clusters or 0) > 1 if robust.cluster else not robust.clusters
        yield "the clusters", bool(robust.second_cluster) == bool(robust.second_clusters)
        yield "the lags", (robust.lags or 0) <= limits.CELLS_IN_MEMORY
    yield (
        "the effects",
        fit.n > fit.design.absorbed.n_alone and (fit.has_inference or not fit.design.absorbed),
    )
    if validation := fit.validation:
        squares = (validation.mse, validation.mean_mse, validation.naive_mse, validation.full_mse)
        yield "the validation", not any(square < 0 for square in squares)
        yield "the validation", not abs(validation.train_rmse) > 1e150
    fit.provenance.options.updated({})  # refuses options that make no sense
