"""Terms and data to named columns: what is learned at training, and how any row is then coded."""

from linmod.design.design import Design
from linmod.design.encoding import Encoded, encode, screen
from linmod.design.preparing import Plan, Roles, Sample, learn, load_for, plan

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
]
