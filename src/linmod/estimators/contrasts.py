"""Linear functions of a model's coefficients, and its columns as a few rows."""

from __future__ import annotations

import numpy as np

from linmod.arrays import Floats, Mask
from linmod.estimators.inference import CANCELLED, OrthogonalEffects
from linmod.estimators.model import LinearModel
from linmod.frozen import frozen
from linmod.linalg import Doubled, Root, Solution
from linmod.linalg.factor import RANK_MARGIN

_ESTIMABLE_MARGIN = 10 * RANK_MARGIN
_FUNCTION_ERROR = 1e-7  # relative, of a function's own weights: they may be numerical derivatives


@frozen
class Contrasts:
    """A row for each function. What cannot be estimated is NaN, as is an error under a penalty."""

    estimates: Floats
    std_errors: Floats
    loadings: Floats  # on the model's effects, so that its kind of errors gives their covariance

    @property
    def estimable(self) -> Mask:
        return np.isfinite(self.estimates)


def contrasts(model: LinearModel, functions: Floats) -> Contrasts:
    """`functions` has a column for each coefficient, and then one for a known constant.

    With absorbed effects more may follow: one that must be 0 for a function to be estimable, one
    for the error of the effects that are averaged, and those for the errors of single levels.
    Each is taken about the model's origin, where a column that lies far from zero costs no digits.
    """
    solution, known = model.solution, np.asarray(np.isfinite(functions).all(axis=1))
    functions = np.where(known[:, None], functions, 0.0)
    width = model.design.width
    weights, added, beyond = functions[:, :width], functions[:, width], functions[:, width + 1 :]
    origin, shifted = solution.origin, solution.shifted
    about = weights - weights[:, :1] * origin[:-1]
    used = np.union1d(0, np.flatnonzero(about.any(axis=0)))
    about = about[:, used]
    total = (Doubled(about) * shifted[used]).sum(axis=1) + weights[:, 0] * origin[-1] + added
    if not model.has_inference:
        nothing = np.full(len(known), np.nan)
        return Contrasts(np.where(known, total.hi, np.nan), nothing, np.empty((len(known), 0)))
    bread = model.inference.bread
    loadings = about @ bread.inverse_cholesky[used]
    known &= _keeps_relations(bread, bread.relations(used), about, loadings)
    errors = _std_errors(model, loadings)
    if beyond.size:
        known &= beyond[:, 0] == 0
        errors = np.hypot(errors, model.sigma * np.linalg.norm(beyond[:, 1:], axis=1))
        if not model.inference.knows_level_errors:
            errors[beyond[:, 2:].any(axis=1)] = np.nan
    return Contrasts(np.where(known, total.hi, np.nan), np.where(known, errors, np.nan), loadings)


def _keeps_relations(
    solution: Solution, relations: Floats, about: Floats, loadings: Floats
) -> Mask:
    """A relation is itself a regression, so its rounding noise carries over as an error would."""
    allowed = _ESTIMABLE_MARGIN * np.outer(
        np.linalg.norm(loadings, axis=1), solution.relation_noise
    )
    allowed += _FUNCTION_ERROR * np.abs(about) @ np.abs(relations.T)
    return np.asarray((np.abs(about @ relations.T) <= allowed).all(axis=1))


def _std_errors(model: LinearModel, loadings: Floats) -> Floats:
    classical = np.asarray(model.sigma * np.linalg.norm(loadings, axis=1))
    if not (model.robust and model.rss):
        return classical
    robust = np.linalg.norm(loadings @ model.robust.root, axis=1)
    return np.where(robust >= CANCELLED * classical, robust, np.nan)


def joint_effects(model: LinearModel, found: Contrasts) -> OrthogonalEffects:
    """For testing that functions are all zero. None of them may follow from the others."""
    basis, triangle = np.linalg.qr(found.loadings.T)
    values = np.linalg.solve(triangle.T, found.estimates)
    return OrthogonalEffects(values, basis.T @ model.robust.root if model.robust else None)


def effects_along(model: LinearModel, basis: Floats) -> OrthogonalEffects:
    """`basis` has orthonormal columns, in the coordinates of `recoded_root`."""
    directions = basis[: model.rank].T
    root = directions @ model.robust.root if model.robust else None
    return OrthogonalEffects(directions @ model.inference.bread.effects, root)


def recoded_root(model: LinearModel, recoding: Floats) -> Root:
    """A few rows with the cross-products of the design times `recoding`, and of the response."""
    own = Root.of_solution(model.inference.bread)
    whole = np.eye(len(own.scale))
    whole[:-1, :-1] = recoding
    noise = model.inference.bread.noise @ np.abs(whole)
    return Root.scaled((own.matrix * own.scale) @ whole, noise, own.origin)
