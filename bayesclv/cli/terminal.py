"""Findings as plain text."""

from collections.abc import Sequence
from typing import TextIO

from bayesclv.report.content import Cell, Estimate, Findings
from bayesclv.report.text import printable

_ROWS, _WIDEST_LABEL = 5, 30


def show(text: str, stream: TextIO) -> None:
    """Print in any terminal, whatever characters its encoding lacks."""
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def findings_text(findings: Findings) -> str:
    answers = [[answer.label, answer.estimate.middle, answer.estimate.interval] for answer in findings.answers]
    lines = [printable(findings.subject), "", *_aligned([["", "Expected", "90% interval"], *answers]), ""]
    if table := findings.highlight:
        rows = [[_text(cell) for cell in row] for row in table.rows]
        if len(rows) > _ROWS + 1:
            rows[_ROWS:] = [["...", *[""] * (len(table.columns) - 1)]]
        lines += [table.title, *_aligned([table.columns, *rows]), ""]
    lines += [*findings.assumptions, f"Model: {findings.model}."]
    if health := findings.health:  # the details of any trouble have been given as a notice
        lines.append("The sampler had trouble: do not rely on these figures yet." if health.problems else str(health))
    return "\n".join(lines)


def _text(cell: Cell) -> str:
    if isinstance(cell, Estimate):
        return f"{cell.middle} ({cell.interval})"
    text = printable(cell)
    return text if len(text) <= _WIDEST_LABEL else f"{text[: _WIDEST_LABEL - 3]}..."


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  " + "   ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows]
