"""One result: something measured beside its baseline, in pairs that were taken close in time."""

from dataclasses import dataclass
from statistics import median, quantiles


def format_seconds(seconds):
    for unit, size in ("s", 1), ("ms", 1e-3), ("us", 1e-6):
        if abs(seconds) >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


@dataclass
class Figure:
    title: str
    measured: list  # seconds
    baseline: list = ()
    goal: float = None

    HEADING = f"{'':52}{'measured':>10}{'baseline':>10}{'ratio':>7}{'quartiles':>13}{'goal':>6}"

    def __str__(self):
        line = f"{self.title:52}{format_seconds(median(self.measured)):>10}"
        if not self.baseline:
            return line
        ratios = [ours / theirs for ours, theirs in zip(self.measured, self.baseline, strict=True)]
        low, middle, high = quantiles(ratios, method="inclusive")
        line += f"{format_seconds(median(self.baseline)):>10}{middle:7.3f}{low:8.2f}-{high:.2f}"
        return line + (f"{self.goal:6.2f}" if self.goal else "")
