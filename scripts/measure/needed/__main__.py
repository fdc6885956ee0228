"""Measure how much of what an agent went on to use is still in the prompt after a fold.

Each conversation is replayed through keepwarm against a mock engine, which answers with the
recorded steps, refuses what is over its context, and writes one neutral sentence for every
summary. No model is needed. A token is four characters, and reasoning counts for nothing.

A needed fact is an exact string (a path, command, name, source line, number or error) that
  - a tool call used within --steps steps of a fold, and before the next fold,
  - was in the history, but neither in the system prompt nor in the newest exchanges (an eighth
    of the context), and
  - no message between the fold and that call showed again.

Needed facts   the share that keepwarm's prompt still shows, as the mean of the folds
tail           the same for the first task and the newest text, in as many tokens
mask           the same for a history whose older tool results are left out, in as many tokens
Quoted lines   the share of the source lines that an edit had to quote exactly
Prompt after   the median prompt after a fold, less the tools, as a share of the context
First task     how often it is still there whole; likewise the person's later prompts
Failed         requests that got an error
Withheld       newest results that were hidden or cut, although their exchange, the system
               prompt, the tools and the first task fit in 31/32 of the context

The run fails if a request does, if no fact was needed, or if a control is off: `nothing` (the
system prompt and the newest exchanges) must keep 0% and `whole` 100%. --detail also shows
`chance`, which is keepwarm's prompt from another agent's conversation.

This is what the model can see, not whether the task succeeds: a real summary keeps more, and an
agent can read a file again.
"""

import argparse
import json
from pathlib import Path

from .. import entry, prepare
from . import report, tally
from .replay import Replay, replay
from .trajectory import load

CONTEXTS = [16384, 32768, 65536]


def main() -> None:
    args = arguments()
    trajectories = [load(path) for path in args.files]
    if args.dump:
        if len({t.name for t in trajectories}) < len(trajectories):
            raise SystemExit("error: --dump needs files with different names")
        args.dump.mkdir(parents=True, exist_ok=True)
    binary = prepare.keepwarm(args.proxy)
    outcomes = {}
    for context in dict.fromkeys(args.context):
        replays = [replay(t, context, binary, args.set) for t in trajectories]
        outcomes[str(context)] = result = tally.outcome(replays, args.steps)
        if args.dump:
            dump(replays, args.dump)
        lines = list(report.detail(result)) if args.detail else []
        lines += report.lost(result) if args.lost else []
        if lines:
            print(f"Context {context}", *lines, "", sep="\n", flush=True)
    everything = tally.together(list(outcomes.values()))
    print(report.summary(outcomes | {"all": everything}), flush=True)
    if faults := tally.faults(everything):
        raise SystemExit(f"error: {'; '.join(faults)}")


def dump(replays: list[Replay], folder: Path) -> None:
    for one in replays:
        (folder / f"{one.trajectory.name}-{one.context}.json").write_text(json.dumps(one.views))


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/needed",
        description=__doc__,
        epilog="example:\n  keepwarm export --request > work.json\n  scripts/needed work.json",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="what `keepwarm export` writes, plain or xz; an object may say in `results_as_user`"
        " whether results come as user messages, and name its `agent`",
    )
    add("--proxy", metavar="BINARY", help="use this keepwarm instead of building one")
    contexts = f"default: {' '.join(map(str, CONTEXTS))}"
    add("--context", nargs="+", type=int, default=CONTEXTS, metavar="TOKENS", help=contexts)
    add("--steps", type=int, default=10, help="how many steps after a fold count (default: 10)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a keepwarm setting")
    add("--detail", action="store_true", help="also print each file, kind of fact and control")
    add("--lost", action="store_true", help="list the facts lost and the results withheld")
    add("--dump", type=Path, metavar="DIR", help="write what the engine got at each step here")
    args = parser.parse_args()
    if min(args.steps, *args.context) < 1:
        parser.error("--steps and --context must be at least 1")
    return args


if __name__ == "__main__":
    entry.run(main)
