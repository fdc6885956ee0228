"""Get what a measurement runs: the keepwarm binary, llama-server and models."""

import os
import shutil
import subprocess
from pathlib import Path

SCRIPTS = Path(__file__).parents[1]


def keepwarm(given: str | None) -> str:
    """The proxy that the user named, or else a fresh release build."""
    if given is None:
        return output_of("lib/build")
    if "{backend}" not in given and not shutil.which(given):
        raise SystemExit(f"--proxy is '{given}', which is not a program.")
    return given


def testbed(names: list[str]) -> tuple[str, dict[str, Path]]:
    """llama-server and the named models, installed if need be."""
    folder = Path(output_of("testbed", *names))
    server = os.environ.get("LLAMA_SERVER") or str(folder / "llama/bin/llama-server")
    return server, {name: folder / f"models/{name}.gguf" for name in names}


def output_of(script: str, *arguments: str) -> str:
    done = subprocess.run(
        [SCRIPTS / script, *arguments], stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode:
        # The script has already said what is wrong.
        raise SystemExit(done.returncode)
    return done.stdout.strip()
