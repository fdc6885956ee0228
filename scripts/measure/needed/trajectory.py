"""A recorded conversation of an agent, as `keepwarm export` writes it."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from .. import recording
from ..client import Json
from ..recording import BadRecording
from .facts import TEXT_CALL
from .messages import CHARACTERS_PER_TOKEN, calls, content, size

ROLES = ("system", "developer", "user", "assistant", "tool")


@dataclass(frozen=True, eq=False)
class Trajectory:
    name: str
    agent: str
    messages: list[Json]
    tools: list[Json]
    results_as_user: bool

    @cached_property
    def task(self) -> int:
        """Where the first task stands. What comes before it is the system prompt."""
        return [message["role"] for message in self.messages].index("user")

    @cached_property
    def steps(self) -> list[int]:
        later = range(self.task, len(self.messages))
        return [at for at in later if self.messages[at]["role"] == "assistant"]

    @cached_property
    def opening(self) -> list[Json]:
        return self.messages[: self.task + 1]

    @cached_property
    def tool_tokens(self) -> int:
        return len(json.dumps(self.tools)) // CHARACTERS_PER_TOKEN

    def is_result(self, at: int) -> bool:
        role = self.messages[at]["role"]
        return role == "tool" or (role == "user" and self.results_as_user and at > self.task)

    def newest(self, end: int, tokens: int = 0) -> int:
        """Where the newest whole exchanges that fit in `tokens` begin; the last always counts."""
        cuts = (at for at in reversed(range(self.task, end)) if not self.is_result(at))
        start = next(cuts)
        for cut in cuts:
            if size(self.messages[cut:end]) > tokens:
                break
            start = cut
        return start


def load(path: Path) -> Trajectory:
    document = recording.parse(recording.read(path), path)
    if isinstance(document, list):
        document = {"messages": document}
    if not isinstance(document, dict) or not isinstance(document.get("messages"), list):
        raise BadRecording(path, "neither an array of messages nor an object with `messages`")
    messages, tools = document["messages"], document.get("tools") or []
    for number, message in enumerate(messages, 1):
        if cause := fault(message):
            raise BadRecording(path, f"message {number} {cause}")
    if not isinstance(tools, list):
        raise BadRecording(path, "`tools` is not an array")
    if not any(message["role"] == "user" for message in messages):
        raise BadRecording(path, "there is no user message")
    results_as_user = document.get("results_as_user", calls_in_text(messages))
    if not isinstance(results_as_user, bool):
        raise BadRecording(path, "`results_as_user` is neither true nor false")
    name = path.name.removesuffix(".xz").removesuffix(".json")
    loaded = Trajectory(name, str(document.get("agent", path)), messages, tools, results_as_user)
    if not loaded.steps:
        raise BadRecording(path, "no assistant message follows the first user message")
    return loaded


def calls_in_text(messages: list[Json]) -> bool:
    """Whether there are no tool calls, and most user messages answer a call written as text."""
    if any(calls(message) or message["role"] == "tool" for message in messages):
        return False
    answered = [
        bool(TEXT_CALL.search(content(step)))
        for step, answer in pairwise(messages)
        if (step["role"], answer["role"]) == ("assistant", "user")
    ]
    return 2 * sum(answered) > len(answered)


def fault(message: object) -> str | None:
    if not isinstance(message, dict):
        return "is not an object"
    if message.get("role") not in ROLES:
        return f"has no `role` among {', '.join(ROLES)}"
    said, called = message.get("content") or "", message.get("tool_calls") or []
    if not (isinstance(said, str) or (isinstance(said, list) and all(map(is_part, said)))):
        return "has a `content` that is neither text nor an array of parts"
    if isinstance(said, list) and any(p.get("type") in ("tool_use", "tool_result") for p in said):
        return "is in Anthropic's form; `keepwarm export` writes Chat Completions messages"
    if not (isinstance(called, list) and all(map(is_call, called))):
        return "has a tool call without a string in `function.arguments`"
    return None


def is_part(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text", ""), str)


def is_call(call: object) -> bool:
    function = call.get("function") if isinstance(call, dict) else None
    return isinstance(function, dict) and isinstance(function.get("arguments"), str)
