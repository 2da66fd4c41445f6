"""A fitted model: how it is made, and what follows from it."""

from linmod.model.fit import Fit
from linmod.model.fitting import Errors, finish, fit_sample, summarized

__all__ = ["Errors", "Fit", "finish", "fit_sample", "summarized"]
