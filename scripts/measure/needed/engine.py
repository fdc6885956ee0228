"""A mock engine that answers with a trajectory's steps and refuses what is over its context."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..client import Json
from .messages import calls, cost, size
from .trajectory import Trajectory

# Tells the agent's requests from keepwarm's own, which set another limit.
STEP_LIMIT = 777
SUMMARY = {"role": "assistant", "content": "Some work was done on the project and more remains."}
MODELS = {"object": "list", "data": [{"id": "local", "object": "model"}]}


class Engine(ThreadingHTTPServer):
    """Set `step` before each request. `views` holds the messages that it got for each step."""

    def __init__(self, trajectory: Trajectory, context: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.trajectory, self.context, self.step = trajectory, context, 0
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.views: dict[int, list[Json]] = {}
        self.refused: Counter[str] = Counter()


class Handler(BaseHTTPRequestHandler):
    server: Engine

    def do_GET(self) -> None:
        if self.path in ("/v1/models", "/health"):
            self.answer(200, MODELS)
        else:
            self.answer(404, {})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/v1/chat/completions":
            self.chat(json.loads(body))
        else:
            self.answer(404, {})

    def chat(self, request: Json) -> None:
        engine, is_step = self.server, request.get("max_tokens") == STEP_LIMIT
        tokens = size(request["messages"]) + engine.trajectory.tool_tokens
        if tokens > engine.context:
            engine.refused["step" if is_step else "summary"] += 1
            said = (
                f"This model's maximum context length is {engine.context} tokens."
                f" However, your messages resulted in {tokens} tokens."
            )
            self.answer(400, {"error": {"message": said, "code": "context_length_exceeded"}})
        elif is_step:
            engine.views[engine.step] = request["messages"]
            self.reply(request, engine.trajectory.messages[engine.step], tokens)
        else:
            self.reply(request, SUMMARY, tokens)

    def reply(self, request: Json, message: Json, tokens: int) -> None:
        usage = {"prompt_tokens": tokens, "completion_tokens": cost(message)}
        body: Json = {"id": "c", "usage": usage | {"total_tokens": sum(usage.values())}}
        choice: Json = {"index": 0, "finish_reason": "tool_calls" if calls(message) else "stop"}
        if request.get("stream"):
            numbered = [call | {"index": index} for index, call in enumerate(calls(message))]
            body["choices"] = [choice | {"delta": message | {"tool_calls": numbered}}]
            self.send(200, "text/event-stream", f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n")
        else:
            body["choices"] = [choice | {"message": message}]
            self.answer(200, body | {"object": "chat.completion", "model": "local"})

    def answer(self, status: int, body: Json) -> None:
        self.send(status, "application/json", json.dumps(body))

    def send(self, status: int, kind: str, text: str) -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serving(trajectory: Trajectory, context: int) -> Iterator[Engine]:
    with Engine(trajectory, context) as engine:
        threading.Thread(target=engine.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield engine
        finally:
            engine.shutdown()
