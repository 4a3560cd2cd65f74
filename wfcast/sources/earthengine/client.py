"""Signing in to Earth Engine, and its two calls, with their errors put in the user's terms."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from typing import Any
from unittest.mock import patch

# Google's search for default credentials ends by waiting for a cloud host that a laptop does not have,
# for over ten seconds unless told otherwise. It reads these when it is imported.
os.environ.setdefault("GCE_METADATA_TIMEOUT", "2")
os.environ.setdefault("GCE_METADATA_DETECT_RETRIES", "1")

import ee
import httplib2
import numpy as np
from google.auth.exceptions import GoogleAuthError
from googleapiclient.errors import Error as ApiError
from odc.geo.geobox import GeoBox

from wfcast.errors import WfcastError
from wfcast.sources import network

SET_UP = """To set Earth Engine up:
  1. Register a Google Cloud project at https://console.cloud.google.com/earth-engine
  2. Run `earthengine authenticate`, or give a service account's key with --key-file.
  3. Run `wfcast fetch` with --project PROJECT, and `wfcast doctor` to check.
Without an account, give `wfcast fetch` the option --source open."""
# Fragments of the errors that a smaller request may avoid.
TOO_LARGE = (
    *("Total request size", "memory limit exceeded", "Computation timed out"),
    *("too large", "Too many pixels", "Too many concurrent aggregations"),
)
_SIGNING_IN = threading.Lock()


class TooLarge(WfcastError):
    """The service refused a request for its size."""


@dataclass(frozen=True)
class Account:
    """How to sign in. It holds no secret, so it can travel to a cluster's workers."""

    project: str | None = None
    key_file: str | None = None
    url: str | None = field(default_factory=lambda: os.environ.get("WFCAST_EARTHENGINE_URL"))


class Transport:
    """What the client takes for an `httplib2.Http`. Its own has no deadline while it signs in."""

    def request(self, uri: str, method: str = "GET", body: Any = None, headers: Any = None, **_: Any) -> Any:
        answer = network.request(uri, method, body, headers)
        return httplib2.Response({**answer.headers, "status": answer.status}), answer.content


def connect(account: Account) -> None:
    """Sign in, once in a process. No expression can be built before."""
    with _SIGNING_IN:
        _sign_in(account)


@lru_cache(maxsize=1)
def _sign_in(account: Account) -> None:
    _sign_in.cache_clear()  # the client forgets the account before, whether or not this one works
    ee.Reset()
    ee.data.setMaxRetries(0)  # the transport retries
    try:
        credentials: Any = (
            ee.ServiceAccountCredentials(key_file=account.key_file)
            if account.key_file
            else ee.data.get_persistent_credentials()
        )
        project = account.project or credentials.quota_project_id or getattr(credentials, "project_id", None)
        if not project:
            raise WfcastError(
                f"Earth Engine needs a Cloud project, and your credentials name none.\n{SET_UP}"
            )
        # The list of deprecated assets comes from another host, without a deadline, and only feeds a warning.
        with patch.object(ee.deprecation, "InitializeDeprecatedAssets"):
            ee.Initialize(credentials, account.url, http_transport=Transport(), project=project)
    except (ee.EEException, GoogleAuthError, ApiError, OSError, ValueError, AttributeError) as error:
        raise WfcastError(f"{_obstacle(error, account)}\n{SET_UP}") from None


def _obstacle(error: Exception, account: Account) -> str:
    if "Please authorize" in str(error):
        return "No working Earth Engine credentials were found."
    return (
        f"Signing in to Earth Engine{f' with {account.key_file}' if account.key_file else ''} failed: {error}"
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (ee.EEException, GoogleAuthError) as error:
        if any(fragment in str(error) for fragment in TOO_LARGE):
            raise TooLarge(f"Earth Engine says: {error} Try a smaller region or a coarser grid.") from None
        refused = getattr(getattr(error.__context__, "resp", None), "status", None) in (401, 403)
        remedy = f"\n{SET_UP}" if refused else " If this persists, run `wfcast doctor`."
        raise WfcastError(f"Earth Engine says: {error}{remedy}") from None
    except (ValueError, EOFError, KeyError, TypeError):
        raise WfcastError(
            "The answer was not Earth Engine's. Is a proxy or a sign-in page in the way?"
        ) from None


def compute_value(expression: Any) -> Any:
    with _explained():
        return ee.data.computeValue(expression)


def compute_pixels(image: Any, grid: GeoBox) -> np.ndarray:
    """The image on the grid, as (row, column, band)."""
    crs, names = crs_text(grid), ("scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY")
    layout = {
        "dimensions": {"width": grid.width, "height": grid.height},
        "affineTransform": dict(zip(names, grid.affine[:6], strict=True)),
        "crsCode" if crs.startswith("EPSG:") else "crsWkt": crs,
    }
    with _explained():
        content = ee.data.computePixels({"expression": image, "fileFormat": "NPY", "grid": layout})
        # The client's own conversion refuses the long header that several hundred bands have.
        bands = np.load(BytesIO(content), max_header_size=2**16)
        return bands.view(bands.dtype[0]).reshape(*grid.shape.yx, len(bands.dtype))


def crs_text(grid: GeoBox) -> str:
    """A code, or else the first version of WKT: Earth Engine reads neither the second nor PROJ strings."""
    assert grid.crs
    return str(grid.crs) if str(grid.crs).startswith("EPSG:") else grid.crs.proj.to_wkt("WKT1_GDAL")


def halves(grid: GeoBox) -> tuple[GeoBox, GeoBox]:
    """The grid cut across its longer side."""
    if grid.height >= grid.width:
        return grid[: grid.height // 2, :], grid[grid.height // 2 :, :]
    return grid[:, : grid.width // 2], grid[:, grid.width // 2 :]
