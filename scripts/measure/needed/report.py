"""The figures as text."""

import statistics
from collections.abc import Iterator

from . import tally
from .facts import KINDS
from .folds import Fold
from .peers import PEERS
from .tally import Need, Outcome

RIVALS = ["keepwarm", *PEERS]
POLICIES = [*RIVALS, "nothing", "chance", "whole"]


def summary(outcomes: dict[str, Outcome]) -> str:
    """A Markdown table with a row for each outcome."""
    head = ["Context", "Folds", "Needed facts", *(f"`{peer}`" for peer in PEERS), "Quoted lines"]
    head += ["Prompt after", "First task", "Later prompts", "Failed", "Withheld"]
    rows = [head, ["---", *["--:"] * (len(head) - 1)]]
    for label, result in outcomes.items():
        folds = result.folds
        shares = [tally.mean_of_folds(folds, policy) for policy in RIVALS]
        shares += [tally.kept(tally.needs(folds, "line"), "keepwarm"), tally.prompt_after(folds)]
        shares += [tally.whole(tally.prompts(folds, first), "keepwarm") for first in (True, False)]
        counts = [result.failed, len(result.withheld)]
        rows.append([label, str(len(folds)), *map(percent, shares), *map(str, counts)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.rjust, row, widths))} |" for row in rows)


def detail(result: Outcome) -> Iterator[str]:
    """Every policy and control, by trajectory, by kind of fact and by who showed it."""
    folds = result.folds
    yield f"{'':24}{'facts':>6}{''.join(f'{name:>9}' for name in POLICIES)}  folds  after/before"
    for replay in result.replays:
        own = [fold for fold in folds if fold.replay is replay]
        refused = "".join(f"  {n} {what} refused" for what, n in replay.refused.items())
        yield facts(replay.trajectory.name, tally.needs(own)) + sizes(own) + refused
    for kind in KINDS:
        yield facts(f"kind: {kind}", tally.needs(folds, kind))
    for source in ("result", "agent", "person"):
        yield facts(f"last seen in: {source}", tally.needs(folds, source=source))
    for label, as_user in (("with tool calls", False), ("results as user text", True)):
        alike = [fold for fold in folds if fold.replay.trajectory.results_as_user == as_user]
        yield facts(label, tally.needs(alike))
    yield facts("all facts", tally.needs(folds)) + sizes(folds)
    asking = [fold for fold in folds if fold.needed]
    yield row("mean of folds", len(asking), [tally.mean_of_folds(asking, p) for p in POLICIES])
    for label, first in (("first task whole", True), ("later prompts whole", False)):
        typed = tally.prompts(folds, first)
        yield row(label, len(typed), [tally.whole(typed, policy) for policy in POLICIES])


def lost(result: Outcome) -> Iterator[str]:
    for fold in result.folds:
        place = f"{fold.replay.trajectory.name} @{fold.at}"
        for fact, source in sorted(fold.needed.items()):
            if fact not in fold.seen["keepwarm"]:
                yield f"lost {place} {fact.kind} ({source}): {fact.string[:120]}"
    for replay, at in result.withheld:
        yield f"withheld {replay.trajectory.name} @{at}"


def facts(label: str, wanted: list[Need]) -> str:
    return row(label, len(wanted), [tally.kept(wanted, policy) for policy in POLICIES])


def row(label: str, count: int, shares: list[float | None]) -> str:
    return f"{label:24}{count:6}" + "".join(f"{percent(share):>9}" for share in shares)


def sizes(folds: list[Fold]) -> str:
    ratios = [fold.after / fold.before for fold in folds]
    return f"{len(folds):7}" + (f"{statistics.median(ratios):7.2f}" if folds else "")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"
