"""Results as tables. What comes from a model is shown as text, never as markup or as a terminal's control codes."""

from collections.abc import Iterable, Sequence
from html import escape
from io import StringIO
from typing import IO, NamedTuple

UNBOUNDED = 10_000
"""A width at which each row stays on one line."""


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class Table(NamedTuple):
    headings: Sequence[str]
    """One that starts with `>` aligns its column to the right."""
    rows: Sequence[Sequence[object]]
    notes: Sequence[str] = ()
    """Lines below the rows."""

    def write(self, file: IO[str], width: int | None) -> None:
        """With no `width`, it fits the terminal."""
        import rich.table
        from rich import box
        from rich.console import Console
        from rich.text import Text

        table = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for heading in self.headings:
            table.add_column(
                heading.removeprefix(">"), justify="right" if heading[:1] == ">" else "left", overflow="fold"
            )
        for row in self.rows:
            table.add_row(*(Text(printable(str(cell))) for cell in row))
        Console(file=file, width=width, force_jupyter=False, force_terminal=file.isatty()).print(table)
        if self.notes:
            print("", *map(printable, self.notes), sep="\n", file=file)

    def text(self) -> str:
        self.write(file := StringIO(), UNBOUNDED)
        return "\n".join(line.rstrip() for line in file.getvalue().splitlines())

    def html(self) -> str:
        head = self._html_row("th", (heading.removeprefix(">") for heading in self.headings))
        body = "".join(self._html_row("td", row) for row in self.rows)
        notes = "".join(f"<p>{escape(printable(note))}</p>" for note in self.notes)
        # A notebook would typeset what stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{head}{body}</table>{notes}</div>'

    def _html_row(self, tag: str, row: Iterable[object]) -> str:
        sides = ("right" if heading[:1] == ">" else "left" for heading in self.headings)
        cells = (
            f'<{tag} style="text-align: {side}">{escape(printable(str(cell)))}</{tag}>'
            for side, cell in zip(sides, row, strict=False)
        )
        return f"<tr>{''.join(cells)}</tr>\n"


class Tabular:
    """A result that shows as its table, at a prompt and in a notebook."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
