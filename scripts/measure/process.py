"""A child server that can be killed and started again at the same address."""

import socket
import subprocess
import time
from pathlib import Path

from .client import fetch

START_SECONDS = 60


class Process:
    """A server on a free loopback port; `{listen}` and `{port}` in its command are filled in."""

    def __init__(self, command: list[str], log: Path) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = str(probe.getsockname()[1])
        listen = f"127.0.0.1:{port}"
        self.url, self.log = f"http://{listen}", log
        self.command = [w.replace("{listen}", listen).replace("{port}", port) for w in command]
        self.child: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Return once it answers. The caller must `kill` it, also when this raises."""
        with self.log.open("a") as log:
            self.child = subprocess.Popen(self.command, stdout=log, stderr=log)
        deadline = time.monotonic() + START_SECONDS
        while self.child.poll() is None and time.monotonic() < deadline:
            try:
                fetch(self.url + "/v1/models", timeout=START_SECONDS)
                return
            except OSError:
                time.sleep(0.05)
        raise OSError(f"{self.command[0]} did not start")

    def kill(self) -> None:
        if self.child:
            self.child.kill()
            self.child.wait()

    def output(self) -> str:
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def fact(self, name: str) -> str:
        """One of its files in /proc."""
        if not self.child:
            raise OSError(f"{self.command[0]} is not running")
        return Path(f"/proc/{self.child.pid}/{name}").read_text()

    def bytes_written(self) -> int:
        """All that this run of it has written, its log included; 0 where there is no /proc."""
        counters = Path(f"/proc/{self.child.pid}/io") if self.child else None
        if not counters or not counters.exists():
            return 0
        return int(dict(line.split(": ") for line in counters.read_text().splitlines())["wchar"])
