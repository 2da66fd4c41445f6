"""The `model` of an older file to that of the next version. These know JSON, and no class."""

from collections.abc import Callable
from typing import Any

Json = Any


# The keys under which format 2 has whole numbers. Its checksum tells 1 from 1.0.
_WHOLE_IN_2 = frozenset(
    "format_version n width estimated df df_residual clusters second_clusters lags lag steps seed "  # noqa: SIM905
    "leverage_one_count rows_dropped rows rows_of_weight_zero dropped_rows_hash rows_alone alone "
    "folds levels_pooled century count".split()
)


def as_written(value: Json, version: int, key: str = "") -> Json:
    """The content of a file of format 2, with the decimal points that a tool such as jq drops."""
    if version != 2:
        return value
    if isinstance(value, dict):
        return {name: as_written(item, version, name) for name, item in value.items()}
    if isinstance(value, list):
        return [as_written(item, version, "" if key == "rows" else key) for item in value]
    return float(value) if type(value) is int and key not in _WHOLE_IN_2 else value


def _from_1(old: Json) -> Json:
    robust, searched, training = old["robust"], old["searched"], old["training"]
    return {
        "design": _design_from_1(old["design"]),
        "n": old["n"],
        "log_weight_sum": old["log_weight"],
        "solution": {
            **_renamed(
                old["solution"],
                weight="total_weight",
                shifted="coefficients",
                kept="estimated",
                variances="unscaled_variances",
                relations="aliases",
                noise="rounding_noise",
            ),
            "coefficients": _renamed(old["solution"]["shifted"], hi="value", lo="remainder"),
            "aliases": _aliases_from_1(old["solution"]["relations"], old["solution"]["kept"]),
        },
        "covariance": robust
        and {
            **_renamed(robust, pinned="leverage_one_rows", n_pinned="leverage_one_count"),
            "df": robust["clusters"] - 1
            if robust["clusters"]
            else old["n"] - len(old["solution"]["kept"]),
        },
        "smearing": training["smearing"],
        "search": searched and _renamed(searched, full_test="full_model_test"),
        "data": _data_from_1(old["provenance"]),
        "training": {
            "residual_quantiles": training["residual_quantiles"],
            "sampled": training["sampled"],
            "errors": _errors_from_1(training["accuracy"]),
            "errors_in_original_units": training["original"]
            and _errors_from_1(training["original"]),
            "ranks": training["pairs"],
        },
        "validation": old["validated"] and _validation_from_1(old),
    }


def _renamed(old: Json, **names: str) -> Json:
    return {names.get(key, key): value for key, value in old.items()}


def _entries(pairs: Json, key: str, value: str) -> Json:
    return [{key: name, value: item} for name, item in pairs]


def _aliases_from_1(relations: Json, kept: Json) -> Json:
    """Version 1 had the whole combination that vanishes, from its first entry that is not zero."""
    width = relations["width"]
    rows = [
        [-float(row[column - width]) if column - width >= -len(row) else 0.0 for column in kept]
        for row in relations["rows"]
    ]
    return {"width": len(kept), "rows": rows}


def _design_from_1(old: Json) -> Json:
    ranges, variables = dict(old["ranges"]), []
    for _, one in old["variables"]:
        if "levels" in one:  # a factor's eps was always float64's
            one = {key: value for key, value in one.items() if key != "eps"}
        names = {"eps": "rounding", "fill": "gap_fill", "pooled": "levels_pooled"}
        variables.append(_renamed(one, node="expression", **names))
    return {
        **{key: old["terms"][key] for key in ("response", "intercept", "terms", "offsets")},
        "response_rounding": old["response_eps"],
        "variables": variables,
        "learned": _entries(old["bases"], "expression", "values"),
        "columns": [
            {"name": name, "type": kind, "range": ranges.get(name)} for name, kind in old["kinds"]
        ],
        "weights": old["weights"],
        "gaps_dropped_rows": old["required"],
    }


def _data_from_1(old: Json) -> Json:
    options, holdout = old["options"], old["holdout"]
    return {
        **_renamed(
            old,
            options="reading",
            n_dropped="rows_dropped",
            weightless="rows_of_weight_zero",
            dropped_key="dropped_rows_hash",
        ),
        "reading": {
            **{key: options[key] for key in ("na", "default_na", "date_format")},
            "decimal_comma": options["had_decimal_comma"],
        },
        "holdout": holdout and {"share": holdout[0], "seed": holdout[1]},
        "gaps": _entries(old["gaps"], "column", "rows"),
        "left_out": _entries(old["left_out"], "name", "reason"),
    }


def _errors_from_1(old: Json) -> Json:
    return _renamed(
        old,
        mean="response_mean",
        mean_size="response_mean_size",
        variance="response_variance",
        both_signs="response_has_both_signs",
    )


def _validation_from_1(old: Json) -> Json:
    """Version 1 kept only what the verdict needs. A count of 0 rows marks the rest as unknown."""
    kept = old["validated"]
    unknown = ("std_error", "r_squared", "train_rmse", "naive_mse", "naive_rmse", "full_mse")
    return {
        **kept,
        **dict.fromkeys((*unknown, "full_rmse"), "nan"),
        "formula": old["provenance"]["formula"],
        "method": "",
        "searched": old["searched"] is not None,
        "n": 0,
        "folds": 0,
        "mse": float(kept["rmse"]) ** 2,
        "mean_mse": float(kept["mean_rmse"]) ** 2,
        "against_full": None,
        "stability": [],
        "by_fold": [],
        "notes": [],
    }


def _from_2(old: Json) -> Json:
    """The sketch of the residuals goes, since the training rows could be worked out from it."""
    design = dict(old["design"])
    if line := design.get("timeline"):
        calendar = "months" if line["step"]["in_months"] else None
        step = {"size": line["step"]["size"], "calendar": calendar, "weekdays": []}
        design["timeline"] = {**line, "step": step}
    training = {key: value for key, value in old["training"].items() if key != "sketch"}
    unit, search = old["data"].get("unit"), old["search"]
    clusters = (old["covariance"] or {}).get("clusters") or 0
    if training.get("unit_test") and clusters < 1000:  # with more, it may have been Wald's test
        training["unit_test"] = {**training["unit_test"], "bootstrap_over": unit}
        if search:
            search = {
                **search,
                "full_model_test": {**search["full_model_test"], "bootstrap_over": unit},
            }
    source = old["data"]["source"]
    data = {**old["data"], "files": 0 if source == "the data" else 1 + source.count(" and ")}
    penalty = old.get("penalty") or {}
    return {
        **{key: value for key, value in old.items() if key != "penalty"},
        "design": design,
        "data": data,
        "search": search,
        "training": training,
        "method": _method_from_2(penalty, design),
        "out_of_fold_errors": penalty.get("out_of_fold_errors"),
    }


def _method_from_2(penalty: Json, design: Json) -> Json:
    if not penalty:
        return {"kind": "least_squares"}
    if penalty["strength"] == "nan":
        knots = {one["expression"]: one["values"].get("knots", []) for one in design["learned"]}
        profiles = [
            {**one, "points": knots.get(one["variable"], []), "density": []}
            for one in penalty.get("profiles", [])
        ]
        return {"kind": "auto", "profiles": profiles, "response": None}
    figures = {key: penalty[key] for key in ("strength", "l1_ratio")}
    return {"kind": "penalty", **figures, "candidates": penalty.get("candidates", [])}


# By the version that each reads.
MIGRATIONS: dict[int, Callable[[Json], Json]] = {1: _from_1, 2: _from_2}
