"""Ways in which real clients are reported to change what they have already sent.

Each request counts as the one that the client would have sent, had it only appended each new
piece of text once. keepwarm knows a conversation by the replies that the engine wrote, so those
are sent back as they came, and every pattern starts with one.
"""

import json

from .client import Json
from .player import Player
from .scenarios import TOOLS, tool

# Enough text for keepwarm to know the conversation when its earlier messages change.
REPLY_TOKENS = 48


def attachment(p: Player) -> None:
    """A document moves to the newest prompt at every turn (Open WebUI)."""
    document = f"Answer from this source.\n<context>\n{p.text(3000)}\n</context>\n"
    history = [p.say("system", 300)]
    appended = list(history)
    for turn in range(8):
        p.rig.pause()
        prompt = p.say("user", 100)
        attached = prompt | {"content": document + prompt["content"]}
        appended.append(prompt if turn else attached)
        reply = ask(p, [*history, attached], appended)
        history += [prompt, reply]
        appended.append(reply)


def retrieval(p: Player) -> None:
    """Passages found for each prompt replace the last ones in the system prompt (Open WebUI)."""
    rules = p.text(600)
    history: list[Json] = []
    appended: list[Json] = []
    for turn in range(10):
        p.rig.pause()
        passages = f"\n<context>\n{p.text(300)}\n</context>"
        head, prompt = {"role": "system", "content": rules + passages}, p.say("user", 500)
        appended += [extended(prompt, passages)] if turn else [head, prompt]
        reply = ask(p, [head, *history, prompt], appended)
        history += [prompt, reply]
        appended.append(reply)


def editor(p: Player) -> None:
    """A block with the time and the open file moves to each prompt, past tool loops (Kilo Code)."""
    history = [p.say("system", 1500)]
    appended = list(history)
    for turn, name in enumerate(("main", "cart", "tax", "stock", "price")):
        p.rig.pause()
        details = f"Current time: 2031-03-04T09:1{turn}:00Z\nActive file: shop/{name}.py"
        prompt = p.say("user", 40)
        work = [extended(prompt, f"\n\n<environment_details>\n{details}\n</environment_details>")]
        reply = ask(p, history + work, appended + work, TOOLS)
        # The first prompt is a question, which needs no tools.
        for step in range(3 if turn else 0):
            work += exchange(p, f"{name}_{step}")
            reply = ask(p, history + work, appended + work, TOOLS)
        history += [prompt, *work[1:], reply]
        appended += [*work, reply]


def tool_search(p: Player) -> None:
    """A search adds a tool to the list in the middle of a tool loop; twice (qwen-code)."""
    history, tools = opening(p), list(TOOLS)
    appended = list(history)
    for step in range(12):
        call, result = noted = exchange(p, f"step_{step}")
        if name := {5: "publish", 9: "translate"}.get(step):
            tools.append(tool(name))
            noted = [call, extended(result, f"\n{json.dumps(tools[-1])}")]
        history += [call, result]
        appended += noted
        ask(p, history, appended, list(tools))


def sliding(p: Player) -> None:
    """Once there are eight exchanges, the oldest slides off at every turn (SillyTavern)."""
    head = p.say("system", 1000)
    history: list[Json] = []
    for _ in range(14):
        p.rig.pause()
        history.append(p.say("user", 500))
        history.append(ask(p, [head, *history[-17:]], [head, *history]))


def blanking(p: Player) -> None:
    """In a tool loop, all results but the newest five give way to a placeholder (OpenClaw)."""
    history = opening(p)
    appended = list(history)
    for step in range(12):
        new = exchange(p, f"step_{step}")
        history += new
        appended += new
        if step >= 5:
            history[-11] = history[-11] | {"content": "[output removed to save room]"}
        ask(p, history, appended, TOOLS)


def ask(p: Player, sent: list[Json], appended: list[Json], tools: list[Json] | None = None) -> Json:
    body: Json = {"messages": list(sent)}
    counted: Json = {"messages": list(appended)}
    if tools:
        body["tools"], counted["tools"] = tools, TOOLS
    (reply,) = p.send(body, counts_as=counted, reply_tokens=REPLY_TOKENS)
    return reply


def opening(p: Player) -> list[Json]:
    """A task, the engine's answer and a go-ahead."""
    history = [p.say("system", 1500), p.say("user", 40)]
    history += [ask(p, history, history, TOOLS), p.say("user", 5)]
    ask(p, history, history, TOOLS)
    return history


def exchange(p: Player, name: str) -> list[Json]:
    """A made-up call in place of the engine's reply, as the test models never call a tool."""
    function = {"name": "read", "arguments": json.dumps({"path": f"src/{name}.rs"})}
    calls = [{"id": name, "type": "function", "function": function}]
    return [
        {"role": "assistant", "content": "", "tool_calls": calls},
        p.say("tool", 600) | {"tool_call_id": name},
    ]


def extended(message: Json, text: str) -> Json:
    return message | {"content": message["content"] + text}


PATTERNS = {
    play.__name__: play for play in (attachment, retrieval, editor, tool_search, sliding, blanking)
}
