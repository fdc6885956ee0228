"""Prints each violation, and fails if there is one. Run `python3 -m layers` in scripts/."""

import sys
from pathlib import Path

from .rules import violations

found = violations(Path(__file__).resolve().parents[2] / "src")
sys.exit("\n".join(f"src/{v.file}:{v.line}: {v.problem}" for v in found) or None)
