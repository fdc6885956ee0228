"""HTTP calls to the servers of a rig."""

import json
import urllib.error
import urllib.request
from typing import Any

Json = dict[str, Any]
Headers = dict[str, str]

# Every server is on loopback, so the environment's HTTP proxy must not be used.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(url: str, body: Json, headers: Headers | None = None) -> Json:
    reply: Json = json.loads(fetch(url, body, headers=headers))
    return reply


def fetch(
    url: str, body: Json | bytes | None = None, timeout: float = 600, headers: Headers | None = None
) -> bytes:
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    sent = {"content-type": "application/json"} | (headers or {})
    request = urllib.request.Request(url, data, sent)
    try:
        with OPENER.open(request, timeout=timeout) as response:
            content: bytes = response.read()
            return content
    except urllib.error.HTTPError as error:
        raise OSError(f"{url}: {error.code} {error.read()[:300]!r}") from None
