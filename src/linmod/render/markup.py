"""Blocks as HTML, Markdown and LaTeX."""

import html
import re
from collections.abc import Sequence
from itertools import zip_longest

from linmod.errors import printable
from linmod.render.blocks import MARKS, Block, Grid, Heading, Items, Paragraph, flattened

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
}


def _html(text: str) -> str:
    # A notebook hands $x$ to MathJax unless each sign stands in an element of its own.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|$~#!])", r"\\\1", html.escape(printable(text), quote=False))
    return re.sub(
        r"^([-+]|\d+[.)])(?=\s)", lambda match: f"{match[0][:-1]}\\{match[0][-1]}", escaped
    )


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in printable(text))


def _marked(block: Items) -> list[str]:
    pairs = zip_longest(block.texts, block.marks)
    return [f"({MARKS[mark]}) {text}" if mark else text for text, mark in pairs]


def to_html(blocks: Sequence[Block]) -> str:
    parts = []
    for block in flattened(blocks):
        match block:
            case Heading():
                parts.append(f"<h3>{_html(block.text)}</h3>")
            case Paragraph():
                parts.append(f"<p>{_html(block.text)}</p>")
            case Items(marks=[]):
                items = "".join(f"<li>{_html(text)}</li>" for text in block.texts)
                parts.append(f'<ul class="notes">{items}</ul>')
            case Items():
                items = "".join(
                    f'<li class="{mark}"><b>{MARKS[mark]}</b> <span>{_html(text)}</span></li>'
                    for text, mark in zip(block.texts, block.marks, strict=True)
                )
                parts.append(f'<ul class="marked">{items}</ul>')
            case Grid():
                head = _html_row(block, block.header, "th")
                body = "\n".join(_html_row(block, row, "td") for row in block.rows)
                table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
                parts.append(f'<div class="grid">{table}</div>')
    return "\n".join(parts)


def _html_row(grid: Grid, row: Sequence[str], tag: str) -> str:
    left = ' class="text" style="text-align:left"'
    cells = (
        f"<{tag}{left * (at in grid.left)}>{_html(cell)}</{tag}>" for at, cell in enumerate(row)
    )
    return f"<tr>{''.join(cells)}</tr>"


def to_markdown(blocks: Sequence[Block]) -> str:
    parts = []
    for block in flattened(blocks):
        match block:
            case Heading():
                parts.append(f"### {_markdown(block.text)}")
            case Paragraph():
                parts.append(_markdown(block.text))
            case Items():
                parts.append("\n".join(f"- {_markdown(text)}" for text in _marked(block)))
            case Grid():
                rule = [":--" if at in block.left else "--:" for at in range(len(block.header))]
                head, *rows = (list(map(_markdown, row)) for row in (block.header, *block.rows))
                parts.append("\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows)))
    return "\n\n".join(parts)


def to_latex(blocks: Sequence[Block]) -> str:
    """Needs no package."""
    parts = []
    for block in flattened(blocks):
        match block:
            case Heading():
                parts.append(rf"\subsection*{{{_latex(block.text)}}}")
            case Paragraph():
                parts.append(_latex(block.text))
            case Items():
                items = (rf"\item {_latex(text)}" for text in _marked(block))
                parts.append("\n".join([r"\begin{itemize}", *items, r"\end{itemize}"]))
            case Grid():
                columns = "".join(
                    "l" if at in block.left else "r" for at in range(len(block.header))
                )
                head, *rows = (
                    " & ".join(map(_latex, r)) + r" \\" for r in (block.header, *block.rows)
                )
                lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *rows]
                parts.append("\n".join([*lines, r"\hline", r"\end{tabular}"]))
    return "\n\n".join(parts)
