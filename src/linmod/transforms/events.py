"""fixest's i(), for event studies: a column for each period but the reference."""

from collections.abc import Mapping
from typing import ClassVar

from linmod.errors import LinmodError
from linmod.formula.nodes import Node
from linmod.frozen import replace
from linmod.transforms.factor import Arranging, as_label
from linmod.transforms.levels import LABELS
from linmod.transforms.transform import Setting, as_tuple


class Indicators(Arranging):
    """`i(year, ref = 2005)` is a factor that has no column for its reference in any term.

    `i(year, treated, ref = 2005)` is that factor crossed with `treated`.
    """

    expressions = ("factor_var", "var")
    optional = ("var",)
    settings: ClassVar[Mapping[str, Setting]] = {"ref": LABELS}
    nests = False

    @property
    def references(self) -> list[str]:
        return [as_label(one) for one in as_tuple(self.setting("ref", ()))]

    @property
    def crossing(self) -> tuple[Node, ...]:
        if (other := self.argument("var")) is None:
            return ()
        kept = [at for at, name in enumerate(self.parameters) if name != "var"]
        alone = replace(
            self,
            arguments=tuple(self.arguments[at] for at in kept),
            parameters=tuple(self.parameters[at] for at in kept),
            named=tuple(self.parameters[at] == "ref" or self.named[at] for at in kept),
        )
        return alone, other

    def check(self) -> None:
        if len(self.references) > 1:
            raise LinmodError(
                f"{self.text} has several references. Give them one value first, as with "
                "ifelse(x < -5, -1, x), and name that."
            )

    def arranged(self, levels: list[str]) -> list[str]:
        if not self.references:
            return levels
        label = self.references[0]
        midnight = f"{label} 00:00:00"  # as pandas holds a date
        return self._starting_with(midnight if midnight in levels else label, levels)


def has_reference(node: Node) -> bool:
    return isinstance(node, Indicators) and bool(node.references)
