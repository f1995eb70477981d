"""A finished table as plain text, Markdown and LaTeX. Its cells are always text, never markup."""

import re
import textwrap
from dataclasses import dataclass, field

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=\s|[-=])")
_LATEX_SYNTAX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # these would be read as part of a preceding \\
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "†": r"\dag{}",
    }
)


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    rows_apart: list[list[str]] = field(default_factory=list)  # below a rule: the oracles
    text_columns: int = 1  # how many columns are aligned left; numbers follow

    def to_text(self) -> str:
        header, *rows = [[one_line(cell) for cell in row] for row in self._all_rows]
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        rule = ["-" * width for width in widths]
        if self.rows_apart:
            rows.insert(len(self.rows), rule)
        lines = [
            "   ".join(map(format, row, map("{}{}".format, self._alignment("<", ">"), widths))).rstrip()
            for row in [header, rule, *rows]
        ]
        notes = [textwrap.fill(one_line(note), 110, break_on_hyphens=False) for note in self.notes if note]
        return "\n".join([one_line(self.title), "", *lines, "", *notes])

    def to_markdown(self) -> str:
        header, *rows = [[_markdown(cell) for cell in row] for row in self._all_rows]
        lines = [f"| {' | '.join(row)} |" for row in [header, self._alignment(":--", "--:"), *rows]]
        return (
            "\n".join([f"## {_markdown(self.title)}", "", *lines, "", _markdown(self.footnote)]).strip()
            + "\n"
        )

    def to_latex(self) -> str:
        header, *rows = [" & ".join(map(_latex, row)) + r" \\" for row in self._all_rows]
        if self.rows_apart:
            rows.insert(len(self.rows), r"\midrule")
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(self.title)}. {_latex(self.footnote)}}}",
            r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.8\textheight}",
            rf"\begin{{tabular}}{{{''.join(self._alignment('l', 'r'))}}}",
            *[r"\toprule", header, r"\midrule", *rows, r"\bottomrule"],
            *[r"\end{tabular}", r"\end{adjustbox}", r"\end{table}", ""],
        ]
        return "\n".join(lines)

    @property
    def footnote(self) -> str:
        return " ".join(note for note in self.notes if note)

    @property
    def _all_rows(self) -> list[list[str]]:
        return [self.header, *self.rows, *self.rows_apart]

    def _alignment(self, left: str, right: str) -> list[str]:
        return [left if column < self.text_columns else right for column in range(len(self.header))]


def one_line(text: str) -> str:
    """Line breaks would end a row, and other control characters could command a terminal."""
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())


def _markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))


def _latex(text: str) -> str:
    return one_line(text).translate(_LATEX_SYNTAX)
