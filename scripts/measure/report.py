"""The yardstick's scores as text."""

import json
from dataclasses import asdict, dataclass

from .score import Score


@dataclass(frozen=True)
class Case:
    model: str
    layout: str
    scenario: str


def line(case: Case, score: Score, per_request: bool) -> str:
    return (
        f"{case.model:7} {case.layout:11} {case.scenario:11} floor {score.floor:6}"
        f"  waited {score.waited:5.2f}  total {score.total:5.2f}  drift {drift(score):4}"
        f"  written {score.written:5.1f}  cut {score.cut}"
    ) + (f"\n  {score.waits}" if per_request else "")


def json_line(case: Case, score: Score) -> str:
    return json.dumps(asdict(case) | asdict(score))


def markdown(results: list[tuple[Case, Score | None, Score]]) -> str:
    """A table for each layout, from each case's bare score and its score through keepwarm."""
    tables = []
    for layout in dict.fromkeys(case.layout for case, _, _ in results):
        rows = [
            f"| {case.scenario} | {case.model} | {waited(bare)} | {warm.waited:.2f}"
            f" | {warm.total:.2f} | {drift(warm)} |"
            for case, bare, warm in results
            if case.layout == layout
        ]
        head = [
            f"Layout `{layout}`:",
            "",
            "| Scenario | Model | Bare `waited` | keepwarm `waited` | `total` | `drift` |",
            "|---|---|--:|--:|--:|--:|",
        ]
        tables.append("\n".join(head + rows))
    return "\n\n".join(tables)


def spared(results: list[tuple[Case, Score | None, Score]]) -> str:
    """What clients really waited for less, beside what keepwarm says of that."""
    rows = [
        f"| {case.scenario} | {case.model} | {case.layout}"
        f" | {sum(bare.waits) - sum(warm.waits):,} | {warm.said:,} |"
        for case, bare, warm in results
        if bare
    ]
    head = ["| Scenario | Model | Layout | Measured | Said |", "|---|---|---|--:|--:|"]
    return "\n".join(head + rows)


def waited(score: Score | None) -> str:
    """A run in which the engine died has no score."""
    return "aborts" if score is None else f"{score.waited:.2f}"


def drift(score: Score) -> str:
    return "-" if score.drift is None else f"{score.drift:.2f}"
