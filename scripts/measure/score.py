"""Play a scenario and compare the engine's work with a perfect cache's."""

import json
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from .client import Json, call, fetch
from .player import Player
from .rig import Rig


@dataclass(frozen=True)
class Score:
    """`scripts/yardstick --help` explains the fields."""

    floor: int
    waited: float
    total: float
    drift: float | None
    written: float
    cut: int
    waits: list[int]
    said: int | None


def measure(
    play: Callable[[Player], None], rig: Rig, seed: int, check_drift: bool, ask_spared: bool = False
) -> Score:
    rig.pause()
    start, player = rig.prefilled(), Player(rig, seed)
    play(player)
    rig.pause()
    total, written, cut = rig.prefilled() - start, rig.written(), rig.cancelled()
    said = said_to_be_spared(rig) if ask_spared else None
    if rig.proxy:
        # Its idle work would disturb the cold answers.
        rig.proxy.kill()
    least = floor(rig, player.sent)
    return Score(
        floor=least,
        waited=round(sum(player.waits) / least, 3),
        total=round(total / least, 3),
        drift=round(drift(rig, player.answers), 3) if check_drift else None,
        written=round(written / 1e6, 1),
        cut=cut,
        waits=player.waits,
        said=said,
    )


def said_to_be_spared(rig: Rig) -> int:
    tokens: int = json.loads(fetch(rig.url + "/keepwarm/v1/savings"))["spared"]["tokens"]
    return tokens


def floor(rig: Rig, bodies: list[Json]) -> int:
    seen: list[list[int]] = []
    new = 0
    for body in bodies:
        prompt = call(rig.engine.url + "/apply-template", without_images(body))["prompt"]
        request = {"content": prompt, "add_special": True}
        tokens: list[int] = call(rig.engine.url + "/tokenize", request)["tokens"]
        new += len(tokens) - max((shared(tokens, old) for old in seen), default=0)
        seen.append(tokens)
    return new


def without_images(body: Json) -> Json:
    """The body with each image spelt as text of the same 256 tokens, so that it can be counted."""

    def part(item: Json) -> Json:
        if item["type"] != "image_url":
            return item
        name = zlib.crc32(item["image_url"]["url"].encode())
        return {"type": "text", "text": f" {name}" + " the" * 256}

    def message(item: Json) -> Json:
        has_parts = isinstance(item.get("content"), list)
        return {**item, "content": list(map(part, item["content"]))} if has_parts else item

    return {**body, "messages": list(map(message, body["messages"]))}


def shared(one: list[int], other: list[int]) -> int:
    """The length of the common prefix."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def drift(rig: Rig, answers: list[tuple[Json, Json]]) -> float:
    worst = 0.0
    for body, reply in answers:
        cold = odds(call(rig.engine.url + "/v1/chat/completions", {**body, "cache_prompt": False}))
        warm = odds(reply)
        worst = max(worst, *(abs(cold.get(t, 0) - warm.get(t, 0)) for t in cold | warm))
    return worst


def odds(reply: Json) -> dict[str, float]:
    first = reply["choices"][0]["logprobs"]["content"][0]
    return {entry["token"]: math.exp(entry["logprob"]) for entry in first["top_logprobs"]}
