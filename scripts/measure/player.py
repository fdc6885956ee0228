"""The client of a scenario: it makes up text, sends requests and keeps the score."""

import random
from concurrent.futures import ThreadPoolExecutor

from .client import Headers, Json, call
from .rig import Rig

VOCABULARY = (
    "the of file test value error cache server build token request should return when with from"
    " line path"
)


class Player:
    def __init__(self, rig: Rig, seed: int) -> None:
        self.rig, self.random = rig, random.Random(seed)
        self.headers: Headers = {}
        self.waits: list[int] = []
        self.sent: list[Json] = []
        self.answers: list[tuple[Json, Json]] = []

    def text(self, words: int) -> str:
        topic = self.random.sample(VOCABULARY.split(), 4)
        return " ".join(self.random.choices(topic, k=int(words * self.random.uniform(0.8, 1.2))))

    def say(self, role: str, words: int) -> Json:
        return {"role": role, "content": self.text(words)}

    def send(
        self,
        *bodies: Json,
        check: bool = False,
        counts_as: Json | None = None,
        reply_tokens: int = 8,
    ) -> list[Json]:
        """Send the bodies at once. `check` keeps the answers to compare with a cold engine's."""
        options: Json = {"model": "local", "max_tokens": reply_tokens, "temperature": 0}
        if check:
            options |= {"logprobs": True, "top_logprobs": 8}
        requests = [body | options for body in bodies]
        before = self.rig.prefilled()
        replies = call_all(self.rig.url + "/v1/chat/completions", requests, self.headers)
        self.waits.append(self.rig.prefilled() - before)
        self.sent += [counts_as] if counts_as else requests
        if check:
            self.answers += zip(requests, replies, strict=True)
        texts = (reply["choices"][0]["message"]["content"] or "" for reply in replies)
        return [{"role": "assistant", "content": text} for text in texts]

    def turns(self, history: list[Json], count: int, check: bool = False) -> list[Json]:
        for turn in range(count):
            history = [*history, self.say("user", 700)]
            history = history + self.send({"messages": history}, check=check and turn == 0)
        return history


def call_all(url: str, bodies: list[Json], headers: Headers) -> list[Json]:
    pool = ThreadPoolExecutor(len(bodies))
    try:
        return list(pool.map(lambda body: call(url, body, headers), bodies))
    finally:
        # An interrupted run must not wait for its requests: they end when the servers are killed.
        pool.shutdown(wait=False)
