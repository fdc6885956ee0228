"""Time a step's snapshot of a watched folder, and `git status` in the same folder.

Each round changes one file and then times both, in alternating order. The engine is a stub that
answers at once with a tool call, so the request's time shows the whole wait for the snapshot.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import entry, prepare
from .client import Json, call, fetch
from .process import Process
from .rig import proxy_command, supervised

FILES_IN_A_FOLDER = 20
FOLDERS_IN_A_PACKAGE = 20


class Stub(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer({"data": [{"id": "local"}]})

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        function = {"name": "edit", "arguments": "{}"}
        calls = [{"id": uuid.uuid4().hex, "type": "function", "function": function}]
        message = {"role": "assistant", "content": "", "tool_calls": calls}
        self.answer({"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]})

    def answer(self, body: Json) -> None:
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def main() -> None:
    args = arguments()
    binary = prepare.keepwarm(args.binary)
    with tempfile.TemporaryDirectory(prefix="keepwarm-files-") as scratch, stub() as engine:
        folder = Path(scratch, "project")
        files = project(folder, args.files)
        command = proxy_command(binary, engine, Path(scratch, "data"))
        proxy = Process([*command, "--set", "files.wait=10m"], Path(scratch, "proxy.log"))
        with supervised(proxy, None):
            first = timed(lambda: call(proxy.url + "/keepwarm/v1/watched", {"folder": str(folder)}))
            times = play(proxy.url, folder, random.Random(1).choices(files, k=args.rounds))
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    print(f"{args.files} files, one changed; medians of {args.rounds} rounds")
    for name, median in medians.items():
        print(f"{name:14} {1000 * median:7.1f} ms  {median / medians['git status']:5.2f} x")
    print(f"{'first snapshot':14} {1000 * first:7.1f} ms")


def play(url: str, folder: Path, changes: list[Path]) -> dict[str, list[float]]:
    messages: list[Json] = [
        {"role": "system", "content": f"Working directory: {folder}"},
        {"role": "user", "content": "Edit a file."},
    ]

    def step() -> None:
        answer = call(url + "/v1/chat/completions", {"model": "local", "messages": messages})
        reply = answer["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Done"}
        messages.extend([reply, result])

    def spent() -> float:
        series = r'^keepwarm_file_snapshot_seconds_sum\{outcome="covered"\} (\S+)'
        (total,) = re.findall(series, fetch(url + "/metrics").decode(), re.MULTILINE)
        return float(total)

    jobs = [("git status", lambda: git(folder, "status", "--porcelain")), ("whole request", step)]
    times: dict[str, list[float]] = {"git status": [], "snapshot": [], "whole request": []}
    step()
    for file in changes:
        file.write_text(file.read_text() + "changed\n")
        before = spent()
        for name, job in jobs:
            times[name].append(timed(job))
        times["snapshot"].append(spent() - before)
        jobs.reverse()

    steps = json.loads(fetch(url + "/keepwarm/v1/conversations/latest/files"))["steps"]
    recorded = [[folder / change["path"] for change in step["changes"]] for step in steps[:-1]]
    if recorded != [[file] for file in changes]:
        raise SystemExit("error: the snapshots do not show the changes that were made")
    return times


def project(folder: Path, count: int) -> list[Path]:
    """A committed repository whose index is up to date, as `git status` likes it."""
    seeded, files = random.Random(1), []
    for number in range(count):
        module = number // FILES_IN_A_FOLDER
        file = folder / f"package{module // FOLDERS_IN_A_PACKAGE}/module{module}/file{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(seeded.randbytes(seeded.randrange(200, 4000)).hex("\n", 32) + "\n")
        files.append(file)
    (folder / ".gitignore").write_text("*.o\n/build/\n")
    # Git reads a file again if it is from the same second as the index.
    time.sleep(1)
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "-c", "gc.auto=0", "-c", "user.name=a", "-c", "user.email=a", "commit", "-m", "a")
    return files


def git(folder: Path, *words: str) -> None:
    plain = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *words], cwd=folder, env=plain, check=True, capture_output=True)


def timed(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


@contextmanager
def stub() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Stub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/files-benchmark", description=__doc__)
    add = parser.add_argument
    add("binary", nargs="?", metavar="BINARY", help="use this keepwarm instead of building one")
    add("--files", type=int, default=10_000, help="default: 10000")
    add("--rounds", type=int, default=41, help="default: 41")
    args = parser.parse_args()
    if min(args.files, args.rounds) < 1:
        parser.error("--files and --rounds must be at least 1")
    return args


if __name__ == "__main__":
    entry.run(main)
