"""A regressor and a feature selector for scikit-learn. They come with the extra `sklearn`."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

import linmod
from linmod import defaults
from linmod.arrays import Floats, Mask
from linmod.errors import quote_name
from linmod.io.frames import series_of
from linmod.io.options import EVERY_NUMBER
from linmod.io.source import tidy_name

__all__ = ["LinmodRegressor", "LinmodSelector"]

_RESPONSE, _WEIGHTS = "(y)", "(sample_weight)"
# In a pipeline, a number such as -999 is an imputer's doing, and is meant.
_AS_THEY_ARE = {"not_na": EVERY_NUMBER}


class _Searching(BaseEstimator):  # type: ignore[misc]
    method: defaults.SelectionMethod | Literal["auto"] | None
    by: defaults.Rule | None
    enter: float
    remove: float
    penalties: Sequence[float] | None
    l1_ratio: float | None

    def _columns(self, X: Any, *, reset: bool) -> dict[str, Any]:
        """A data frame keeps its types, so its text columns are factors. An array is numbers."""
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            validate_data(self, X, reset=reset, skip_check_array=True)
            values = [series_of(X[name]) for name in X.columns]
        else:
            types = [np.float64, np.float32]
            values = list(
                validate_data(self, X, reset=reset, dtype=types, ensure_min_samples=1 + reset).T
            )
        return dict(zip(self._names, values, strict=True))

    @property
    def _names(self) -> list[str]:
        numbered = (f"x{index}" for index in range(self.n_features_in_))
        return list(map(tidy_name, getattr(self, "feature_names_in_", numbered)))

    def _fit(
        self, terms: str, X: Any, y: Any, sample_weight: Any, penalty: float | None = None
    ) -> linmod.Model:
        for name in [name for name in vars(self) if name.endswith("_")]:  # of an earlier fit
            delattr(self, name)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        response = column_or_1d(validate_data(self, y=y, y_numeric=True, reset=False), dtype=float)
        data = {**self._columns(X, reset=True), _RESPONSE: response}
        weights = None
        if sample_weight is not None:
            if np.ndim(np.asarray(sample_weight)) == 0:
                sample_weight = np.full(len(response), sample_weight)
            weights, data[_WEIGHTS] = _WEIGHTS, column_or_1d(sample_weight, dtype=float)
            if not data[_WEIGHTS].any():
                raise ValueError("Every sample weight is zero.")
        formula = f"{quote_name(_RESPONSE)} ~ {terms}"
        given: dict[str, Any] = {"weights": weights, **_AS_THEY_ARE}
        if self.method is None:
            self._check_no_search()
            ratio = 1.0 if self.l1_ratio is None else self.l1_ratio
            return linmod.fit(formula, data, penalty=penalty, l1_ratio=ratio, **given)
        if penalty is not None:
            raise linmod.LinmodError(
                "Give penalty= to fix the penalty, or method= to search, but not both."
            )
        if self.method == "auto":
            self._check_no_search(l1_ratio=self.l1_ratio is not None)
            self.auto_ = linmod.auto(formula, data, folds=None, **given)
            return self.auto_.model
        # scikit-learn validates the whole pipeline itself, so the search needs no folds.
        self.selection_ = linmod.select(
            formula,
            data,
            method=self.method,
            by=self.by,
            enter=self.enter,
            remove=self.remove,
            penalties=self.penalties,
            l1_ratio=self.l1_ratio,
            folds=None,
            **given,
        )
        if self.selection_.penalty is not None:
            self.penalty_ = self.selection_.penalty
        return self.selection_.model

    def _check_no_search(self, **more: bool) -> None:
        given = {
            "by": self.by is not None,
            "enter": self.enter != defaults.ENTER,
            "remove": self.remove != defaults.REMOVE,
            "penalties": self.penalties is not None,
            **more,
        }
        if name := next(filter(given.get, given), None):
            raise linmod.LinmodError(
                f"{name}= is for a search. Give a method= that uses it, or leave it out."
            )


class LinmodRegressor(RegressorMixin, _Searching):  # type: ignore[misc]
    """Least squares on `terms`, the right side of a formula; after a search if `method` is given.

    `penalty` makes it the lasso, or with `l1_ratio` the elastic net or ridge. Those methods choose
    the penalty by cross-validation, and keep it in `penalty_`. The method "auto" is `linmod.auto`,
    whose result is in `auto_`.

    An array's columns are named x0, x1 and so on. `model_` is the linmod model.
    """

    def __init__(
        self,
        terms: str = ".",
        method: defaults.SelectionMethod | Literal["auto"] | None = None,
        by: defaults.Rule | None = None,
        enter: float = defaults.ENTER,
        remove: float = defaults.REMOVE,
        penalty: float | None = None,
        l1_ratio: float | None = None,
        penalties: Sequence[float] | None = None,
    ) -> None:
        self.terms, self.method, self.by, self.enter, self.remove = terms, method, by, enter, remove
        self.penalty, self.l1_ratio, self.penalties = penalty, l1_ratio, penalties

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.model_ = self._fit(self.terms, X, y, sample_weight, self.penalty)
        rows = self.model_.coefficients.select("name", "estimate").iter_rows()
        estimates = {name: estimate or 0.0 for name, estimate in rows}
        self.intercept_ = estimates.pop("(Intercept)", 0.0)
        names = [quote_name(name) for name in self._names]
        # One per feature where the model is linear in the features; else one per design column.
        per_feature = estimates.keys() <= set(names)
        self.coef_ = np.array(
            [estimates.get(name, 0.0) for name in (names if per_feature else estimates)]
        )
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        # A selector that keeps nothing leaves a frame of no columns, which still has rows.
        values = self.model_.predict(self._columns(X, reset=False) or {_RESPONSE: np.zeros(len(X))})
        if count := np.isnan(values).sum():
            warnings.warn(
                f"{count} rows have no prediction: model_.predict_table says why.", stacklevel=2
            )
        return values


class LinmodSelector(SelectorMixin, _Searching):  # type: ignore[misc]
    """Keeps the features that a search chooses. `selection_` holds its steps."""

    def __init__(
        self,
        method: defaults.SelectionMethod = defaults.METHOD,
        by: defaults.Criterion | None = None,
        enter: float = defaults.ENTER,
        remove: float = defaults.REMOVE,
        l1_ratio: float | None = None,
        penalties: Sequence[float] | None = None,
    ) -> None:
        self.method, self.by, self.enter, self.remove = method, by, enter, remove
        self.l1_ratio, self.penalties = l1_ratio, penalties

    def fit(self, X: Any, y: Any) -> Self:
        if self.method == "auto":
            raise linmod.LinmodError('auto makes a model. Use LinmodRegressor(method="auto").')
        model = self._fit(".", X, y, None)
        chosen = set(self.selection_.chosen_terms if self.method else model.terms)
        self.support_ = np.array([quote_name(name) in chosen for name in self._names])
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
