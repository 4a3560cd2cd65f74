"""Downloading from the open services."""

import os
import re

from wfcast.errors import WfcastError
from wfcast.sources import network


def address(url: str) -> str:
    """The address to use. With WFCAST_MIRROR set, `https://HOST/PATH` is read from `MIRROR/HOST/PATH`."""
    mirror = os.environ.get("WFCAST_MIRROR")
    return f"{mirror.rstrip('/')}/{url.removeprefix('https://')}" if mirror else url


def download(url: str, secret: str = "") -> bytes:
    answer = network.request(url)
    if answer.status != 200:
        raise WfcastError(f"The service answered {answer.status}: {excerpt(answer.content, secret)}")
    return answer.content


def size_of(url: str) -> int | None:
    """A file's bytes (0 if the service does not say), or None if there is no such file."""
    answer = network.request(url, "HEAD", headers={"Accept-Encoding": "identity"})
    return None if answer.status == 404 else int(answer.headers.get("content-length", 0))


def excerpt(page: bytes, secret: str = "") -> str:
    """The first words of an answer that was not what was asked for."""
    text = page[:5000].decode(errors="replace")
    words = re.sub(r"<[^>]*>", " ", text.replace(secret, "KEY") if secret else text).split()
    return repr(" ".join(words)[:160])
