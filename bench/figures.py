"""Summarises repeated measurements, and prints them as Markdown tables."""

import statistics
from collections.abc import Sequence

from tabulate import tabulate


def spread(values: Sequence[float], style: str) -> str:
    """Formats the median, followed in brackets by the lowest and the highest value."""
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def ratios(values: Sequence[float], others: Sequence[float]) -> list[float]:
    """Divides the measurements of the same round, because a machine's speed drifts over time."""
    return [value / other for value, other in zip(values, others, strict=True)]


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n## {title}\n\n{tabulate(rows, header, 'github', disable_numparse=True)}", flush=True)
