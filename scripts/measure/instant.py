"""A backend that answers at once and reads nothing of a chat request: `instant PORT [llama]`.

The header `x-stream: COUNT SECONDS BYTES` asks for a stream of that many chunks, that far apart
and of about that size. Each chunk's text starts with the time at which it was sent.
"""

import json
import sys
import time
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar

from .client import Json

MESSAGE = {"role": "assistant", "content": "ok"}
BYTES_PER_TOKEN = 4
PROPS = {"total_slots": 1, "default_generation_settings": {"n_ctx": 1 << 24}}


class Instant(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    is_llama: ClassVar[bool] = False
    calls: ClassVar[Counter[str]] = Counter()

    def do_GET(self) -> None:
        pages: dict[str, object] = {
            "/health": {},
            "/calls": self.calls,
            "/v1/models": {"data": [{"id": "local", "object": "model", "owned_by": "test"}]},
            "/props": PROPS if self.is_llama else None,
        }
        self.answer(pages.get(self.path))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.calls[self.path] += 1
        if stream := self.headers["x-stream"]:
            count, seconds, size = stream.split()
            self.stream(int(count), float(seconds), int(size))
        elif self.path == "/v1/chat/completions":
            tokens = len(body) // BYTES_PER_TOKEN
            usage: Json = {"prompt_tokens": tokens, "completion_tokens": 1}
            usage["prompt_tokens_details"] = {"cached_tokens": tokens - 1}
            choice = {"index": 0, "message": MESSAGE, "finish_reason": "stop"}
            self.answer({"object": "chat.completion", "choices": [choice], "usage": usage})
        else:
            self.answer(rendered(self.path, body) if self.is_llama else None)

    def answer(self, page: object) -> None:
        body = json.dumps(page).encode()
        self.send_response(404 if page is None else 200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def stream(self, count: int, seconds: float, size: int) -> None:
        def send(data: str) -> None:
            event = f"data: {data}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
            self.wfile.flush()

        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for _ in range(count):
            time.sleep(seconds)
            delta = {"content": f"{time.monotonic()} ".ljust(size)}
            send(json.dumps({"choices": [{"index": 0, "delta": delta}]}))
        send(json.dumps({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}))
        send("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_: object) -> None:
        pass


def rendered(route: str, body: bytes) -> Json | None:
    """As much of llama-server's template and tokenizer as placing a request needs."""
    request = json.loads(body)
    if route == "/apply-template":
        return {"prompt": "".join(f"{m['role']}: {m['content']}\n" for m in request["messages"])}
    if route == "/tokenize":
        text = request["content"].encode()
        starts = range(0, len(text), BYTES_PER_TOKEN)
        return {"tokens": [zlib.crc32(text[at : at + BYTES_PER_TOKEN]) >> 16 for at in starts]}
    return None


if __name__ == "__main__":
    Instant.is_llama = sys.argv[2:] == ["llama"]
    ThreadingHTTPServer.request_queue_size = 256
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Instant).serve_forever()
