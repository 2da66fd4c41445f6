"""Error figures on training rows, test rows and folds; and verdicts."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence

from linmod.errors import counted, listing
from linmod.evaluation.drift import Drift
from linmod.evaluation.evaluation import Evaluation, Score
from linmod.evaluation.metrics import Metrics
from linmod.evaluation.verdicts import Verdict
from linmod.evaluation.verdicts import validation as validation_verdict
from linmod.render import forecast_view
from linmod.render.blocks import Block, Grid, Heading, Items, Paragraph
from linmod.render.numbers import fixed, number, p_value, percent
from linmod.validation.loop import Validation


def _ratio(value: float) -> str:
    return fixed(value, 4)


def _signed_percent(value: float) -> str:
    return f"{value:+z.1%}".replace("+0.0%", "0.0%") if abs(value) < 1e4 else number(value)


_METRICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "n": ("Rows", "{:,}".format),
    "auc": ("AUC", _ratio),
    "log_loss": ("Log loss", number),
    "rmse": ("RMSE", number),
    "mae": ("MAE", number),
    "mse": ("MSE", number),
    "relative_rmse": ("Relative RMSE", percent),
    "relative_mae": ("Relative MAE", percent),
    "mape": ("MAPE", percent),
    "bias": ("Bias (predicted - actual)", number),
    "relative_bias": ("Bias in percent", _signed_percent),
    "actual_over_predicted": ("Actual over predicted", _ratio),
    "r_squared": ("R-squared", _ratio),
    "adj_r_squared": ("Adjusted R-squared", _ratio),
    "pearson": ("Pearson", _ratio),
    "pearson_p_value": ("Pearson's p", p_value),
    "spearman": ("Spearman", _ratio),
    "spearman_p_value": ("Spearman's p", p_value),
    "calibration_slope": ("Calibration slope", _ratio),
    "coverage": ("Within the 95% intervals", percent),
}
_SHARES = ("mape", "relative_bias", "actual_over_predicted")
_BRIEF = ("auc", "log_loss", "rmse", "mae", "relative_rmse", "r_squared")


def metrics_grid(
    corner: str, columns: Mapping[str, Metrics | None], fields: Sequence[str] = tuple(_METRICS)
) -> Grid:
    present = {title: metrics for title, metrics in columns.items() if metrics}
    rows = []
    for field in fields:
        label, show = _METRICS[field]
        values = [getattr(metrics, field) for metrics in present.values()]
        if field == "bias":  # on training rows it is rounding noise
            pairs = zip(values, present.values(), strict=True)
            values = [
                bias if abs(bias) > 1e-9 * metrics.mse**0.5 else 0.0 for bias, metrics in pairs
            ]
        if not all(map(math.isnan, values)):
            rows.append([label, *("" if math.isnan(value) else show(value) for value in values)])
    return Grid([corner, *present], rows)


def verdict_items(found: Sequence[Verdict]) -> Items:
    return Items([one.sentence for one in found], [one.status for one in found])


def verdicts(found: Sequence[Verdict]) -> list[Block]:
    return [Heading("Verdicts"), verdict_items(found)] if found else []


def errors(result: Evaluation) -> list[Block]:
    sides = {"Train": result.train, "Test": result.test, "Test, by the mean": result.baseline}
    shares = () if result._own_units else ("relative_rmse", "relative_mae", *_SHARES)
    fields = [name for name in _METRICS if name not in shares]
    if result._probabilities:
        fields = [name for name in _METRICS if name != "mse"]
    blocks: list[Block] = [metrics_grid(result.response, sides, fields)]
    if result.calibration:
        rows = [
            (str(at), f"{one.n:,}", percent(one.predicted), percent(one.actual))
            for at, one in enumerate(result.calibration, 1)
        ]
        blocks.append(Grid(("Test rows by risk", "Rows", "Predicted", "Actual"), rows))
    if units := result.original_units:
        sides = dict(zip(sides, (units.train, units.test, units.baseline), strict=True))
        blocks.append(metrics_grid(f"In units of {units.response}", sides, (*_BRIEF, *_SHARES)))
    if pair := result.beside_full:
        models = {"Selected model": pair.selected, "Full model": pair.full}
        brief = [name for name in _BRIEF if name in fields]
        blocks += [metrics_grid("On the test rows", models, brief), Paragraph(pair.sentence)]
    return [*blocks, *_within_levels(result), Items(result.notes)]


def _within_levels(result: Evaluation) -> list[Block]:
    if not (within := result.within_levels):
        return []
    sides = {"By the terms": within.test, "By the effects alone": within.baseline}
    return [metrics_grid(f"Within each new {listing(within.effects)}", sides, ("n", "rmse", "mae"))]


def segments(result: Evaluation) -> list[Block]:
    order = "in order of time" if result._by_time else "worst first"
    heading = Heading(f"Test errors by {result.by}, {order}")
    scales = f"RMSE, MAE and Bias are of {result.response}, and the percentages of its own units."
    mixed = [Items([scales])] * bool(result.original_units)
    return [heading, _segments(result), *mixed] if result.segments else []


def moved_inputs(drift: Sequence[Drift]) -> list[Block]:
    moved = [_drift_row(one) for one in drift if one.moved]
    columns = ("Input", "Train", "Test", "Shift", "Spread", "Outside", "Moves the fit by")
    return [Heading("Inputs that have moved since training"), Grid(columns, moved)] if moved else []


def _segments(result: Evaluation) -> Grid:
    shown: dict[str, tuple[str, Callable[[float], str]]] = {
        **{name: _METRICS[name] for name in ("rmse", "mae")},
        "bias": ("Bias", number),
        "coverage": ("Covered", percent),
    }
    if result._probabilities:
        shown = {
            "log_loss": _METRICS["log_loss"],
            "actual": ("Actual", percent),
            "predicted": ("Predicted", percent),
        }
    for name, column in {
        "mape": _METRICS["mape"],
        "relative_bias": ("Bias %", _signed_percent),
    }.items():
        if any(math.isfinite(getattr(one, name)) for one in result.segments):
            shown[name] = column
    worst = sorted(result.segments, key=operator.attrgetter(next(iter(shown))), reverse=True)
    rows = [
        (
            one.segment,
            f"{one.n:,}",
            *(show(getattr(one, name)) for name, (_, show) in shown.items()),
        )
        for one in (result.segments if result._by_time else worst)
    ]
    return Grid((str(result.by), "Rows", *(label for label, _ in shown.values())), rows)


def _drift_row(one: Drift) -> tuple[str, ...]:
    if one.level is not None:
        shares = map(percent, (one.train, one.test, one.shift))
        return (f"{one.input} = {one.level}", *shares, "", "", number(one.prediction_shift))
    return (
        one.input,
        number(one.train),
        number(one.test),
        f"{fixed(one.shift, 2)} sd",
        f"x {fixed(one.spread_ratio, 2)}",
        percent(one.outside_range),
        number(one.prediction_shift),
    )


def _briefly(result: Evaluation) -> list[Block]:
    """A line for each side."""
    sides = {"Train": result.train, "Test": result.test}
    if units := result.original_units:
        sides |= {f"Train, in {units.response}": units.train}
        sides |= {f"Test, in {units.response}": units.test}
    shown = ("n", "log_loss", "auc") if result._probabilities else ("n", "rmse", "mae", "r_squared")
    rows = [
        (side, *(_METRICS[name][1](getattr(one, name)) for name in shown))
        for side, one in sides.items()
        if one
    ]
    notes = [result.beside_full.sentence] if result.beside_full else []
    if moved := dict.fromkeys(one.input for one in result.drift if one.moved):
        notes.append(f"Inputs that have moved since training: {listing(moved)}.")
    header = (result.response, *(_METRICS[name][0] for name in shown))
    return [Grid(header, rows), *_within_levels(result), Items([*notes, *result.notes])]


def figures(result: Evaluation, *, brief: bool = False) -> list[Block]:
    title = Heading("Train beside test" if result.test else "Error on the training rows")
    ahead = forecast_view.backtest(result.backtest)
    if brief:
        return [title, *_briefly(result), *ahead]
    return [title, *errors(result), *ahead, *segments(result), *moved_inputs(result.drift)]


def evaluation(result: Evaluation) -> list[Block]:
    return [*figures(result), *verdicts(result.verdicts)]


def score(result: Score) -> list[Block]:
    return [metrics_grid("", {"Score": result}), Items(result.notes), *verdicts(result.verdicts)]


def validated(result: Validation, *, penalized: bool = False) -> list[Block]:
    if result.searched:
        heading, last = f"Error on unseen rows ({result.method})", "Std. error"
        held = "Penalty" if penalized else "Chosen terms"
        labels = {
            "": "Search repeated in each fold",
            "naive_": f"{held} held fixed (flattering)",
            "full_": "Full model",
        }
    else:
        heading = f"Cross-validation ({result.method}) on {counted(result.n, 'row')}"
        labels, last = {"": "Validated", "train_": "On the training rows"}, "Std. error of MSE"
    by = "" if result.baseline == "the mean" else "by "
    labels["mean_"] = f"Predicting {by}{result.baseline}"
    errors = {label: result._error(of) for of, label in labels.items()}
    if result.loss == "rmse":
        header, own = ("RMSE", "MSE", last), [number(result.std_error)]
        cells = {label: [number(one), number(one**2)] for label, one in errors.items() if one >= 0}
    else:
        header = ("Log loss", "Std. error", "AUC")
        own = [number(result.log_loss_std_error), _ratio(result.auc)]
        cells = {label: [number(one)] for label, one in errors.items() if one >= 0}
    rows = [
        (label, *row, *([""] * len(own) if at else own))
        for at, (label, row) in enumerate(cells.items())
    ]
    return [
        Heading(heading),
        Grid(("", *header), rows),
        *_against_full(result),
        Items(result.notes),
    ]


def _against_full(result: Validation) -> list[Block]:
    if not (against := result.against_full):
        return []
    measure = "MSE" if result.loss == "rmse" else result.name
    claims = {"better": "Selecting helped", "worse": "Selecting did harm"}
    claim = claims.get(against.answer, "The folds cannot tell whether selecting helped")
    sentence = (
        f"{claim}: against the full model, {measure} changed by {number(against.difference, 3)} "
        f"(95% interval {number(against.lower, 3)} to {number(against.upper, 3)})."
    )
    return [Paragraph(sentence)]


def stability(result: Validation, most: int | None = 40) -> list[Block]:
    """`most` is how many terms are named for each share."""
    by_share: dict[float, list[str]] = {}
    for row in sorted(result.stability, key=lambda row: -row.share):
        by_share.setdefault(row.share, []).append(row.term)
    rows = [
        (f"{share:.0%}", listing(terms, most or len(terms))) for share, terms in by_share.items()
    ]
    return [Grid(("Chosen in", "Terms"), rows, left=(1,))] if rows else []


def validation(result: Validation) -> list[Block]:
    return [*validated(result), *stability(result), verdict_items([validation_verdict(result)])]
