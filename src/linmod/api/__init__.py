"""The public functions and objects. They check arguments and wire the layers; no statistics."""

from linmod.api.model import Model
from linmod.api.selection import Selection
from linmod.api.verbs import compare, cross_validate, describe, fit, load, score, select

__all__ = [
    "Model",
    "Selection",
    "compare",
    "cross_validate",
    "describe",
    "fit",
    "load",
    "score",
    "select",
]
