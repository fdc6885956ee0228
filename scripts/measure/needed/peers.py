"""Simple ways to shorten the history before `end` to `budget` tokens, to compare a fold with.

The newest exchanges begin at `start`.
"""

from ..client import Json
from .messages import CHARACTERS_PER_TOKEN, TOKENS_PER_MESSAGE, cost, size, text
from .trajectory import Trajectory


def tail(t: Trajectory, start: int, end: int, budget: int) -> list[Json]:
    return t.opening + fill(t.messages[t.task + 1 : end], budget - size(t.opening))


def mask(t: Trajectory, start: int, end: int, budget: int) -> list[Json]:
    old, newest = range(t.task + 1, start), t.messages[start:end]
    kept = {
        at: t.messages[at] | ({"content": "[omitted]"} if t.is_result(at) else {}) for at in old
    }
    spare = budget - size([*t.opening, *kept.values(), *newest])
    # Room that is left goes to the newest results.
    for at in reversed(old):
        more = cost(t.messages[at]) - cost(kept[at])
        if 0 < more <= spare:
            kept[at], spare = t.messages[at], spare - more
    return t.opening + fill([*kept.values(), *newest], budget - size(t.opening))


def fill(messages: list[Json], budget: int) -> list[Json]:
    """The newest of these that fit, and the end of the next."""
    kept = []
    for message in reversed(messages):
        if cost(message) > budget:
            if (room := (budget - TOKENS_PER_MESSAGE) * CHARACTERS_PER_TOKEN) > 0:
                kept.append({"role": "user", "content": text(message)[-room:]})
            break
        kept.append(message)
        budget -= cost(message)
    return kept[::-1]


PEERS = {"tail": tail, "mask": mask}
