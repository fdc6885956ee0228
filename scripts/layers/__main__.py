"""Prints each violation, and fails if there is one. Run `python3 -m layers` in scripts/."""

import sys
from pathlib import Path

from .rules import violations

# Violations that have yet to be mended. One that no longer occurs must be taken out.
EXCEPTIONS = {
    "steady must not use crate::view",
    "telemetry must not use crate::store",
    "view must not use crate::compact",
    "workspace must not use crate::store",
}

found = violations(Path(__file__).resolve().parents[2] / "src")
complaints = [f"src/{v.file}:{v.line}: {v.problem}" for v in found if v.problem not in EXCEPTIONS]
unneeded = EXCEPTIONS - {violation.problem for violation in found}
complaints += [f"this exception is no longer needed: {problem}" for problem in sorted(unneeded)]
sys.exit("\n".join(complaints) or None)
