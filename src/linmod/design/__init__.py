"""Terms and data to named columns: what is learned at training, and how any row is then coded."""

from linmod.design.design import Design
from linmod.design.encoding import Encoded, encode, screen
from linmod.design.loading import load_for
from linmod.design.planning import Plan, Roles, plan, with_timeline
from linmod.design.sample import Sample, learn

__all__ = [
    "Design",
    "Encoded",
    "Plan",
    "Roles",
    "Sample",
    "encode",
    "learn",
    "load_for",
    "plan",
    "screen",
    "with_timeline",
]
