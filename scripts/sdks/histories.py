"""Prints tests/fixtures/histories.jsonl: every form that the SDKs' types allow in a history."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from anthropic.types.beta import BetaMessageParam
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam
from typing_extensions import NotRequired, Required, get_type_hints, is_typeddict

# Objects this far inside a message or an item get only their first form.
DEEPEST = 3
PLAIN: dict[object, object] = {str: "x", int: 1, float: 1.5, bool: True}
# Fields whose every value is tried.
TELLING = ["role", "status", "execution"]


def forms(hint: object, depth: int, name: str = "") -> Iterator[Any]:
    """Each choice in the type occurs in at least one of them."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired, Annotated):
        yield from forms(inner[0], depth, name)
    elif origin is Literal:
        yield from inner if name in TELLING else inner[:1]
    elif origin in (Union, UnionType):
        for choice in inner:
            yield from forms(choice, depth, name)
    elif origin in (list, Iterable, Sequence):
        yield from ([item] for item in forms(inner[0], depth, name))
    elif is_typeddict(hint):
        yield from objects(get_type_hints(hint, include_extras=True), depth + 1)
    elif hint in PLAIN:
        yield PLAIN[hint]
    elif hint is object or origin is dict:
        yield {"x": 1}


def objects(fields: dict[str, Any], depth: int) -> Iterator[dict[str, Any]]:
    """One with only what is required, and one for each other form of each field."""
    required = [name for name, hint in fields.items() if get_origin(hint) is Required]
    least = {name: next(forms(fields[name], depth, name)) for name in required}
    yield least
    for name in fields if depth < DEEPEST else []:
        # A list of tools has a hundred forms, which differ in what is left out anyway.
        below = DEEPEST if name in ["tools", "tool", "tool_changes", "citations"] else depth
        if name not in ["cache_control", "caller", "annotations", "logprobs"]:
            others = (form for form in forms(fields[name], below, name) if form != least.get(name))
            yield from ({**least, name: form} for form in others)


def main() -> None:
    apis = {
        "Chat": ChatCompletionMessageParam,
        "Messages": BetaMessageParam,
        "Responses": ResponseInputItemParam,
    }
    for api, hint in apis.items():
        lines = (json.dumps([api, form], separators=(",", ":")) for form in forms(hint, 0))
        sys.stdout.writelines(f"{line}\n" for line in dict.fromkeys(lines))


if __name__ == "__main__":
    main()
