"""Read a recording that the user named, or say in one line what is wrong with it."""

import json
import lzma
from pathlib import Path
from typing import Any

XZ_MAGIC = b"\xfd7zXZ\0"


class BadRecording(OSError):
    def __init__(self, where: Path | str, cause: str) -> None:
        super().__init__(f"{where}: {cause}")


def read(path: Path) -> str:
    """The text of a plain or xz file, in any encoding that JSON allows."""
    try:
        data = path.read_bytes()
        if data.startswith(XZ_MAGIC):
            data = lzma.decompress(data)
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise BadRecording(path, error.strerror or str(error)) from None
    except lzma.LZMAError:
        raise BadRecording(path, "the xz data is damaged or cut short") from None
    except UnicodeDecodeError as error:
        raise BadRecording(path, f"not {error.encoding} text, at byte {error.start}") from None
    if not text.strip():
        raise BadRecording(path, "the file is empty")
    return text


def parse(text: str, where: Path | str) -> Any:  # noqa: ANN401
    try:
        return json.loads(text)
    except ValueError as error:
        raise BadRecording(where, f"not JSON: {error}") from None
    except RecursionError:
        raise BadRecording(where, "the JSON is nested too deeply") from None
