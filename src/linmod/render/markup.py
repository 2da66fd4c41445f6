"""Blocks, and a table for a paper, as HTML, Markdown and LaTeX, in which users' text stays text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from html import escape
from itertools import zip_longest
from typing import Any

from linmod.errors import printable
from linmod.io.writing import StrPath, put, workbook
from linmod.render.blocks import (
    MARKS,
    Block,
    Cell,
    Grid,
    Heading,
    Items,
    PaperTable,
    Paragraph,
    flattened,
    width_of,
)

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
_RULE = "border-top:1px solid"
_LONGEST_WORD = 16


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


def _rows(table: PaperTable) -> Iterator[tuple[bool, str, Sequence[Cell]]]:
    """Each with whether a rule stands above it."""
    for section in table.sections:
        for at, (label, cells) in enumerate(section):
            yield at == 0, label, cells


def as_grid(table: PaperTable, *, aligned: bool = False) -> Grid:
    """With `aligned`, for a terminal, spaces stand for absent stars and a gap for a rule."""
    rows = list(_rows(table))
    room = max([1, *(len(cell.stars) for *_, cells in rows for cell in cells)]) * aligned

    def text(cell: Cell) -> str:
        return cell.text + cell.stars.ljust(room - (cell.is_figure and cell.text[-1] in ")]"))

    header = ["", *(title + " " * room for title in table.titles)]
    body: list[list[str]] = []
    for ruled, label, cells in rows:
        body += [[""] * len(header)] if ruled and body and aligned else []
        body.append([label, *map(text, cells)])
    return Grid(header, body)


def _latex_cell(cell: Cell) -> str:
    if not cell.is_figure:
        return latex(cell.text)
    digits = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", cell.text)
    stars = rf"\rlap{{$^{{{cell.stars}}}$}}" if cell.stars else ""
    return "$" + re.sub(r",(?=\d)", "{,}", digits) + "$" + stars


def paper_latex(table: PaperTable) -> str:
    """Needs booktabs alone. The table is boxed first, so that its notes can take its width."""
    columns = "l" + r"c@{\hspace{2em}}" * len(table.titles)  # the stars hang into that space
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    lines.append(" & ".join(["", *map(latex, table.titles)]) + r" \\")
    for ruled, label, cells in _rows(table):
        row = " & ".join([latex(label), *map(_latex_cell, cells)]) + r" \\"
        lines += [r"\midrule", row] if ruled else [row]
    tabular = "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])
    if table.notes:
        notes = "\\par\n".join(map(latex, table.notes))
        tabular = (
            f"{{\\sbox0{{{tabular}}}%\n\\begin{{minipage}}{{\\wd0}}\\usebox0\\par\\smallskip"
            f"\\footnotesize\\raggedright\n{notes}\n\\end{{minipage}}}}"
        )
    if table.caption:
        caption = f"\\caption{{{latex(table.caption)}}}"
        tabular = f"\\begin{{table}}[htbp]\n\\centering\n{caption}\n{tabular}\n\\end{{table}}"
    return f"% Needs \\usepackage{{booktabs}}\n{tabular}"


def paper_html(table: PaperTable) -> str:
    """Its styles are inline, so that they go with it into a page or a word processor."""

    def row(tag: str, label: str, texts: Sequence[str], ruled: bool) -> str:
        style = f"padding:.15em .8em;{_RULE if ruled else 'border:0'};text-align:"
        cells = "".join(f'<{tag} style="{style}center">{text}</{tag}>' for text in texts)
        return f'<tr><{tag} style="{style}left">{html(label)}</{tag}>{cells}</tr>'

    def text(cell: Cell) -> str:
        shown = cell.text.replace("-", "\u2212") if cell.is_figure else cell.text
        stars = f'<sup style="display:inline-block;width:0">{cell.stars}</sup>'
        return html(shown) + stars * bool(cell.stars)

    head = row("th", "", list(map(html, table.titles)), ruled=True)
    body = (row("td", label, list(map(text, cells)), ruled) for ruled, label, cells in _rows(table))
    notes = "<br>".join(map(html, table.notes))
    style = f"{_RULE};padding:.3em .9em;max-width:0;text-align:left;font-size:.85em"
    foot = f'<tr><td colspan="{len(table.titles) + 1}" style="{style}">{notes}</td></tr>'
    caption = f"<caption>{html(table.caption)}</caption>" * bool(table.caption)
    opening = f'<table style="border-collapse:collapse">{caption}<thead>{head}</thead><tbody>'
    return "\n".join([opening, *body, f"</tbody><tfoot>{foot}</tfoot></table>"])


def _number_format(cell: Cell) -> str:
    """That shows the value as the cell's text does, with its brackets and stars."""
    found = re.fullmatch(r"(\(?)-?([\d,]+)\.?(\d*)(e.\d+)?(\)?)", cell.text)
    if not found:
        return "0.0E+00"
    opening, whole, decimals, exponent, closing = found.groups()
    digits = ("#,##0" if "," in whole else "0") + "." * bool(decimals) + "0" * len(decimals)
    digits += "E+00" * bool(exponent)
    after = f'"{closing}{cell.stars}"' if closing or cell.stars else ""
    before = '"("' if opening else ""
    return f"{before}{digits}{after};{before}{'-' * ('-' in cell.text[:2])}{digits}{after}"


def to_excel(table: PaperTable, path: StrPath) -> None:
    """A figure is a number with all its digits. Its format rounds it, and adds its stars."""
    rows, count = list(_rows(table)), len(table.titles)
    with workbook(path) as book:
        sheet = book.add_worksheet("Models")

        def style(ruled: bool, **more: Any) -> Any:
            return book.add_format({"top": int(ruled), **more})

        for column, title in enumerate([table.caption, *table.titles]):
            put(sheet, 0, column, title, style(True, bold=True, bottom=1, align="center"))
        for row, (ruled, label, cells) in enumerate(rows, 1):
            put(sheet, row, 0, label, style(ruled))
            for column, cell in enumerate(cells, 1):
                if cell.value is None:
                    put(sheet, row, column, cell.text + cell.stars, style(ruled, align="center"))
                else:
                    shown = style(ruled, align="center", num_format=_number_format(cell))
                    put(sheet, row, column, cell.value, shown)
        grid = as_grid(table)
        columns = zip(grid.header, *grid.rows, strict=True)
        widths = [min(max(map(width_of, texts)) + 3, 60) for texts in columns]
        for column, width in enumerate(widths):
            sheet.set_column(column, column, width)
        for row, note in enumerate(table.notes or [""], len(rows) + 1):
            small = style(row == len(rows) + 1, font_size=9, text_wrap=True, valign="top")
            sheet.merge_range(row, 0, row, count, "", small)
            put(sheet, row, 0, note, small)
            sheet.set_row(row, 13 * (1 + width_of(note) // sum(widths)))
        sheet.hide_gridlines(2)
        sheet.freeze_panes(1, 1)
        sheet.fit_to_pages(1, 0)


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
                parts.append(paper_html(block))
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
                caption = [Heading(block.caption)] * bool(block.caption)
                parts.append(to_markdown([*caption, as_grid(block), *map(Paragraph, block.notes)]))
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
                parts.append(paper_latex(block))
    return naming_engine("\n\n".join(parts))
