"""A fault that is both significant and large enough to matter."""

from dataclasses import dataclass

# Of each check. There are five that can go off by chance, so about one clean model in twenty does.
LEVEL = 0.01


@dataclass(frozen=True)
class Finding:
    check: str
    severity: (
        float  # for ranking only: 1 at the least that matters, and more for what does more harm
    )
    sentence: str
    remedy: str  # empty where no change is known to help
    rows: tuple[int, ...] = ()
