"""An index on loopback that misbehaves on request."""

import base64
import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from backpatch._util import digests

WHEEL = "toy-1.0-py3-none-any.whl"
PASSWORD = "s3cret/@word"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.reply(200, b"", {"Content-Length": (self.server.folder / self.name).stat().st_size})

    def do_GET(self):
        server = self.server
        server.proxied += self.path.startswith("http://")
        expected = "Basic " + base64.b64encode(f"team:{PASSWORD}".encode()).decode()
        if server.needs_password and self.headers["Authorization"] != expected:
            self.reply(401, b"")
        elif self.path.startswith("/moved/"):
            self.reply(302, b"", {"Location": self.path.replace("/moved/", "/deep/er/")})
        elif self.path.endswith("/toy/"):
            self.send_page()
        elif self.name.startswith("toy-"):
            self.send_file(server.faults.pop(0) if server.faults else None)
        else:
            self.reply(404, b"")

    @property
    def name(self):
        return self.path.rpartition("/")[2]

    def send_page(self):
        files = sorted(self.server.folder.iterdir())
        if self.server.html_only:
            page = "".join(f'<a href="../files/{path.name}">x</a>' for path in files)
            self.reply(200, page.encode(), {"Content-Type": "text/html"})
        else:
            entries = [
                {"url": f"/moved/{path.name}", "hashes": {"sha256": digests.of_file(path)}}
                for path in files
            ]
            kind = {"Content-Type": "application/vnd.pypi.simple.v1+json"}
            self.reply(200, json.dumps({"files": entries}).encode(), kind)

    def send_file(self, fault):
        data = (self.server.folder / self.name).read_bytes()
        first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
        start = int(first)
        if last:
            place = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
            answer = 206, data[start : int(last) + 1], place
            self.reply(*(answer if self.server.serves_ranges else (200, data)))
            return
        self.server.starts.append(start)
        body = data[start:]
        if fault == "busy":
            self.reply(503, b"")
        elif isinstance(fault, tuple):
            self.reply(*fault)
        elif fault == "drop":
            self.reply(206 if start else 200, body[:100], {"Content-Length": len(body)})
        elif fault == "no ranges":
            self.reply(200, data)
        else:
            self.reply(206 if start else 200, body[::-1] if fault == "wrong" else body)

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.server.sent += len(body)
        with suppress(ConnectionError):
            self.wfile.write(body)
