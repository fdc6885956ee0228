"""The exact strings that an agent's actions use, and whether a prompt shows them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..client import Json
from .messages import arguments, content, text

KINDS = ["path", "command", "name", "line", "number", "error"]
EXTENSIONS = "py|[cm]?[jt]sx?|json[l5]?|md|html|css|toml|ya?ml|txt|rs|sh|cfg|ini|lock"
PATH = re.compile(rf"(?<![\w.@-])(?:[\w.@-]+/)*[\w@-][\w.@-]*\.(?:{EXTENSIONS})\b")
WORD = re.compile(r"\w+")
JOINT = re.compile(r"[A-Za-z]_[A-Za-z]|[a-z][A-Z]")
NUMBER = re.compile(r"(?<![\w.])(?:\d+\.\d+\.\d+|\d{4,}|(?=[a-f]*\d)[0-9a-f]{7,40})(?![\w.])")
ERROR = re.compile(r"\b\w*(?:Error|Exception|error TS\d+): \S.{8,}")
TEXT_CALL = re.compile(r"```bash\n(.*?)\n```|<function=\w+>(.*?)</function>", re.DOTALL)
PARAMETER = re.compile(r"<parameter=(\w+)>(.*?)</parameter>", re.DOTALL)
# The agent chooses these numbers; it does not remember them.
CHOSEN = ("timeout", "limit", "offset")
SHORTEST_NAME, SHORTEST_COMMAND, SHORTEST_LINE = 6, 12, 20


class Fact(NamedTuple):
    kind: str
    string: str


class Seen:
    """What some messages show. A fact that is one word must stand there as a whole word."""

    def __init__(self, messages: Iterable[Json]) -> None:
        self.text = "\n".join(map(text, messages))
        self.words = set(WORD.findall(self.text))

    def __contains__(self, fact: Fact) -> bool:
        return fact.string in (self.words if WORD.fullmatch(fact.string) else self.text)


def used(step: Json, calls_in_text: bool) -> set[Fact]:
    pairs = arguments(step)
    if calls_in_text:
        for shell, tagged in TEXT_CALL.findall(content(step)):
            pairs += [("command", shell)] if shell else PARAMETER.findall(tagged)
    return {fact for key, value in pairs for fact in in_argument(key, value)}


def in_argument(key: str, value: str) -> Iterator[Fact]:
    # The last two parts of a path are enough to find the file.
    yield from (Fact("path", "/".join(path.split("/")[-2:])) for path in PATH.findall(value))
    rest = PATH.sub(" ", value)
    yield from (Fact("name", word) for word in WORD.findall(rest) if is_name(word))
    yield from (Fact("error", error.strip()) for error in ERROR.findall(value))
    if key not in CHOSEN:
        yield from (Fact("number", number) for number in NUMBER.findall(rest))
    if key == "command" and "\n" not in value.strip():
        for part in map(str.strip, value.split("&&")):
            if len(part) >= SHORTEST_COMMAND and not part.startswith("cd "):
                yield Fact("command", part)
    if key.lower().startswith("old"):
        lines = map(str.strip, value.splitlines())
        yield from (Fact("line", line) for line in lines if len(line) >= SHORTEST_LINE)


def is_name(word: str) -> bool:
    if len(word) < SHORTEST_NAME or word[0].isdigit() or word.startswith("__"):
        return False
    return bool(JOINT.search(word))
