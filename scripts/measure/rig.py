"""A real llama-server, bare or behind a proxy, with the engine's own count of prefilled tokens."""

import re
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .client import fetch
from .process import Process

LAYOUTS = {"default": [], "one-slot": ["-np", "1"], "four-slots": ["-np", "4"]}
KEEPWARM_ARGUMENTS = (
    "serve --backend {backend} --listen {listen} --data-dir {data}"
    " --set cache.save_after=500ms --set compaction.auto=false"
)


@dataclass(frozen=True)
class Engine:
    """How llama-server is started."""

    server: str
    model: Path
    context: int
    layout: str = "default"
    slot_files: bool = True
    precise: bool = True
    projector: Path | None = None

    def command(self, slots: Path) -> list[str]:
        command = [self.server, "--host", "127.0.0.1", "--port", "{port}", "--metrics"]
        command += ["--alias", "local", "-m", str(self.model), "-c", str(self.context)]
        # One thread gives steadier times than several.
        command += ["-t", "1", *LAYOUTS[self.layout]]
        if self.precise:
            # Flash attention's rounding would look like a wrong cache state.
            command += ["-fa", "off"]
        if self.slot_files:
            command += ["--slot-save-path", str(slots)]
        if self.projector:
            command += ["--mmproj", str(self.projector)]
        return command


class Rig:
    """Made by `running`. Clients call `url`; `engine.url` goes round the proxy."""

    def __init__(self, engine: Process, proxy: Process | None, slots: Path) -> None:
        self.engine, self.proxy, self.slots = engine, proxy, slots
        self.url = (proxy or engine).url
        self.prefilled_before_restart = self.written_before_restart = 0

    def metric(self, name: str) -> int:
        metrics = fetch(self.engine.url + "/metrics").decode()
        (value,) = re.findall(rf"^llamacpp:{name} (\S+)", metrics, re.MULTILINE)
        return int(float(value))

    def prefilled(self) -> int:
        """Prompt tokens that the engine has computed, whoever asked, less cancelled prefills."""
        return self.prefilled_before_restart + self.metric("prompt_tokens_total")

    def cancelled(self) -> int:
        # The engine logs a task that it refuses as cancelled too, though it has read nothing.
        log = self.engine.output()
        return max(0, log.count("cancel task") - log.count("send_error"))

    def written(self) -> int:
        """Bytes of snapshots that the engine has written: all its writes, less its log."""
        everything = self.written_before_restart + self.engine.bytes_written()
        return max(0, everything - self.engine.log.stat().st_size)

    def pause(self) -> None:
        """A person's thinking time: with a proxy, until the engine has been quiet for 1.5 s."""
        seen, since, deadline = None, time.monotonic(), time.monotonic() + 120
        while self.proxy and time.monotonic() - since < 1.5:
            if time.monotonic() > deadline:
                raise TimeoutError("the proxy keeps the engine busy with no client waiting")
            now = (self.prefilled(), [file.stat().st_mtime_ns for file in self.slots.iterdir()])
            if now != seen or self.metric("requests_processing"):
                seen, since = now, time.monotonic()
            time.sleep(0.1)

    def crash_engine(self) -> None:
        self.prefilled_before_restart = self.prefilled()
        self.written_before_restart += self.engine.bytes_written()
        self.engine.kill()
        self.engine.start()

    def crash_proxy(self) -> None:
        if self.proxy:
            self.proxy.kill()
            self.proxy.start()


@contextmanager
def running(engine: Engine, proxy: str | None, logs: Path | None = None) -> Iterator[Rig]:
    """Start the servers, and kill them on the way out. Their logs are copied to `logs`.

    `proxy` is a keepwarm binary, or a whole command with {backend}, {listen} and {data} in it.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="keepwarm-rig-")))
        slots = folder / "slots"
        slots.mkdir()
        backend = Process(engine.command(slots), folder / "engine.log")
        front = None
        if proxy:
            front = Process(
                proxy_command(proxy, backend.url, folder / "data"), folder / "proxy.log"
            )
        for server in filter(None, (backend, front)):
            stack.enter_context(supervised(server, logs))
        yield Rig(backend, front, slots)


def proxy_command(proxy: str, backend: str, data: Path) -> list[str]:
    words = shlex.split(proxy) if "{backend}" in proxy else [proxy, *KEEPWARM_ARGUMENTS.split()]
    return [word.replace("{backend}", backend).replace("{data}", str(data)) for word in words]


@contextmanager
def supervised(server: Process, logs: Path | None) -> Iterator[None]:
    try:
        server.start()
        yield
    except Exception:
        # The log is about to be deleted, and it usually holds the cause.
        if tail := server.output().splitlines()[-15:]:
            print(f"--- the end of {server.log.name}", *tail, sep="\n", file=sys.stderr)
        raise
    finally:
        server.kill()
        if logs and server.log.exists():
            logs.mkdir(parents=True, exist_ok=True)
            shutil.copy(server.log, logs)
