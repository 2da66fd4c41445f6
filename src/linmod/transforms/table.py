"""The functions that a formula may call, and the other names that they go by."""

from collections.abc import Mapping
from typing import NamedTuple

from linmod.formula.nodes import Scalar
from linmod.transforms import (
    as_numeric,
    conditions,
    contrasts,
    curve,
    cut,
    dates,
    elementwise,
    factor,
    lags,
    poly,
    quantiles,
    scale,
    splines,
    vectors,
)
from linmod.transforms.transform import Transform

TRANSFORMS: dict[str, type[Transform]] = {
    "I": elementwise.AsIs,
    "offset": elementwise.Offset,
    "log": elementwise.Log,
    **dict.fromkeys(elementwise.FUNCTIONS, elementwise.Elementwise),
    **dict.fromkeys(elementwise.STEPS, elementwise.Staircase),
    "round": elementwise.Round,
    "pow": elementwise.Power,
    "ifelse": conditions.IfElse,
    "pmin": conditions.Extreme,
    "pmax": conditions.Extreme,
    "is.na": conditions.IsMissing,
    "lag": lags.Lag,
    "diff": lags.Diff,
    "poly": poly.Poly,
    "ns": splines.NaturalSpline,
    "bs": splines.BasisSpline,
    "curve": curve.Curve,
    "cut": cut.Cut,
    "scale": scale.Scale,
    "mean": scale.Mean,
    "sd": scale.StandardDeviation,
    "quantile": quantiles.Quantile,
    **dict.fromkeys(quantiles.NAMED_QUANTILES, quantiles.NamedQuantile),
    "factor": factor.AsFactor,
    "C": factor.Coded,
    "relevel": factor.Relevel,
    "lump": factor.Lump,
    "interaction": factor.Interaction,
    **dict.fromkeys(factor.RESPELLINGS, factor.Respelling),
    "as.numeric": as_numeric.AsNumeric,
    "as.integer": as_numeric.AsInteger,
    "as.Date": dates.AsDate,
    "with_tz": dates.InZone,
    "difftime": dates.TimeBetween,
    **dict.fromkeys(dates.PARTS, dates.DatePart),
    "month": dates.Month,
    "wday": dates.Weekday,
    "c": vectors.Combine,
    "seq": vectors.Seq,
    "Treatment": contrasts.Treatment,
    **dict.fromkeys(contrasts.CONTRASTS, contrasts.ContrastCall),
}


class Spelling(NamedTuple):
    function: str
    implied: Mapping[str, Scalar] = {}  # arguments that it need not be given


_AS_IN_NUMPY = (
    *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos", "tan", "tanh"),
    *("floor", "trunc", "sign", "round", "mean", "median", "min", "max", "quantile"),
)
SPELLINGS: dict[str, Spelling] = {
    "as.factor": Spelling("factor"),
    "ordered": Spelling("factor"),
    "as.ordered": Spelling("factor"),
    "as.double": Spelling("as.numeric"),
    "if_else": Spelling("ifelse"),
    "mday": Spelling("day"),
    "ymd": Spelling("as.Date"),
    "center": Spelling("scale", {"scale": False}),
    "standardize": Spelling("scale", {"ddof": 0.0}),
    **{f"np.{name}": Spelling(name) for name in _AS_IN_NUMPY},
    **{f"np.arc{name}": Spelling(f"a{name}") for name in ("sin", "cos", "tan", "sinh")},
    "np.absolute": Spelling("abs"),
    "np.ceil": Spelling("ceiling"),
    "np.power": Spelling("pow"),
    "np.square": Spelling("pow", {"exponent": 2.0}),
    "np.reciprocal": Spelling("pow", {"exponent": -1.0}),
    "np.where": Spelling("ifelse"),
    "np.minimum": Spelling("pmin"),
    "np.maximum": Spelling("pmax"),
    "np.isnan": Spelling("is.na"),
    "np.std": Spelling("sd", {"ddof": 0.0}),
}
# What may stand before a function's name, and what it is read as.
PREFIXES = {
    **dict.fromkeys(("base::", "stats::", "splines::", "lubridate::", "dplyr::"), ""),
    **dict.fromkeys(("numpy.", "math."), "np."),
}
