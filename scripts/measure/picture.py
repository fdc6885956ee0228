"""A picture of the page, with a miss to explain and a request that is being read."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .client import Json, call
from .conversation import STEPS, SYSTEM
from .rig import Rig

RULES = "Answer briefly and plainly.\nSay when a plant needs shade.\n" * 12
QUESTIONS = [
    ("metric", "Plan a watering schedule for tomatoes"),
    ("metric", "And for basil?"),
    ("imperial", "How deep should the pots be?"),
]
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--window-size=1100,900",
    "--virtual-time-budget=900",
]


def take(rig: Rig, file: Path) -> None:
    history: list[Json] = []
    for units, question in QUESTIONS:
        history.append({"role": "user", "content": question})
        reply = say(rig, f"You are a patient gardener.\nUse {units} units.\n{RULES}", history)
        history.append({"role": "assistant", "content": reply})
    rig.pause()
    review = "Review these changes.\n\n" + "\n".join(step.text for step in STEPS)
    with ThreadPoolExecutor() as pool, tempfile.TemporaryDirectory() as profile:
        pool.submit(say, rig, SYSTEM, [{"role": "user", "content": review}])
        command = [os.environ.get("CHROMIUM", "chromium"), *FLAGS, f"--user-data-dir={profile}"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        command += [f"--screenshot={file.resolve()}", rig.url]
        subprocess.run(command, check=True, capture_output=True, timeout=120)


def say(rig: Rig, system: str, history: list[Json]) -> str:
    messages = [{"role": "system", "content": system}, *history]
    body = {"model": "local", "messages": messages, "max_tokens": 24, "temperature": 0}
    return call(rig.url + "/v1/chat/completions", body)["choices"][0]["message"]["content"] or ""
