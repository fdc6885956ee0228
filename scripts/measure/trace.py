"""A recording of a client's requests as a scenario: `path`, `headers` and `body` on each line."""

from collections.abc import Callable
from pathlib import Path

from . import recording
from .client import Headers, Json
from .player import Player
from .recording import BadRecording

SUFFIXES = (".jsonl", ".jsonl.xz")


def trace(path: Path) -> Callable[[Player], None]:
    """Read the file now, so that a bad one is refused before any server starts."""
    lines = enumerate(recording.read(path).split("\n"), 1)
    found = [request(line, f"{path}:{number}") for number, line in lines if line.strip()]
    requests = list(filter(None, found))
    if not requests:
        raise BadRecording(path, "there is no Chat Completions request")

    def play(p: Player) -> None:
        for number, (headers, body) in enumerate(requests, 1):
            p.headers = headers
            p.send(body, check=number == len(requests))

    return play


def request(line: str, where: str) -> tuple[Headers, Json] | None:
    entry = recording.parse(line, where)
    if not isinstance(entry, dict) or not isinstance(entry.get("path"), str):
        raise BadRecording(where, "not an object with a `path`")
    if not entry["path"].partition("?")[0].endswith("/chat/completions"):
        return None
    headers, body = entry.get("headers") or {}, entry.get("body")
    if isinstance(body, str):
        body = recording.parse(body, f"{where}: `body`")
    if not isinstance(body, dict) or not isinstance(body.get("messages"), list):
        raise BadRecording(where, "the `body` has no `messages`")
    if not isinstance(headers, dict):
        raise BadRecording(where, "`headers` is not an object")
    # The other headers describe the recorded connection, and may hold its key.
    session = {name: str(value) for name, value in headers.items() if "session" in name.lower()}
    return session, {key: body[key] for key in body if not key.startswith(("stream", "max_"))}
