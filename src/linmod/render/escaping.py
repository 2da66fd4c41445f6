"""Users' text as HTML, Markdown and LaTeX, so that it stays text."""

import re
import unicodedata
from html import escape

from linmod.errors import printable

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi"
_MATHEMATICS = {
    **{chr(0x3B1 + at): "\\" + name for at, name in enumerate(_GREEK.split())},
    **{"\u03c0": r"\pi", "\u03c1": r"\rho", "\u03c3": r"\sigma", "\u03c4": r"\tau"},
    **{"\u03c6": r"\phi", "\u03c7": r"\chi", "\u03c8": r"\psi", "\u03c9": r"\omega"},
    **{"\u0394": r"\Delta", "\u03a3": r"\Sigma", "\u03a9": r"\Omega", "\u2206": r"\Delta"},
    **{"≥": r"\geq", "≤": r"\leq", "≠": r"\neq", "≈": r"\approx", "\u2212": "-", "∞": r"\infty"},
    **{chr(0x2080 + digit): f"_{digit}" for digit in range(10)},
}
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\ or \item these would be options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    **{sign: f"${code}$" for sign, code in _MATHEMATICS.items()},
}
# What pdflatex sets with no package, besides ASCII letters under these accents.
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_PLAIN = "ßæÆœŒøØłŁ°£€§©±µ²³¹\u00d7\u00a0\u2013\u2014\u2018\u2019\u201c\u201d"


def html(text: str) -> str:
    # A notebook hands $x$ to MathJax unless each sign stands in an element of its own.
    return escape(printable(text)).replace("$", "<span>$</span>")


def markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|$~#!])", r"\\\1", escape(printable(text), quote=False))
    return re.sub(
        r"^([-+]|\d+[.)])(?=\s)", lambda match: f"{match[0][:-1]}\\{match[0][-1]}", escaped
    )


def latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in printable(text))


def naming_engine(source: str) -> str:
    """LaTeX, below a comment that names the engine if pdflatex would stop at one of its letters."""

    def is_plain(letter: str) -> bool:
        parts = unicodedata.normalize("NFD", letter)
        accented = parts[0].isascii() and letter < "\u0180" and set(parts[1:]) <= set(_ACCENTS)
        return accented or letter in _PLAIN

    others = "".join(sorted(letter for letter in set(source) if not is_plain(letter)))
    return (
        f"% Needs lualatex or xelatex, and a font that has {others}\n{source}" if others else source
    )
