"""Blocks as HTML, Markdown and LaTeX."""

from collections.abc import Sequence
from itertools import zip_longest

from linmod.render import paper
from linmod.render.blocks import (
    MARKS,
    Block,
    Grid,
    Heading,
    Items,
    PaperTable,
    Paragraph,
    flattened,
)
from linmod.render.escaping import html, latex, markdown, naming_engine

_LONGEST_WORD = 16


def _marked(block: Items) -> list[str]:
    pairs = zip_longest(block.texts, block.marks)
    return [f"({MARKS[mark]}) {text}" if mark else text for text, mark in pairs]


def to_html(blocks: Sequence[Block]) -> str:
    parts = []
    for block in flattened(blocks):
        match block:
            case Heading():
                parts.append(f"<h3>{html(block.text)}</h3>")
            case Paragraph():
                parts.append(f"<p>{html(block.text)}</p>")
            case Items(marks=[]):
                items = "".join(f"<li>{html(text)}</li>" for text in block.texts)
                parts.append(f'<ul class="notes">{items}</ul>')
            case Items():
                items = "".join(
                    f'<li class="{mark}"><b>{MARKS[mark]}</b> <span>{html(text)}</span></li>'
                    for text, mark in zip(block.texts, block.marks, strict=True)
                )
                parts.append(f'<ul class="marked">{items}</ul>')
            case Grid():
                head = _html_row(block, block.header, "th")
                body = "\n".join(_html_row(block, row, "td") for row in block.rows)
                table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
                parts.append(f'<div class="grid">{table}</div>')
            case PaperTable():
                parts.append(paper.to_html(block))
    return "\n".join(parts)


def _html_row(grid: Grid, row: Sequence[str], tag: str) -> str:
    def attributes(at: int, cell: str) -> str:
        # A long name breaks anywhere, or it would push the figures out of sight.
        long = any(len(word) > _LONGEST_WORD for word in cell.split())
        breaks = ";overflow-wrap:anywhere;min-width:9em" if long else ""
        return f' class="text" style="text-align:left{breaks}"' if at in grid.left else ""

    cells = (f"<{tag}{attributes(at, cell)}>{html(cell)}</{tag}>" for at, cell in enumerate(row))
    return f"<tr>{''.join(cells)}</tr>"


def to_markdown(blocks: Sequence[Block]) -> str:
    parts = []
    for block in flattened(blocks):
        match block:
            case Heading():
                parts.append(f"### {markdown(block.text)}")
            case Paragraph():
                parts.append(markdown(block.text))
            case Items():
                parts.append("\n".join(f"- {markdown(text)}" for text in _marked(block)))
            case Grid():
                rule = [":--" if at in block.left else "--:" for at in range(len(block.header))]
                head, *rows = (list(map(markdown, row)) for row in (block.header, *block.rows))
                parts.append("\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows)))
            case PaperTable():
                parts.append(to_markdown([paper.as_grid(block), *map(Paragraph, block.notes)]))
    return "\n\n".join(parts)


def to_latex(blocks: Sequence[Block]) -> str:
    """Only a table for a paper needs a package."""
    parts = []
    for block in flattened(blocks):
        match block:
            case Heading():
                parts.append(rf"\subsection*{{{latex(block.text)}}}")
            case Paragraph():
                parts.append(latex(block.text))
            case Items():
                items = (rf"\item {latex(text)}" for text in _marked(block))
                parts.append("\n".join([r"\begin{itemize}", *items, r"\end{itemize}"]))
            case Grid():
                columns = "".join(
                    "l" if at in block.left else "r" for at in range(len(block.header))
                )
                head, *rows = (
                    " & ".join(map(latex, r)) + r" \\" for r in (block.header, *block.rows)
                )
                lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *rows]
                parts.append("\n".join([*lines, r"\hline", r"\end{tabular}"]))
            case PaperTable():
                parts.append(paper.to_latex(block))
    return naming_engine("\n\n".join(parts))
