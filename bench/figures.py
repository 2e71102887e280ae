"""Repeated measurements, and how they are printed."""

import statistics
from collections.abc import Sequence

from tabulate import tabulate


def spread(values: Sequence[float], style: str) -> str:
    """The median, and in brackets the lowest and the highest."""
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def ratios(values: Sequence[float], others: Sequence[float]) -> list[float]:
    """Round by round, since a machine's speed drifts."""
    return [value / other for value, other in zip(values, others, strict=True)]


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n## {title}\n\n{tabulate(rows, header, 'github', disable_numparse=True)}", flush=True)
