"""Count the prompt tokens that a real llama-server computes, through keepwarm or bare.

floor    tokens that no earlier prompt held: what a perfect, unbounded cache would compute
waited   tokens computed while a client was waiting, as a multiple of the floor
total    all tokens computed, idle work included, as a multiple of the floor
drift    largest change in a first token's probability against a cold engine;
         over 0.15 is a wrong state
written  MB of snapshots (Linux only); with the test models a token is about 150 bytes
cut      prefills cancelled part-way, whose tokens the engine does not count;
         where it is not 0, the ratios read low
"""

import argparse
import itertools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from . import entry, prepare, report
from .patterns import PATTERNS
from .player import Player
from .report import Case
from .rig import LAYOUTS, Engine, running
from .scenarios import SCENARIOS
from .score import Score, measure
from .trace import SUFFIXES, trace

MODELS = ["dense", "hybrid", "window"]
NAMED = SCENARIOS | PATTERNS


def main() -> None:
    args = arguments()
    plays = {name: NAMED.get(name) or trace(Path(name)) for name in args.scenarios}
    proxy = None if args.bare else prepare.keepwarm(args.proxy)
    server, models = prepare.testbed([*args.model, "vision"])

    def play(case: Case, proxy: str | None, check_drift: bool) -> Score:
        engine = Engine(
            server,
            models[case.model],
            args.context,
            case.layout,
            slot_files=not args.no_slot_files,
            precise=not args.no_drift,
            projector=models["vision"] if case.scenario == "screenshots" else None,
        )
        scenario = Path(case.scenario).name
        name = f"{case.model}-{case.layout}-{scenario}-{'proxy' if proxy else 'bare'}"
        with running(engine, proxy, args.logs / name if args.logs else None) as rig:
            ask_spared = args.spared and proxy is not None
            return measure(plays[case.scenario], rig, args.seed, check_drift, ask_spared)

    compared: list[tuple[Case, Score | None, Score]] = []
    for layout, scenario, model in itertools.product(args.layout, args.scenarios, args.model):
        case = Case(model, layout, scenario)
        score = play(case, proxy, check_drift=not args.no_drift)
        line = report.line(case, score, args.per_request)
        if args.table:
            print(line, file=sys.stderr)
            try:
                bare = play(case, None, check_drift=False)
            except ConnectionError:
                bare = None
            compared.append((case, bare, score))
        else:
            print(report.json_line(case, score) if args.json else line, flush=True)
    if args.table:
        print(report.markdown(compared))
    if args.spared:
        print(f"\n{report.spared(compared)}")


def listed(plays: Mapping[str, Callable[[Player], None]]) -> str:
    return "\n".join(f"  {name:11} {play.__doc__}" for name, play in plays.items())


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/yardstick",
        description=__doc__,
        epilog=f"scenarios:\n{listed(SCENARIOS)}\n\nclients' patterns:\n{listed(PATTERNS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "scenarios",
        nargs="*",
        metavar="SCENARIO",
        help="a name below, or a recording of Chat Completions requests: a .jsonl or .jsonl.xz"
        " file with `path`, `headers` and `body` on each line (default: all the scenarios)",
    )
    add("--patterns", action="store_true", help="run the clients' patterns instead")
    add(
        "--proxy",
        metavar="BINARY",
        help="use this keepwarm instead of building one; or any proxy's whole command,"
        " with {backend}, {listen} and {data} in it",
    )
    add("--bare", action="store_true", help="measure the engine with no proxy")
    add("--table", action="store_true", help="run bare and through keepwarm; print Markdown")
    add("--spared", action="store_true", help="--table, and check what keepwarm says it spared")
    add("--json", action="store_true", help="print a JSON object a line")
    add("--model", nargs="+", default=MODELS, choices=MODELS, help="default: all")
    add("--layout", nargs="+", default=["default"], choices=LAYOUTS, help="the engine's slots")
    add("--seed", type=int, default=1, help="picks the text and its lengths (default: 1)")
    add("--context", type=int, default=131072, help="the engine's -c (default: 131072)")
    add("--no-slot-files", action="store_true", help="start the engine without --slot-save-path")
    add("--no-drift", action="store_true", help="skip the cold comparison; much quicker")
    add("--per-request", action="store_true", help="also print the tokens each request waited for")
    add("--logs", type=Path, metavar="DIR", help="keep the engine's and the proxy's logs here")
    args = parser.parse_args()
    args.table |= args.spared
    if args.patterns and args.scenarios:
        parser.error("choose one of --patterns and SCENARIO; a pattern can be named as a SCENARIO")
    args.scenarios = args.scenarios or list(PATTERNS if args.patterns else SCENARIOS)
    for name in args.scenarios:
        if name not in NAMED and not name.endswith(SUFFIXES):
            parser.error(
                f"unknown scenario '{name}'; choose from {', '.join(NAMED)},"
                f" or name a {' or '.join(SUFFIXES)} file"
            )
    if args.bare and (args.proxy or args.table):
        parser.error("--bare goes with neither --proxy nor --table")
    if args.table and args.json:
        parser.error("choose one of --table and --json")
    return args


if __name__ == "__main__":
    entry.run(main)
