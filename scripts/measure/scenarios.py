"""Things that people and agents do to a conversation, as plain Chat Completions requests."""

import base64
import json

from .client import Json
from .player import Player


def tool(name: str) -> Json:
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}}
    function = {"name": name, "description": f"{name} a file", "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [tool(name) for name in ("read", "write", "delete")]


def linear(p: Player) -> None:
    """One conversation that only grows; the last request is retried."""
    main = p.turns([p.say("system", 3000)], 12)
    p.send({"messages": main[:-1]}, check=True)


def tangents(p: Player) -> None:
    """Go back to an earlier message, work there, return to the main line; three times."""
    main = p.turns([p.say("system", 3000)], 12)
    for turn in (8, 3, 5):
        p.turns(main[: 1 + 2 * turn], 2, check=True)
        main = p.turns(main, 1, check=True)


def sessions(p: Player) -> None:
    """Four sessions with one system prompt take turns; each asks for a title."""
    head, chats = [p.say("system", 5000)], []
    for _ in range(4):
        chats.append(p.turns(head, 2, check=True))
        p.send({"messages": [{"role": "system", "content": "Write a title."}, p.say("user", 40)]})
    for lap in range(2):
        chats = [p.turns(chat, 1, check=lap == 0) for chat in chats]


def edits(p: Player) -> None:
    """Two unrelated conversations take turns; then each has an earlier message edited."""
    chats = [p.turns([p.say("system", 2000)], 7) for _ in range(2)]
    for chat in chats:
        p.turns(chat, 1, check=True)
        p.send({"messages": [*chat[:9], p.say("user", 5)]}, check=True)


def fanout(p: Player) -> None:
    """Four branches leave one conversation at the same moment; twice."""
    main = p.turns([p.say("system", 3000)], 8)
    for lap in range(2):
        p.rig.pause()
        p.send(*({"messages": [*main, p.say("user", 200)]} for _ in range(4)), check=lap == 0)
        main = p.turns(main, 1, check=True)


def restarts(p: Player) -> None:
    """The engine is killed during a break; later the engine and the proxy both are."""
    main = p.turns([p.say("system", 3000)], 8)
    for both in (False, True):
        p.rig.pause()
        p.rig.crash_engine()
        if both:
            p.rig.crash_proxy()
        main = p.turns(main, 2, check=True)


def clock(p: Player) -> None:
    """The client writes the time into its system prompt, which the floor counts as unchanged."""
    rules = p.text(3000)
    history: list[Json] = []
    prompts = [f"You are an agent.\nCurrent time: 2031-03-04 09:{m:02}\n{rules}" for m in range(6)]
    heads = [{"role": "system", "content": prompt} for prompt in prompts]
    for head in heads:
        history.append(p.say("user", 700))
        history += p.send(
            {"messages": [head, *history]}, counts_as={"messages": [heads[0], *history]}
        )


def reasoning(p: Player) -> None:
    """Tool loops whose reasoning the template drops at the next user message, after a pause."""
    history = [p.say("system", 3000)]
    for task in range(3):
        p.rig.pause()
        history.append(p.say("user", 60))
        for step in range(4):
            p.send({"messages": history, "tools": TOOLS}, check=step == 0)
            name = f"call_{task}_{step}"
            function = {"name": "read", "arguments": json.dumps({"path": f"src/{name}.rs"})}
            history = [
                *history,
                {
                    "role": "assistant",
                    "content": "",
                    "reasoning_content": p.text(80),
                    "tool_calls": [{"id": name, "type": "function", "function": function}],
                },
                {**p.say("tool", 600), "tool_call_id": name},
            ]
        history = history + p.send({"messages": history, "tools": TOOLS})


def screenshots(p: Player) -> None:
    """A conversation with an image early on and one later; a tangent, then an engine restart."""
    main = [p.say("system", 2000)]
    for _ in range(2):
        text = {"type": "text", "text": p.text(20)}
        pixels = base64.b64encode(b"P6 16 16 255\n" + p.random.randbytes(16 * 16 * 3)).decode()
        url = f"data:image/x-portable-pixmap;base64,{pixels}"
        image = {"type": "image_url", "image_url": {"url": url}}
        main = [*main, {"role": "user", "content": [text, image]}]
        main = p.turns(main + p.send({"messages": main}), 4)
    p.turns(main[:9], 1, check=True)
    main = p.turns(main, 1, check=True)
    p.rig.pause()
    p.rig.crash_engine()
    p.turns(main, 1, check=True)


SCENARIOS = {
    play.__name__: play
    for play in (linear, tangents, sessions, edits, fanout, restarts, clock, reasoning, screenshots)
}
