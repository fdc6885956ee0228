"""Play one conversation on a real llama-server, bare and then through keepwarm.

It has a fork, a return to the main line and an engine restart. The first run builds keepwarm
and fetches a small model, and llama-server too unless LLAMA_SERVER or the PATH has one.
"""

import argparse
import os
import shlex
import shutil
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from . import entry, picture, prepare
from .client import Json, call
from .conversation import STEPS, SYSTEM, Step
from .rig import Engine, Rig, running

CONTEXT, REPLY_TOKENS = 8192, 20
NOTES = """\
The first question also counts keepwarm's probe of an engine that is new to it.
"between steps" is what was read while nobody waited.
What is saved grows with the conversation, and this one is short."""


@dataclass(frozen=True)
class Cost:
    tokens: int
    seconds: float


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--proxy", metavar="BINARY", help="use this keepwarm; do not build one")
    parser.add_argument(
        "--picture", metavar="PNG", type=Path, help="also photograph the page; needs Chromium"
    )
    args = parser.parse_args()

    print("Getting keepwarm, llama-server and the model", flush=True)
    keepwarm = prepare.keepwarm(args.proxy)
    if not os.environ.get("LLAMA_SERVER") and (found := shutil.which("llama-server")):
        os.environ["LLAMA_SERVER"] = found
    server, models = prepare.testbed(["smol"])
    # Turning flash attention off would slow the re-reads, and so flatter keepwarm.
    engine = Engine(server, models["smol"], CONTEXT, precise=False)
    print("The model is SmolLM2-135M on one CPU thread: the waiting is real, the advice is poor.")

    runs = []
    for title, proxy in (("1/2: the bare engine", None), ("2/2: through keepwarm", keepwarm)):
        print(f"\nRun {title}", flush=True)
        with running(engine, proxy) as rig:
            runs.append(play(rig))
            if proxy and args.picture:
                picture.take(rig, args.picture)
    print(f"\n{table(*runs)}\n\n{NOTES}\n\nTo try this engine and model yourself:")
    words = [f"LLAMA_SERVER={server}", str(keepwarm), "serve", "--model", str(models["smol"])]
    print(f"  {shlex.join(words)}")


def play(rig: Rig) -> dict[str, Cost]:
    histories: dict[str | None, list[Json]] = {None: [{"role": "system", "content": SYSTEM}]}
    costs = {}
    for step in STEPS:
        if step.restart_first:
            print("  (a pause; then the engine gets kill -9 and starts again)", flush=True)
            rig.pause()
            rig.crash_engine()
        histories[step.name], costs[step.name] = ask(rig, histories[step.follows], step)
    rig.pause()
    # Reading that nobody waited for is still work, so it counts towards the total.
    idle = rig.prefilled() - sum(cost.tokens for cost in costs.values())
    return costs | {"between steps": Cost(idle, 0)}


def ask(rig: Rig, history: list[Json], step: Step) -> tuple[list[Json], Cost]:
    print(f"  {step.name:16}", end="", flush=True)
    messages = [*history, {"role": "user", "content": step.text}]
    body = {"model": "local", "messages": messages, "max_tokens": REPLY_TOKENS, "temperature": 0}
    before, began = rig.prefilled(), time.monotonic()
    reply = call(rig.url + "/v1/chat/completions", body)
    seconds = time.monotonic() - began
    cost = Cost(rig.prefilled() - before, seconds)
    text = reply["choices"][0]["message"]["content"] or ""
    print(
        f"read {cost.tokens:4} of {reply['usage']['prompt_tokens']:4} tokens, {seconds:4.1f} s"
        f"  > {textwrap.shorten(text, 44, placeholder='...')}",
        flush=True,
    )
    return [*messages, {"role": "assistant", "content": text}], cost


def table(bare: dict[str, Cost], warm: dict[str, Cost]) -> str:
    rows = [(name, bare[name], warm[name]) for name in bare]
    rows.append(("total", total(bare), total(warm)))
    head = [
        f"{'':16}{'tokens read':>18}{'seconds waited':>22}",
        f"{'':16}{'bare':>8}{'keepwarm':>10}{'bare':>12}{'keepwarm':>10}",
    ]
    lines = [
        f"{name:16}{left.tokens:8}{right.tokens:10}{left.seconds:12.1f}{right.seconds:10.1f}"
        for name, left, right in rows
    ]
    return "\n".join(head + lines)


def total(costs: dict[str, Cost]) -> Cost:
    return Cost(sum(c.tokens for c in costs.values()), sum(c.seconds for c in costs.values()))


if __name__ == "__main__":
    entry.run(main)
