"""A table of text, and that table for a terminal, a page, a spreadsheet, Markdown and LaTeX."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mcsweep.presentation.wording import printable

WIDTH, HTML_WIDTH = 116, 140  # the characters that fit across a terminal or a sheet of paper, and a browser
LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"{{{c}}}" for c in "[]*"}  # these three would be options of \\
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", '"': r'\texttt{"}', "`": r"\textasciigrave{}"}


class Column(NamedTuple):
    name: str
    cells: list[str]
    numeric: bool = False  # made by mcsweep, where any other may hold a user's text


class Table(NamedTuple):
    heading: str
    columns: list[Column]
    notes: list[str]
    group: int = 0  # rows that agree in this many first columns belong together

    def rows(self, escape: Callable[[str], str] = str) -> list[list[str]]:
        """The header, and then each row."""
        columns = [[escape(printable(text)) for text in (column.name, *column.cells)] for column in self.columns]
        return [list(row) for row in zip(*columns, strict=True)]

    def group_starts(self) -> list[bool]:
        keys = [row[: self.group] for row in self.rows()]
        return [place < 2 or key != keys[place - 1] for place, key in enumerate(keys)]


def _padded(column: Column) -> list[str]:
    """The name and cells at one width, with decimal points and brackets in line."""
    cells = [printable(cell) for cell in column.cells]
    if column.numeric:
        parts = [re.split(r"^([^. ]*)(\S*)", cell)[1:] for cell in cells]
        whole, fraction = (max((len(part[place]) for part in parts), default=0) for place in (0, 1))
        cells = [head.rjust(whole) + tail.ljust(fraction) + rest for head, tail, rest in parts]
    name, width = printable(column.name), max(map(len, cells), default=0)
    justify = str.rjust if column.numeric else str.ljust
    return [justify(text, max(width, len(name))) for text in (name, *(cell.ljust(width) for cell in cells))]


def width_of(columns: Sequence[Column]) -> int:
    return sum(len(_padded(column)[0]) + 2 for column in columns) - 2


def as_text(table: Table) -> str:
    lines, starts = [], table.group_starts()
    for place, row in enumerate(zip(*map(_padded, table.columns), strict=True)):
        if place == 1:
            lines.append("  ".join("-" * len(cell) for cell in row))
        elif place and starts[place] and not all(starts):
            lines.append("")
        shown = (cell if starts[place] or at >= table.group else " " * len(cell) for at, cell in enumerate(row))
        lines.append("  ".join(shown).rstrip())
    heading, *notes = (textwrap.fill(printable(text), WIDTH) for text in (table.heading, *table.notes))
    return "\n".join([heading, "", *lines, "", *notes]).strip("\n")


def as_html(table: Table) -> str:
    sides, lines = ["right" if column.numeric else "left" for column in table.columns], []
    for place, (row, starts) in enumerate(zip(table.rows(html.escape), table.group_starts(), strict=True)):
        tag = "td" if place else "th"
        cells = (f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in zip(sides, row, strict=True))
        lines.append(('<tr style="border-top:1px solid #bbb">' if starts else "<tr>") + "".join(cells) + "</tr>")
    heading, *notes = (html.escape(printable(text)) for text in (table.heading, *table.notes))
    return (  # the classes keep a notebook from reading dollars as mathematics
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{heading}</p><div style="overflow-x:auto">'
        f'<table style="border-collapse:collapse;white-space:nowrap">\n' + "\n".join(lines) + "\n</table></div>"
        f"<p><small>{'<br>'.join(notes)}</small></p></div>"
    )


def as_csv(table: Table) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def inert(text: str) -> str:
        is_formula = re.match(r"\s*[=+@-]", text) and not re.fullmatch(r"-[\d.]+(e[+-]\d+)?( \([\d.e+-]+\))?", text)
        return f"'{text}" if is_formula else text

    csv.writer(file := io.StringIO(), lineterminator="\n").writerows(table.rows(inert))
    return file.getvalue()


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        text = re.sub(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
        return html.escape(text, quote=False)

    header, *rows = table.rows(escape)
    rule = ["--:" if column.numeric else ":--" for column in table.columns]
    heading, *notes = (escape(printable(text)) for text in (table.heading, *table.notes))
    body = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return "\n\n".join([heading, body, *notes]) + "\n"


def as_latex(table: Table) -> str:
    """A tabular with booktabs rules. The heading and notes are comments, from which to write a caption."""

    def escape(text: str) -> str:
        return "".join(LATEX.get(character, character) for character in text)

    def line(row: list[str]) -> str:
        cells = (re.sub(r"^-(?=\d)", "$-$", cell) for cell in row)
        return " & ".join(cells) + r" \\"

    header, *rows = map(line, table.rows(escape))
    starts = table.group_starts()
    if not all(starts):
        rows[1:] = [r"\addlinespace " * new + row for new, row in zip(starts[2:], rows[1:], strict=True)]
    sides = "".join("r" if column.numeric else "l" for column in table.columns)
    comments = [f"% {escape(printable(text))}" for text in (table.heading, *table.notes)]
    body = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([*comments, *body]) + "\n"
