"""How a command ends: by unwinding, whatever stops it, so that no server is left behind."""

import signal
from collections.abc import Callable
from http.client import HTTPException
from types import FrameType
from typing import NoReturn


def run(main: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # A signal that the caller ignores, as nohup does, stays ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, unwind)
    try:
        main()
    except (OSError, HTTPException) as error:
        raise SystemExit(f"error: {error}") from None


def unwind(number: int, _: FrameType | None) -> NoReturn:
    raise SystemExit(128 + number)
