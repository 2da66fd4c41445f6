"""What the owner asks of the model: its size, its shape, and the directions of its curves."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from linmod.design import Design
from linmod.design.variables import Factor
from linmod.errors import LinmodError, check_count, quoted, suggestion
from linmod.formula.nodes import Name
from linmod.frozen import frozen
from linmod.selection.auto.inputs import Input, marks_gaps, node_of

Names = str | Iterable[str] | None


@frozen
class Wishes:
    max_coefficients: int | None  # with the constant
    interactions: bool
    directions: dict[str, int]  # 1 for increasing, and -1 for decreasing

    @classmethod
    def of(
        cls, most: int | None, interactions: bool, increasing: Names, decreasing: Names
    ) -> Wishes:
        if most is not None:
            check_count("max_coefficients", most, 1)
        if not isinstance(interactions, bool):
            raise LinmodError(f"interactions must be True or False, not {quoted(interactions)}.")
        directions: dict[str, int] = {}
        for option, given, sign in (("increasing", increasing, 1), ("decreasing", decreasing, -1)):
            several = isinstance(given, Iterable) and not isinstance(given, str)
            for name in given if several else [given] * (given is not None):  # type: ignore[union-attr]
                if not isinstance(name, str):
                    raise LinmodError(f"{option} takes the names of inputs, not {quoted(name)}.")
                if directions.setdefault(name, sign) != sign:
                    raise _both_ways(name)
        return cls(most, interactions, directions)

    @property
    def limits(self) -> list[str]:
        """The names of the options that were given to limit the size or the directions."""
        signs = self.directions.values()
        given = {
            "max_coefficients": self.max_coefficients,
            "increasing": 1 in signs,
            "decreasing": -1 in signs,
        }
        return [name for name, value in given.items() if value]

    def applied(
        self, inputs: Sequence[Input], design: Design
    ) -> tuple[list[Input], dict[int, int]]:
        """The inputs that may be used, and the direction of some by their place among those.

        A date that has a direction loses its month, weekday and hour, which would go against it.
        """
        signs: dict[str, int] = {}
        for name, sign in self.directions.items():
            if signs.setdefault(_variable(name, design), sign) != sign:
                raise _both_ways(name)
        held = {column for text in signs for column in design.variables[text].node.inputs}
        kept = [
            one
            for one in inputs
            if (node := node_of(one)).text in design.variables
            or marks_gaps(node)
            or held.isdisjoint(node.inputs)
        ]
        texts = (node_of(one).text for one in kept)
        return kept, {at: signs[text] for at, text in enumerate(texts) if text in signs}


def _both_ways(name: str) -> LinmodError:
    return LinmodError(f"{quoted(name)} cannot be both increasing and decreasing. Name it once.")


def _variable(name: str, design: Design) -> str:
    """A number of the formula, which must be all that its columns move."""
    known = {text.replace(" ", ""): text for text in design.variables}
    text = (
        Name(name).text if Name(name).text in design.variables else known.get(name.replace(" ", ""))
    )
    if text is None:
        hint = suggestion(name, design.variables, "inputs")
        raise LinmodError(f"A direction is for an input, and {quoted(name)} is not one. {hint}")
    if isinstance(variable := design.variables[text], Factor):
        raise LinmodError(
            f"A direction is for a number, and {text} holds labels. Give numbers in their place, "
            "or leave it out of increasing= and decreasing=."
        )
    for other in design.terms.nodes[1:]:
        if other.text != text and (shared := {*other.inputs} & {*variable.node.inputs}):
            raise LinmodError(
                f"{text} cannot be held to one direction, since {min(shared)} also enters through "
                f"{other.text}. Leave one of the two out of the formula."
            )
    return text
