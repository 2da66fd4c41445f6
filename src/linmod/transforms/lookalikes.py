"""Labels that a reader would take for one level."""

import re
import unicodedata

import polars as pl

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_OTHER_WIDTH = re.compile("[\ufb00-\ufb06\uff01-\uffee]+")  # and Latin ligatures
_TYPOGRAPHY = {
    **dict.fromkeys((0x2018, 0x2019), "'"),
    **dict.fromkeys((0x201C, 0x201D), '"'),
    **dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013, 0x2014, 0x2212), "-"),
}
_LAST_STOP = re.compile(r"(?<=[^\W\d_]) ?[.,;\u3002]$")


def tidied(label: str) -> str:
    """Without what is hard to see. A sign that can mean something stays, as in A+, 1.5 and m²."""
    if not label.isascii():
        label = _OTHER_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), label)
        label = unicodedata.normalize("NFC", _INVISIBLE.sub("", label)).translate(_TYPOGRAPHY)
    return _LAST_STOP.sub("", " ".join(label.lower().split()))


def difference(one: str, other: str) -> str:
    """How two labels differ that are the same when tidied."""
    if one.lower() == other.lower():
        return "in case alone"
    if _INVISIBLE.sub("", one).lower().split() == _INVISIBLE.sub("", other).lower().split():
        return "only in its spaces, or in a character that does not show"
    return "only in a last stop, or in the form of a letter or sign"


def loosely(labels: pl.Series) -> pl.Series:
    """Without case, spaces and underscores: as much of `tidied` as every database can do."""
    return labels.str.replace_all("[ _]", "").str.to_lowercase()
