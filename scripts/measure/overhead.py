"""Measure the time and memory that keepwarm itself takes, in front of an instant backend.

latency    a growing 400 KB request, through each proxy in turn
streaming  the delay of each chunk of a stream
memory     idle, with 64 such conversations streaming, and with a client that stops reading
scale      ten times the request; 10,000 stored conversations; the store's growth

nginx is raced if it is on PATH. Linux only. Run it on a quiet machine.
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from . import entry, prepare
from .client import call, fetch
from .process import Process
from .stand import Conversation, Stand, connect, post

WARM_UP = 30
# Lets the last proxy finish its deferred work. A lap is then also long enough for keepwarm to ask
# llama-server whether it has restarted, as it does between real turns.
PAUSE = 0.012


def race(servers: dict[str, Process], chat: Conversation, laps: int) -> dict[str, list[float]]:
    links = {name: connect(server) for name, server in servers.items()}
    times: dict[str, list[float]] = {name: [] for name in servers}
    for _ in range(WARM_UP + laps):
        body = chat.request()
        for name, link in links.items():
            time.sleep(PAUSE)
            start = time.perf_counter()
            post(link, body).read()
            times[name].append(time.perf_counter() - start)
    return {name: samples[WARM_UP:] for name, samples in times.items()}


def report(title: str, times: dict[str, list[float]]) -> None:
    direct = statistics.median(times["direct"])
    print(f"{title:32}{'p50 ms':>8}{'p99 ms':>8}{'added':>8}")
    for name, samples in times.items():
        p50, p99 = statistics.median(samples), statistics.quantiles(samples, n=100)[98]
        print(f"  {name:30}{p50 * 1e3:8.2f}{p99 * 1e3:8.2f}{(p50 - direct) * 1e3:8.2f}", flush=True)


def contenders(stand: Stand) -> dict[str, Process]:
    backend = stand.backend()
    servers = {"direct": backend}
    if shutil.which("nginx"):
        servers["nginx"] = stand.nginx(backend)
    return servers | {"keepwarm": stand.keepwarm(backend, "plain")}


def latency(stand: Stand, smg: str | None) -> None:
    servers, llama, chat = contenders(stand), stand.backend("llama"), Conversation(400)
    servers["keepwarm, llama.cpp"] = stand.keepwarm(llama, "llama")
    servers["keepwarm, a fold"] = folded = stand.keepwarm(servers["direct"], "fold")
    # The dearest fold is one that hides next to nothing.
    post(connect(folded), chat.request()).read()
    call(folded.url + "/keepwarm/v1/conversations/latest/rewind", {"steps": 1})
    if smg:
        servers["smg"] = stand.smg(servers["direct"], smg)
    time.sleep(3)
    report("A 400 KB request", race(servers, chat, 300))
    if json.loads(fetch(llama.url + "/calls")).get("/tokenize", 0) > WARM_UP:
        raise OSError("the llama.cpp requests did not take the fast path")
    turns = json.loads(fetch(folded.url + "/keepwarm/v1/nodes/latest"))["turns"]
    if not turns[-1]["changes"]:
        raise OSError("the fold was not in force")


def streaming(stand: Stand, _: str | None) -> None:
    servers, chat = contenders(stand), Conversation(400)
    delays: dict[str, list[float]] = {name: [] for name in servers}
    for _lap in range(5):
        body = chat.request(stream=True)
        for name, server in servers.items():
            for line in post(connect(server), body, "200 0.003 1"):
                arrived = time.monotonic()
                if b'"content"' in line:
                    sent = json.loads(line[5:])["choices"][0]["delta"]["content"]
                    delays[name].append(arrived - float(sent))
    report("A chunk of a stream", delays)


def megabytes(server: Process, field: str = "VmRSS") -> float:
    lines = dict(line.split(":", 1) for line in server.fact("status").splitlines())
    return int(lines[field].split()[0]) * 1024 / 1e6


def memory(stand: Stand, _: str | None) -> None:
    def processor_seconds() -> float:
        fields = server.fact("stat").rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def talk(seed: int) -> None:
        chat, link = Conversation(400, seed), connect(server)
        for _turn in range(3):
            post(link, chat.request(stream=True), "40 0.1 1").read()

    server = stand.keepwarm(stand.backend(), "memory")
    post(connect(server), Conversation(400).request()).read()
    before = processor_seconds()
    time.sleep(10)
    share = (processor_seconds() - before) / 10
    print(f"Idle, after one request: {megabytes(server):.0f} MB, {share:.1%} of a core")

    link = connect(server)
    unread = post(link, Conversation(400, 1).request(stream=True), "1000000 0 1000")
    time.sleep(2)
    before = megabytes(server)
    time.sleep(5)
    print(
        f"A client that reads nothing of a 1 GB stream: {megabytes(server) - before:+.1f} MB in 5 s"
    )
    unread.close()
    link.close()

    with ThreadPoolExecutor(64) as pool:
        list(pool.map(talk, range(2, 66)))
    print(f"64 conversations of 400 KB streaming: at most {megabytes(server, 'VmHWM'):.0f} MB")


def scale(stand: Stand, _: str | None) -> None:
    def stored() -> int:
        return int(json.loads(fetch(server.url + "/keepwarm/v1/stats"))["store_bytes"])

    servers = contenders(stand)
    server, chat = servers["keepwarm"], Conversation(4000, 1)
    report("400 KB, 400 messages", race(servers, Conversation(400), 100))
    report("4 MB, 4,000 messages", race(servers, chat, 100))
    link, before = connect(server), stored()
    for _turn in range(100):
        post(link, chat.request()).read()
    print(f"The store grows by {(stored() - before) // 100} bytes with each short turn of that")

    for seed in range(2, 10_002):
        post(link, Conversation(4, seed).request()).read()
        # A query waits for the writes before it, so that none is dropped.
        if seed % 200 == 0:
            fetch(server.url + "/keepwarm/v1/conversations?limit=1")
    count = json.loads(fetch(server.url + "/keepwarm/v1/stats"))["conversations"]
    server.kill()
    start = time.perf_counter()
    server.start()
    print(f"Start-up with {count} conversations: {time.perf_counter() - start:.2f} s")
    report("400 KB, with those stored", race(servers, Conversation(400, -1), 100))


PARTS = {part.__name__: part for part in (latency, streaming, memory, scale)}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/overhead",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--proxy", metavar="BINARY", help="use this keepwarm, and build none")
    parser.add_argument("--smg", metavar="PYTHON", help="also race the smg that this Python has")
    args = parser.parse_args()
    if unknown := [name for name in args.parts if name not in PARTS]:
        parser.error(f"unknown part '{unknown[0]}'; choose from {', '.join(PARTS)}")
    binary = prepare.keepwarm(args.proxy)
    for name in args.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            PARTS[name](Stand(stack, Path(folder), binary), args.smg)


if __name__ == "__main__":
    entry.run(main)
