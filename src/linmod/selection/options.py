"""Which of `select`'s options each method uses. Any other is refused, and never passed over."""

from collections.abc import Iterable
from typing import Any, get_args

from linmod import defaults
from linmod.errors import LinmodError, check_choice, option, quoted
from linmod.estimators.elastic_net import checked_l1_ratio, checked_penalty

L1_RATIOS = {"lasso": 1.0, "ridge": 0.0, "elastic_net": defaults.L1_RATIO}

_PENALISED = f"{option('method', 'lasso')}, ridge or elastic_net"
_UNSET = {"enter": defaults.ENTER, "remove": defaults.REMOVE}


def refuse_unused(method: str, by: str | None, **given: Any) -> None:
    check_choice("method", method, get_args(defaults.SelectionMethod))
    unused: dict[str, str]  # each with where it does apply
    if method in L1_RATIOS:
        given["by"] = by
        unused = dict.fromkeys(("by", "after_search"), "a search by least squares")
        unused |= dict.fromkeys(_UNSET, "a search by p")
    else:
        unused = dict.fromkeys(("penalties", "l1_ratio"), _PENALISED)
        if method == "best" or by not in (None, "p"):
            unused |= dict.fromkeys(_UNSET, "a search by p")
        elif method == "backward":
            unused["enter"] = "forward and stepwise searches"
        elif method == "forward":
            unused["remove"] = "backward and stepwise searches"
    if method != "best" and given["all_sizes"] is not None:
        raise LinmodError(
            f"all_sizes= is for {option('method', 'best')}, and {method} does not use it. "
            "Leave it out."
        )
    for name, where in unused.items():
        value = given[name]
        unset = value == _UNSET[name] if name in _UNSET else value is None or value is False
        if not unset:
            this = f"{method} by {by}" if by and name in _UNSET else method
            raise LinmodError(f"{name}= is for {where}, and {this} does not use it. Leave it out.")


def l1_ratio_of(method: str, l1_ratio: float | None) -> float:
    if l1_ratio is None:
        return L1_RATIOS[method]
    ratio = checked_l1_ratio(l1_ratio)
    if method != "elastic_net" and ratio != L1_RATIOS[method]:
        raise LinmodError(
            f"{method} has an l1_ratio of {L1_RATIOS[method]:g}. For {ratio:g}, use "
            f"{option('method', 'elastic_net')}."
        )
    return ratio


def checked_penalties(penalties: Any) -> list[float] | None:
    if penalties is None:
        return None
    several = isinstance(penalties, Iterable) and not isinstance(penalties, str)
    if not (several and (values := list(penalties))):
        raise LinmodError(
            f"penalties must be a list of numbers, as in {option('penalties', [1, 0.1, 0.01])}, "
            f"not {quoted(penalties)}."
        )
    return [checked_penalty(value, "Each of the penalties") for value in values]


def refuse_errors(se: str, cluster: Any) -> None:
    """For a penalised fit, which has no standard errors to make robust."""
    if cluster is not None:
        unit = option("unit", cluster) if isinstance(cluster, str) else "unit="
        raise LinmodError(
            "A penalised model has no standard errors for cluster= to correct. To keep each "
            f"cluster's rows in one fold, use {unit} in its place."
        )
    if se != defaults.SE:
        raise LinmodError("A penalised model has no standard errors. Leave se= out.")
