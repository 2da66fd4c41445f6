"""Whether one model's columns lie within another's.

The models' sketches tell that from the data. A model too wide for one, or loaded from a file, is
judged by its formula: each term is written out as products of powers, in which a factor counts as
every power of its column and as the constant too.
"""

import itertools
import math

from linmod.design import Design
from linmod.design.variables import Factor, Variable
from linmod.evaluation import sketch
from linmod.evaluation.fit import Fit
from linmod.formula import Term
from linmod.formula.nodes import Chain, Constant, Node
from linmod.transforms import Transform
from linmod.transforms.levels import OTHER
from linmod.transforms.response import bare

Product = dict[str, float]  # the power of each expression in it


def _powers(variable: Variable) -> tuple[str, list[float], bool]:
    """What a variable is made of, which powers of it, and whether it mixes in the lower ones."""
    node: Node = bare(variable.node)
    if isinstance(variable, Factor):
        while isinstance(node, Transform) and node.arranges_levels:
            node = bare(node.operand)
        return node.text + (f" in {variable.levels}" if variable.pooled else ""), [math.inf], False
    match node:
        case Transform(function="poly" | "scale"):
            mixes = not node.setting("raw", False) and bool(node.setting("center", True))
            return bare(node.operand).text, list(range(1, node.width + 1)), mixes
        case Chain(operands=(base, Constant(float(power))), operators=("^",)):
            return bare(base).text, [power], False
    return node.text, [1], False


def _products(design: Design, term: Term) -> tuple[list[Product], list[Product]]:
    """The term's own products, and the lower ones that centring mixes into them."""
    parts = [_powers(design.variables[name]) for name in term]
    own: list[Product] = []
    lower: list[Product] = []
    for picks in itertools.product(*([0] * mixes + powers for _, powers, mixes in parts)):
        product: Product = {}
        for (base, _, _), power in zip(parts, picks, strict=True):
            if power:
                product[base] = product.get(base, 0) + power
        (own if all(picks) else lower).append(product)
    return own, lower


def _within(product: Product, spanned: list[Product]) -> bool:
    return any(
        all(one.get(base) in (product.get(base), math.inf) for base in one.keys() | product.keys())
        for one in spanned
    )


def lies_within(small: Fit, large: Fit) -> bool:
    effects = [set(fit.design.terms.absorbed) for fit in (small, large)]
    if effects[0] != effects[1]:  # a sketch knows only what the effects leave of the columns
        same = effects[0] < effects[1] and _same_inputs(small, large)
        return same and _by_formulas(small.design, large.design)
    ours, theirs = small.training.sketch, large.training.sketch
    if ours and theirs and (within := sketch.lies_within(ours, theirs)) is not None:
        return within
    return _same_inputs(small, large) and _by_formulas(small.design, large.design)


def _same_inputs(small: Fit, large: Fit) -> bool:
    """A column may have been overwritten between two fits."""
    for name, ours in small.training.inputs.items():
        theirs = large.training.inputs.get(name, ours)
        gaps = (abs(ours.mean - theirs.mean), abs(ours.sd - theirs.sd))
        if any(gap > 1e-6 * ours.sd for gap in gaps):
            return False
        if OTHER not in {*ours.shares, *theirs.shares} and ours.shares != theirs.shares:
            return False
    ranges = small.design.ranges.items()
    return all(large.design.ranges.get(name, ends) == ends for name, ends in ranges)


def _by_formulas(small: Design, large: Design) -> bool:
    offsets = [sorted(node.text for node in design.terms.offsets) for design in (small, large)]
    spanned: list[Product] = [{}] if large.intercept else []
    for term in large.terms.terms:
        own, lower = _products(large, term)
        if all(_within(product, spanned) for product in lower):
            spanned += own
    shared = {frozenset(term) for term in large.terms.terms}
    needed: list[Product] = [{}] if small.intercept else []
    for term in small.terms.terms:
        if frozenset(term) not in shared:
            needed += itertools.chain(*_products(small, term))
    return offsets[0] == offsets[1] and all(_within(product, spanned) for product in needed)
