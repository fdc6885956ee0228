"""Play a trajectory through keepwarm, and keep what the engine was given at each step."""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from ..client import Json, fetch
from ..process import Process
from ..rig import supervised
from .engine import STEP_LIMIT, serving
from .trajectory import Trajectory

CONFIG = '[[backends]]\nurl = "{url}"\nkind = "generic"\ncontext = {context}\n'
# With these, nothing depends on timing.
SETTINGS = ["compaction.prepare_after=1h", "warming.enabled=false"]


@dataclass(frozen=True, eq=False)
class Replay:
    trajectory: Trajectory
    context: int
    views: dict[int, list[Json]]
    failed: int
    refused: Counter[str]


def replay(t: Trajectory, context: int, binary: str, settings: list[str]) -> Replay:
    with (
        tempfile.TemporaryDirectory(prefix="keepwarm-needed-") as scratch,
        serving(t, context) as engine,
    ):
        config = Path(scratch, "keepwarm.toml")
        config.write_text(CONFIG.format(url=engine.url, context=context))
        command = [binary, "serve", "--config", str(config), "--listen", "{listen}"]
        command += ["--data-dir", str(Path(scratch, "data"))]
        command += [word for setting in SETTINGS + settings for word in ("--set", setting)]
        proxy, failed = Process(command, Path(scratch, "proxy.log")), 0
        with supervised(proxy, None):
            for step, body in requests(t):
                engine.step = step
                try:
                    fetch(proxy.url + "/v1/chat/completions", body, timeout=60)
                except (OSError, HTTPException) as error:
                    failed += 1
                    print(f"{t.name} @{step}, context {context}: {error}", file=sys.stderr)
    return Replay(t, context, engine.views, failed, engine.refused)


def requests(t: Trajectory) -> Iterator[tuple[int, bytes]]:
    """Each message is encoded once, as the requests together are hundreds of megabytes."""
    encoded = [json.dumps(message, ensure_ascii=False) for message in t.messages]
    options: Json = {"model": "local", "max_tokens": STEP_LIMIT}
    opening = json.dumps(options | ({"tools": t.tools} if t.tools else {})).removesuffix("}")
    for step in t.steps:
        body = f'{opening},"messages":[{",".join(encoded[:step])}]}}'
        # Half a surrogate pair goes back to the escape that it was read from.
        yield step, body.encode(errors="backslashreplace")
