"""The figures for a set of folds. A share is None where there was nothing to keep."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .facts import Fact, Seen
from .folds import Fold, folds, withheld
from .replay import Replay

Need = tuple[Fold, Fact]


@dataclass(frozen=True)
class Outcome:
    replays: list[Replay]
    folds: list[Fold]
    withheld: list[tuple[Replay, int]]

    @property
    def failed(self) -> int:
        return sum(replay.failed for replay in self.replays)


def outcome(replays: list[Replay], steps: int) -> Outcome:
    found = [fold for replay in replays for fold in folds(replay, steps)]
    hidden = [(replay, at) for replay in replays for at in withheld(replay)]
    return Outcome(replays, [with_chance(fold, found) for fold in found], hidden)


def with_chance(fold: Fold, found: list[Fold]) -> Fold:
    agent = fold.replay.trajectory.agent
    others = [other for other in found if other.replay.trajectory.agent != agent]
    chance = others[fold.at % len(others)].seen["keepwarm"] if others else Seen([])
    return replace(fold, seen=fold.seen | {"chance": chance})


def together(outcomes: list[Outcome]) -> Outcome:
    return Outcome(
        [replay for one in outcomes for replay in one.replays],
        [fold for one in outcomes for fold in one.folds],
        [result for one in outcomes for result in one.withheld],
    )


def needs(some: list[Fold], kind: str | None = None, source: str | None = None) -> list[Need]:
    return [
        (fold, fact)
        for fold in some
        for fact, shown_by in fold.needed.items()
        if kind in (None, fact.kind) and source in (None, shown_by)
    ]


def kept(wanted: list[Need], policy: str) -> float | None:
    return mean(fact in fold.seen[policy] for fold, fact in wanted)


def mean_of_folds(some: list[Fold], policy: str) -> float | None:
    """One large edit can need a hundred facts, so the headline weighs each fold the same."""
    return mean(kept(needs([fold]), policy) for fold in some)


def prompts(some: list[Fold], first: bool) -> list[tuple[Fold, str]]:
    return [
        (fold, said)
        for fold in some
        for at, said in fold.typed.items()
        if (at == fold.replay.trajectory.task) == first
    ]


def whole(typed: list[tuple[Fold, str]], policy: str) -> float | None:
    return mean(said in fold.seen[policy].text for fold, said in typed)


def prompt_after(some: list[Fold]) -> float | None:
    return statistics.median(fold.after / fold.replay.context for fold in some) if some else None


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.mean(known) if known else None


def faults(result: Outcome) -> list[str]:
    """Why the figures cannot be trusted, if they cannot."""
    wanted, found = needs(result.folds), []
    if result.failed:
        found.append(f"{result.failed} of the requests failed")
    if not result.folds:
        found.append("nothing was folded; try a smaller --context")
    elif not wanted:
        found.append("no tool call after a fold used anything from before it")
    else:
        for control, share in (("nothing", 0), ("whole", 1)):
            if kept(wanted, control) != share:
                found.append(f"the control `{control}` is not {share:.0%}")
    return found
