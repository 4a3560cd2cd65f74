"""HTTP requests with a deadline and bounded retries. Every remote source goes through here."""

import os
import random
import time
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

import requests

from wfcast.errors import WfcastError
from wfcast.sources.tables import check_size

ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 1.0
CONNECT_SECONDS = 10
# A little longer than Earth Engine itself works on a request.
DEADLINE_SECONDS = 320
PASSING_STATUSES = {408, 429, 500, 502, 503, 504}


class Unreachable(WfcastError):
    """No whole answer came."""


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict[str, str]
    content: bytes


def request(url: str, method: str = "GET", body: str | None = None, headers: dict | None = None) -> Answer:
    """The first answer that is no passing failure, or else the last one."""
    for attempt in range(ATTEMPTS - 1):
        try:
            if (answer := _once(url, method, body, headers)).status not in PASSING_STATUSES:
                return answer
        except Unreachable:
            pass
        time.sleep(FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1))
    return _once(url, method, body, headers)


@cache
def _session() -> requests.Session:
    return requests.Session()


def _deadline() -> float:
    text = os.environ.get("WFCAST_DEADLINE") or str(DEADLINE_SECONDS)
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise WfcastError(f"WFCAST_DEADLINE is {text!r}. Set it to a number of seconds.")
    return float(text)


def _once(url: str, method: str, body: str | None, headers: dict | None) -> Answer:
    host, seconds, started = urlsplit(url).hostname, _deadline(), time.monotonic()
    content = bytearray()
    try:
        timeout = (min(CONNECT_SECONDS, seconds), seconds)
        with _session().request(
            method, url, data=body, headers=headers, timeout=timeout, stream=True
        ) as reply:
            for block in reply.iter_content(2**16):
                content += block
                check_size(f"The answer from {host}", len(content))
                if time.monotonic() - started > seconds:
                    raise requests.Timeout
            return Answer(reply.status_code, {k.lower(): v for k, v in reply.headers.items()}, bytes(content))
    except requests.RequestException as error:
        # The error's own text holds the address, and that may hold a key.
        raise Unreachable(
            f"No whole answer came from {host} ({type(error).__name__}). Check the connection; on a slow one, "
            f"set WFCAST_DEADLINE above its {seconds:g} seconds."
        ) from None
