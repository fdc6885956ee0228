"""The layers, and what each must not use. docs/architecture.md gives the reasons."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .rust import Use, uses

BASE = ["aside", "clock", "digest", "disk", "config", "wire"]
LOGIC = ["tree", "steady", "view", "compact", "agent", "cap", "plan", "warm", "turn", "launch"]
SERVICES = ["telemetry", "workspace", "store", "engine"]
APPLICATION = ["conversation", "pipeline"]
EDGES = ["server", "cli"]
FOR_TESTS = ["seeded", "fuzz"]
# A module imports only those before it.
ORDER = BASE + LOGIC + SERVICES + APPLICATION + EDGES + FOR_TESTS

HTTP_SERVER = ["axum", "hyper", "hyper_util", "utoipa_axum"]
NETWORK = ["reqwest", "tokio::net", "std::net::TcpListener", "std::net::TcpStream"]
IO = [
    *NETWORK,
    *[
        "tokio",
        "rustix",
        "crate::aside",
        "crate::disk",
        "std::fs",
        "std::env",
        "std::process",
        "std::thread",
    ],
    *["std::io::stdin", "std::io::stdout", "std::io::stderr"],
]
CURRENT_TIME = ["crate::clock::now", "clock::now", "std::time::Instant", "std::time::SystemTime"]


@dataclass(frozen=True, order=True)
class Violation:
    file: str
    line: int
    problem: str


def violations(src: Path) -> list[Violation]:
    drivers = [folder.parent.name for folder in src.glob("engine/drivers/*/mod.rs")]
    found = set()
    for file in src.rglob("*.rs"):
        name = file.relative_to(src)
        module = tuple(part for part in name.with_suffix("").parts if part != "mod")
        if module in [("lib",), ("main",)]:
            continue
        if module[0] not in ORDER:
            found.add(Violation(str(name), 1, f"{module[0]} is in no layer"))
            continue
        for use in uses(file.read_text(encoding="utf-8"), ("crate", *module)):
            for used in forbidden(module[0], use, drivers):
                found.add(Violation(str(name), use.line, f"{module[0]} must not use {used}"))
    return sorted(found)


def forbidden(module: str, use: Use, drivers: list[str]) -> Iterator[str]:
    if use.path[0] == "crate":
        target = use.path[1] if len(use.path) > 1 else "*"
        allowed = ORDER[: ORDER.index(module) + 1] + (FOR_TESTS if use.in_test else [])
        if target not in allowed:
            yield f"crate::{target}"
        if target == "engine" and module in [*APPLICATION, "server"]:
            # By its module, or by a type that is named after it.
            named = (d for d in drivers for part in use.path if part.lower().startswith(d))
            yield from (f"the {driver} driver" for driver in named)
    barred = [
        *(HTTP_SERVER if module not in EDGES else []),
        *(["rusqlite"] if module != "store" else []),
        *(NETWORK if module in BASE else []),
        *(IO + CURRENT_TIME if module in LOGIC and not use.in_test else []),
    ]
    spelt = "::".join(use.path) + "::"
    yield from (prefix for prefix in barred if spelt.startswith(prefix + "::"))
