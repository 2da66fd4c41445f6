"""`frozen` must behave as `dataclass(frozen=True)` does, which gives the expected values."""

import copy
import dataclasses
import functools
import itertools
import pickle
from dataclasses import dataclass, field

import pytest

from linmod.frozen import frozen, replace


def classes(decorate):
    @decorate()
    class Base:
        a: int
        b: tuple = ()
        c: list = field(default_factory=list, compare=False)

        def __post_init__(self):
            if self.a < 0:
                raise ValueError("a is negative")

    @decorate(kw_only=True)
    class Child(Base):
        d: int
        e: int = 5

    return Base, Child


OURS, THEIRS = classes(frozen), classes(functools.partial(dataclass, frozen=True))


def outcome(make, *values, **named):
    try:
        return repr(make(*values, **named)), list(vars(make(*values, **named)))
    except (TypeError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("at", [0, 1])
def test_it_takes_and_refuses_the_same_arguments(at):
    subsets = [names for size in range(4) for names in itertools.combinations("abcdez", size)]
    found = set()
    for values, names in itertools.product([(), (-1,), (1, 2), (1, 2, 3), (1, 2, 3, 4)], subsets):
        named = dict.fromkeys(names, 7)
        want = outcome(THEIRS[at], *values, **named)
        assert outcome(OURS[at], *values, **named) == want
        found.add(want if isinstance(want, type) else None)
    assert found == {None, TypeError, ValueError}


@pytest.mark.parametrize(("base", "child"), [OURS, THEIRS])
def test_equality_hashing_and_freezing(base, child):
    assert base(1, c=[1]) == base(1, c=[2])
    assert len({base(1, c=[1]), base(1), base(2), child(1, d=0)}) == 3
    assert base(1).c is not base(1).c
    with pytest.raises(dataclasses.FrozenInstanceError):
        base(1).a = 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        del base(1).a


@frozen
class Square:
    side: int
    tag: object = field(default_factory=object, init=False, compare=False)

    @functools.cached_property
    def area(self):
        return self.side**2


def test_a_changed_copy_is_checked_and_keeps_nothing_that_was_worked_out():
    base, child = OURS
    assert replace(child(1, d=2), e=3) == child(1, d=2, e=3)
    with pytest.raises(ValueError, match="negative"):
        replace(base(1), a=-1)
    with pytest.raises(TypeError):
        replace(base(1), z=1)
    old = base(1)
    vars(old)["cached"] = 1
    assert "cached" not in vars(replace(old))
    square = Square(2)
    assert (square.area, replace(square, side=3).area) == (4, 9)
    assert replace(square).tag is not square.tag


def test_it_can_be_copied_and_pickled():
    assert pickle.loads(pickle.dumps(Square(2))) == copy.deepcopy(Square(2)) == Square(2)
