"""Find the folds of a replay, what was needed after each, and what each policy kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from .facts import Fact, Seen, used
from .messages import content, size, text
from .peers import PEERS
from .replay import Replay
from .trajectory import Trajectory

# A prompt that has lost more tokens than this was folded.
LEAST_FOLDED = 200
TAIL_SHARE, FITTING_SHARE = 1 / 8, 31 / 32
TAGGED = re.compile(r"<(ide_\w+|system-reminder)>.*?</\1>", re.DOTALL)


@dataclass(frozen=True)
class Fold:
    replay: Replay
    at: int
    needed: dict[Fact, str]
    """Each fact, and who showed it last: `result`, `agent` or `person`."""
    typed: dict[int, str]
    """The person's prompts from before the newest exchanges."""
    seen: dict[str, Seen]
    """The prompt of each policy."""
    before: int
    after: int


def folds(replay: Replay, steps: int) -> Iterator[Fold]:
    t, views = replay.trajectory, replay.views
    unfolded = {
        at: size(views[previous]) + size(t.messages[previous:at])
        for previous, at in pairwise(sorted(views))
    }
    places = [at for at, tokens in unfolded.items() if size(views[at]) < tokens - LEAST_FOLDED]
    tail = int(replay.context * TAIL_SHARE)
    for end, following in pairwise([*places, len(t.messages)]):
        start, after, seen = t.newest(end, tail), size(views[end]), {"keepwarm": Seen(views[end])}
        is_hidden = text(t.messages[end - 1]) not in seen["keepwarm"].text
        if is_hidden and size(t.messages[start:end]) > tail:
            # The newest exchange was itself folded.
            start = end
        seen |= {name: Seen(peer(t, start, end, after)) for name, peer in PEERS.items()}
        seen["nothing"] = Seen(t.messages[: t.task] + t.messages[start:end])
        seen["whole"] = Seen(t.messages[:end])
        ahead = [at for at in t.steps if end <= at < following][:steps]
        facts = sources(t, start, needed(t, start, ahead))
        yield Fold(replay, end, facts, typed(t, start), seen, unfolded[end], after)


def needed(t: Trajectory, start: int, steps: list[int]) -> set[Fact]:
    """What these steps use that only the history before `start` had shown."""
    old, facts = Seen(t.messages[t.task : start]), set()
    for at in steps:
        recent = Seen(t.messages[: t.task] + t.messages[start:at])
        actions = used(t.messages[at], t.results_as_user)
        facts |= {fact for fact in actions if fact in old and fact not in recent}
    return facts


def sources(t: Trajectory, start: int, facts: set[Fact]) -> dict[Fact, str]:
    found: dict[Fact, str] = {}
    for at in reversed(range(t.task, start)):
        if not (waiting := facts - found.keys()):
            break
        here, is_agent = Seen([t.messages[at]]), t.messages[at]["role"] == "assistant"
        source = "result" if t.is_result(at) else "agent" if is_agent else "person"
        found |= {fact: source for fact in waiting if fact in here}
    return found


def typed(t: Trajectory, start: int) -> dict[int, str]:
    prompts = {
        at: TAGGED.sub("", content(t.messages[at])).strip()
        for at in range(t.task, start)
        if t.messages[at]["role"] == "user" and not t.is_result(at)
    }
    return {
        at: said
        for at, said in prompts.items()
        if said and not said.startswith("[Request interrupted")
    }


def withheld(replay: Replay) -> list[int]:
    """The results that the engine did not get whole when they were new, though they had room."""
    t, found = replay.trajectory, []
    room = replay.context * FITTING_SHARE - size(t.opening) - t.tool_tokens
    for end, view in replay.views.items():
        start = t.newest(end)
        if size(t.messages[start:end]) <= room:
            for at in filter(t.is_result, range(start, end)):
                result = content(t.messages[at])
                if not any(result in content(message) for message in reversed(view)):
                    found.append(at)
    return found
