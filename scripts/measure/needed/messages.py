"""The text and the size of Chat Completions messages. A token is four characters."""

import json
from collections.abc import Iterable

from ..client import Json

CHARACTERS_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 4
CHARACTERS_PER_CALL = 32


def text(message: Json) -> str:
    return "\n".join([content(message), *(value for _, value in arguments(message))])


def content(message: Json) -> str:
    said = message.get("content") or ""
    return said if isinstance(said, str) else "\n".join(part.get("text", "") for part in said)


def calls(message: Json) -> list[Json]:
    return message.get("tool_calls") or []


def arguments(message: Json) -> list[tuple[str, str]]:
    """Every value in the message's tool calls, with the key that it stands under."""
    found = []
    for call in calls(message):
        try:
            found += leaves(json.loads(call["function"]["arguments"]))
        except ValueError:
            found.append(("", call["function"]["arguments"]))
    return found


def leaves(value: object, key: str = "") -> list[tuple[str, str]]:
    if isinstance(value, dict):
        return [leaf for name, inner in value.items() for leaf in leaves(inner, name)]
    if isinstance(value, list):
        return [leaf for inner in value for leaf in leaves(inner, key)]
    return [(key, str(value))]


def cost(message: Json) -> int:
    called = sum(len(c["function"]["arguments"]) + CHARACTERS_PER_CALL for c in calls(message))
    return TOKENS_PER_MESSAGE + (len(content(message)) + called) // CHARACTERS_PER_TOKEN


def size(messages: Iterable[Json]) -> int:
    return sum(map(cost, messages))
