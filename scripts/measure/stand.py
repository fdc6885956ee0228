"""Proxies in front of an instant backend, and agent-sized requests for them."""

import json
import random
import sys
from contextlib import ExitStack
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

from .client import Json
from .instant import MESSAGE
from .process import Process

WORDS = ["let", "value", "=", 'read("path");\n', "return", "error", "état", "{", "}\n"]
NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}
http {{
  access_log off; client_max_body_size 64m; client_body_buffer_size 8m; keepalive_requests 100000;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  upstream engine {{ server {backend}; keepalive 8; }}
  server {{
    listen {listen};
    location / {{
      proxy_pass http://engine; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off;
    }}
  }}
}}
"""


class Stand:
    """Starts servers, which end when `stack` closes."""

    def __init__(self, stack: ExitStack, folder: Path, binary: str) -> None:
        self.stack, self.folder, self.binary = stack, folder, binary

    def backend(self, *flags: str) -> Process:
        return self.start(self.process([sys.executable, "-m", "measure.instant", "{port}", *flags]))

    def keepwarm(self, backend: Process, name: str) -> Process:
        command = [self.binary, "serve", "--backend", backend.url, "--listen", "{listen}"]
        command += ["--config", "/dev/null", "--data-dir", str(self.folder / name)]
        return self.start(self.process(command))

    def nginx(self, backend: Process) -> Process:
        settings = self.folder / "nginx.conf"
        server = self.process(["nginx", "-c", str(settings)])
        places = {"backend": address(backend), "listen": address(server), "folder": self.folder}
        settings.write_text(NGINX.format(**places))
        return self.start(server)

    def smg(self, backend: Process, python: str) -> Process:
        command = [python, "-m", "smg.launch_router", "--host", "127.0.0.1", "--port", "{port}"]
        command += ["--worker-urls", backend.url, "--policy", "cache_aware", "--log-level", "warn"]
        metrics = address(self.process([])).split(":")
        command += ["--prometheus-host", metrics[0], "--prometheus-port", metrics[1]]
        return self.start(self.process(command))

    def process(self, command: list[str]) -> Process:
        return Process(command, self.folder / "servers.log")

    def start(self, process: Process) -> Process:
        self.stack.callback(process.kill)
        process.start()
        return process


class Conversation:
    """About a kilobyte a message, and one exchange longer with each request."""

    def __init__(self, messages: int, seed: int = 0) -> None:
        pick = random.Random(seed).choices
        self.history: list[Json] = [
            MESSAGE if number % 2 else {"role": "user", "content": " ".join(pick(WORDS, k=330))}
            for number in range(messages)
        ]

    def request(self, stream: bool = False) -> bytes:
        self.history.append({"role": "user", "content": f"step {len(self.history)}"})
        body = {"model": "local", "stream": stream, "messages": self.history}
        text = json.dumps(body, ensure_ascii=False)
        self.history.append(MESSAGE)
        return text.encode()


def address(server: Process) -> str:
    return server.url.removeprefix("http://")


def connect(server: Process) -> HTTPConnection:
    return HTTPConnection(address(server))


def post(link: HTTPConnection, body: bytes, stream: str | None = None) -> HTTPResponse:
    headers = {"content-type": "application/json"} | ({"x-stream": stream} if stream else {})
    link.request("POST", "/v1/chat/completions", body, headers)
    response = link.getresponse()
    if response.status != 200:
        raise OSError(f"{link.host}:{link.port} answered {response.status} {response.read(300)!r}")
    return response
