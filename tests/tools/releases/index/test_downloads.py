"""The download code against an index on loopback that misbehaves on request."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from packaging.specifiers import SpecifierSet

from backpatch._util import digests
from backpatch._util.cache import cache_root
from backpatch.releases.index.client import Index
from backpatch.releases.index.settings import read_pip_settings
from backpatch.releases.selection import select_releases
from backpatch.releases.stock_files import StockFiles
from backpatch.workspace import load_workspace

WHEEL = "toy-1.0-py3-none-any.whl"
PASSWORD = "s3cret/@word"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.reply(200, b"", {"Content-Length": (self.server.folder / self.name).stat().st_size})

    def do_GET(self):
        server = self.server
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
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        body = data[start:]
        if fault == "busy":
            self.reply(503, b"")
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
        self.wfile.write(body)


@pytest.fixture
def server(toy, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.faults, server.starts = toy.index, [], []
        server.needs_password = server.html_only = False
        server.address = f"127.0.0.1:{server.server_port}"
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.delenv("PIP_FIND_LINKS")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://{server.address}/simple")
        monkeypatch.setenv("PIP_RETRIES", "2")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def cached_wheels():
    return list(cache_root().rglob("*.whl"))


@pytest.mark.parametrize("html_only", [False, True])
def test_redirected_pages_and_files_in_either_format(server, backpatch, monkeypatch, html_only):
    server.html_only = html_only
    monkeypatch.setenv("PIP_INDEX_URL", f"http://{server.address}/moved/")
    assert backpatch("build", "toy==1.0").status == 0
    assert backpatch("--offline", "build", "toy==1.0").status == 0
    assert server.starts == [0]


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        (["busy"], [0, 0]),
        (["drop", "drop"], [0, 100, 200]),
        (["drop", "no ranges"], [0, 100]),
        (["drop", "wrong"], [0, 100, 0]),
    ],
)
def test_a_broken_download_is_resumed_or_repeated(server, backpatch, faults, starts):
    server.faults = list(faults)
    assert backpatch("build", "toy==1.0").status == 0
    assert server.starts == starts


def test_an_interrupted_download_goes_on_in_the_next_run(server, backpatch):
    server.faults = ["drop"] * 3
    assert backpatch("build", "toy==1.0").status == 2
    assert not cached_wheels()
    assert backpatch("build", "toy==1.0").status == 0
    assert server.starts[-1] == 300


def test_wrong_bytes_are_refused_and_not_kept(server, backpatch):
    server.faults = ["wrong"]
    result = backpatch("build", "toy==1.0")
    assert result.status == 2
    assert f"the lock has {digests.of_file(server.folder / WHEEL)}" in result.err
    assert not list(cache_root().rglob("*.whl*"))


def test_a_damaged_cached_file_is_downloaded_again(server, backpatch):
    backpatch("build", "toy==1.0")
    cached_wheels()[0].write_bytes(b"rot")
    assert backpatch("build", "toy==1.0").status == 0
    assert server.starts == [0, 0]


def test_concurrent_runs_download_once(server):
    (release,) = select_releases(load_workspace(), ["toy==1.0"])

    def fetch(_):
        with closing(StockFiles()) as supply:
            return supply.stock(release).path.read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fetch, range(4))) == {(server.folder / WHEEL).read_bytes()}
    assert server.starts == [0]


@pytest.mark.parametrize("faults", [[], ["wrong"], ["drop"] * 3, ["busy"] * 3])
def test_a_password_is_used_and_never_written(server, toy, backpatch, monkeypatch, faults):
    server.needs_password, server.html_only, server.faults = True, True, list(faults)
    assert "HTTP 401" in backpatch("build", "toy==1.0").err
    monkeypatch.setenv("PIP_INDEX_URL", f"http://team:{quote(PASSWORD, '')}@{server.address}/s")
    result = backpatch("build", "toy==1.0", "--json")
    assert result.status == (2 if faults else 0)
    files = [
        path for root in (toy.root, cache_root()) for path in root.rglob("*") if path.is_file()
    ]
    assert "s3cret" not in result.out + result.err
    assert not [path for path in files if b"s3cret" in path.read_bytes()]


def test_a_password_may_come_from_netrc(server, backpatch, monkeypatch, tmp_path):
    server.needs_password = True
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login team password {PASSWORD}\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert backpatch("build", "toy==1.0").status == 0


@pytest.mark.parametrize("html_only", [False, True])
def test_locking_records_names_hashes_and_sizes_whatever_the_index_states(server, html_only):
    server.html_only = html_only
    with closing(Index()) as index:
        assert index.lock("toy", SpecifierSet()) == load_workspace().project("toy").lock


def test_pips_files_and_variables_are_layered_as_pip_does(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex_url = https://a.invalid\ntimeout = 7\nretries = 9\n"
        "extra-index-url =\n  https://b.invalid\n  https://c.invalid\n"
        "[install]\nindex-url = https://d.invalid\n"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_NO_INDEX", "false")
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "3")
    settings = read_pip_settings()
    assert settings.index_urls == ("https://d.invalid", "https://b.invalid", "https://c.invalid")
    assert (settings.timeout, settings.retries) == (3, 9)


def test_pips_proxy_is_used(server, backpatch, monkeypatch):
    # Nothing listens on port 9, so only the proxy, which is our server, can answer.
    server.html_only = True
    monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1:9/simple")
    monkeypatch.setenv("PIP_PROXY", server.address)
    assert backpatch("build", "toy==1.0").status == 0
