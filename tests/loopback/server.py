"""One HTTP server that stands in for Earth Engine, Google's sign-in and the open services."""

import json
import threading
import time
from contextlib import suppress
from functools import cache, lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path

import numpy as np
from affine import Affine
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.loopback import open_services
from tests.loopback.expressions import Image, Points, Refusal, checked_crs, evaluate
from wfcast.geo.shapes import LONLAT, transformer

CLIENT_FILES = Path(find_spec("ee").origin).parent / "tests"
PROJECT, TOKEN = "fire-project", "loopback-token"
TRANSFORM = ("scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY")


@cache
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, form, serialization.NoEncryption()).decode()


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, world, latency=0.0, bytes_a_second=np.inf):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.latency, self.bytes_a_second, self.link = latency, bytes_a_second, threading.Lock()
        self.most_bytes = 50_331_648
        # Called with each request's path and body. It may return a status, "hang", "cut" or a page.
        self.fault = lambda path, body: None
        self.log, self.in_flight, self.peak = [], set(), 0
        self.hold(world)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def hold(self, world):
        self.world, self.assets = world, world.assets()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def environment(self, home):
        """Variables that turn every address to this server, and give a service account as default credentials.

        It is the proxy too, and refuses to be one, so nothing that is overlooked can leave the machine.
        """
        account = {"type": "service_account", "project_id": PROJECT, "client_email": "fetch@example.invalid"}
        key = home / "key.json"
        key.write_text(json.dumps(account | {"private_key": private_key(), "token_uri": f"{self.url}/token"}))
        return {
            "WFCAST_EARTHENGINE_URL": self.url,
            "WFCAST_MIRROR": f"{self.url}/mirror",
            "FIRMS_MAP_KEY": "",
            "GOOGLE_APPLICATION_CREDENTIALS": str(key),
            "NO_GCE_CHECK": "true",
            **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), self.url.removeprefix("http://")),
            **dict.fromkeys(("HOME", "XDG_CACHE_HOME", "CLOUDSDK_CONFIG"), str(home)),
            **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), self.url),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
        }

    def data_requests(self):
        """The logged requests for pixels or files, as (path, body, bytes sent)."""
        return [
            (path, body, size)
            for method, path, body, size in self.log
            if "computePixels" in path or "reduceRegion" in body or (method == "GET" and "/mirror/" in path)
        ]

    def answer(self, path, body, headers):
        if path.startswith("/mirror/"):
            return open_services.answer(self.world, path.removeprefix("/mirror/"))
        if path == "/token":
            return 200, json.dumps({"access_token": TOKEN, "expires_in": 3600}).encode()
        if path.startswith("/$discovery/"):
            return 200, (CLIENT_FILES / "cloud_api_discovery_document.json").read_bytes()
        if headers.get("authorization") != f"Bearer {TOKEN}":
            return failure(401, "Request is missing required authentication credential.")
        if f"/projects/{PROJECT}/" not in path:
            return failure(
                403, "Google Earth Engine API has not been used in project other before or it is disabled."
            )
        if "/algorithms" in path:
            return 200, (CLIENT_FILES / "algorithms.json").read_bytes()
        try:
            request = json.loads(body)
            result = evaluate(request["expression"], self.assets)
            return 200, self.pixels(result, request) if "computePixels" in path else described(result)
        except Refusal as refusal:
            return failure(400, str(refusal))

    def pixels(self, image, request):
        grid, bands = request["grid"], image.bands
        if request["fileFormat"] != "NPY" or set(grid) - {
            "dimensions",
            "affineTransform",
            "crsCode",
            "crsWkt",
        }:
            raise Refusal("Invalid JSON payload received.")
        height, width = grid["dimensions"]["height"], grid["dimensions"]["width"]
        if not 0 < len(bands) <= 1024 or max(height, width) > 32_768:
            raise Refusal("Image with no bands, more than 1024, or pixel grid dimensions over 32768.")
        dtype = np.dtype([(name, band.dtype) for name, band in bands.items()])
        if (size := height * width * (dtype.itemsize + len(bands))) > self.most_bytes:
            raise Refusal(
                f"Total request size ({size} bytes) must be less than or equal to {self.most_bytes} bytes."
            )
        transform = Affine(*(grid["affineTransform"].get(key, 0) for key in TRANSFORM))
        points = centres(checked_crs(grid.get("crsCode") or grid["crsWkt"]), transform, height, width)
        planes = [np.broadcast_to(band.read(points), (height, width)) for band in bands.values()]
        # A masked pixel comes as zero.
        values = np.stack([np.where(np.isnan(plane), 0, plane).astype(dtype[0]) for plane in planes], axis=-1)
        content = BytesIO()
        np.save(content, values.view(dtype)[..., 0])
        return content.getvalue()


@lru_cache(maxsize=32)
def centres(crs, transform, height, width):
    rows, cols = np.indices((height, width)) + 0.5
    return Points(*transformer(crs, LONLAT).transform(*(transform @ (cols, rows))))


def described(result):
    def describe(image: Image):
        kind = {"type": "PixelType", "precision": "float"}
        bands = [
            {"id": name, "data_type": kind, "crs": LONLAT, "crs_transform": [1, 0, 0, 0, 1, 0]}
            for name in image.bands
        ]
        return {"type": "Image", "bands": bands, "properties": image.properties}

    if isinstance(result, list) and all(
        isinstance(item, dict) and item.get("type") == "Feature" for item in result
    ):
        result = {"type": "FeatureCollection", "features": result}
    return json.dumps({"result": result}, default=describe).encode()


def failure(status, message):
    return status, json.dumps({"error": {"code": status, "message": message, "status": "FAILED"}}).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        server.in_flight.add(self)
        server.peak = max(server.peak, len(server.in_flight))
        started, fault = time.monotonic(), server.fault(self.path, body)
        if fault == "hang":
            server.in_flight.discard(self)
            self.close_connection = True
            self.rfile.read(1)  # until the client gives up
            return
        if isinstance(fault, int | tuple):
            status, content = (
                failure(*fault) if isinstance(fault, tuple) else failure(fault, "Try again later.")
            )
        elif not self.path.startswith("/"):
            status, content = failure(403, "This is no proxy.")
        else:
            status, content = (
                (200, fault) if isinstance(fault, bytes) else server.answer(self.path, body, self.headers)
            )
        sent = b"" if self.command == "HEAD" else content[: len(content) // 2] if fault == "cut" else content
        time.sleep(max(started + server.latency - time.monotonic(), 0))
        with server.link:  # all answers share one line
            time.sleep(len(sent) / server.bytes_a_second)
        server.log.append((self.command, self.path, body, len(sent)))
        server.in_flight.discard(self)
        self.close_connection |= fault == "cut"
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(sent)

    do_GET = do_POST = do_HEAD = do_CONNECT = respond

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
