import numpy as np
import pandas as pd
import pytest
from helpers import CARSEATS, gaussian
from sklearn.linear_model import ElasticNet, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import check_estimator

import linmod
from linmod.sklearn import LinmodRegressor, LinmodSelector


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        LinmodRegressor(),
        LinmodSelector(),
        LinmodRegressor(penalty=0.01),
        pytest.param(LinmodSelector(method="lasso"), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert {
        r["check_name"]: str(r["exception"])[:300] for r in results if r["status"] == "failed"
    } == {}


def test_coefficients_are_least_squares():
    y, *columns = gaussian(100, 4).values()
    x, weights = np.transpose(columns), np.arange(1.0, 101)
    ours, theirs = (one.fit(x, y, weights) for one in (LinmodRegressor(), LinearRegression()))
    assert [ours.intercept_, *ours.coef_] == pytest.approx([theirs.intercept_, *theirs.coef_])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No features were selected")
def test_in_a_pipeline_and_a_grid_search():
    frame = pd.read_csv(CARSEATS)
    x, y = frame.drop(columns="Sales"), frame["Sales"]
    pipeline = Pipeline([("choose", LinmodSelector()), ("fit", LinmodRegressor())])
    search = GridSearchCV(
        pipeline.set_output(transform="pandas"),
        {"choose__remove": [1e-60, 0.1]},
        cv=3,
        error_score="raise",
    )
    best = search.fit(x, y).best_estimator_
    want = linmod.select("Sales", frame).model
    assert list(best["choose"].get_feature_names_out()) == want.terms
    assert best.predict(x) == pytest.approx(want.predict(frame))
    assert (LinmodRegressor(method="backward").fit(x, y).predict(x) == want.predict(frame)).all()


def test_a_penalty_is_scikit_learns_on_scaled_columns():
    y, *columns = gaussian(100, 6).values()
    x = np.transpose(columns) / np.std(columns, axis=1)
    ours = LinmodRegressor(penalty=0.2, l1_ratio=0.7).fit(x, y)
    theirs = ElasticNet(0.2, l1_ratio=0.7, tol=1e-14).fit(x, y)
    assert [ours.intercept_, *ours.coef_] == pytest.approx([theirs.intercept_, *theirs.coef_])
    selector = LinmodSelector("elastic_net", l1_ratio=0.7, penalties=[0.2]).fit(x, y)
    assert selector.get_support().tolist() == (theirs.coef_ != 0).tolist()


def test_a_scalar_weight_weighs_every_row_alike():
    y, *columns = gaussian(30, 2).values()
    x = np.transpose(columns)
    assert LinmodRegressor().fit(x, y, 2.5).coef_ == pytest.approx(
        LinearRegression().fit(x, y).coef_
    )


def test_a_second_fit_forgets_the_first():
    frame = pd.DataFrame(gaussian(40, 3))
    y = frame.pop("y")
    estimator = LinmodRegressor(method="lasso").fit(frame, y)
    estimator.set_params(method=None).fit(frame.to_numpy()[:, :2], y)
    assert vars(estimator).keys() == vars(LinmodRegressor().fit(frame.to_numpy()[:, :2], y)).keys()
    assert estimator.n_features_in_ == len(estimator.coef_) == 2


def test_the_method_auto_is_linmods_own():
    frame = pd.DataFrame(gaussian(150, 2))
    y = frame.pop("y") + 4 * frame["x0"].abs()
    estimator = LinmodRegressor(method="auto").fit(frame, y)
    want = linmod.auto("y", frame.assign(y=y)).model.predict(frame)
    assert estimator.predict(frame) == pytest.approx(want)
    assert estimator.score(frame, y) > LinmodRegressor().fit(frame, y).score(frame, y) + 0.3
    for refusing in (LinmodRegressor(method="auto", l1_ratio=0.5), LinmodSelector(method="auto")):
        with pytest.raises(linmod.LinmodError):
            refusing.fit(frame, y)
