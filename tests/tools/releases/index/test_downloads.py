"""The download code against an index on loopback that misbehaves on request."""

import hashlib
import shutil
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from packaging.specifiers import SpecifierSet

from backpatch._util import digests
from backpatch._util.cache import cache_root
from backpatch.errors import BackpatchError
from backpatch.releases.index import connection
from backpatch.releases.index.client import Index
from backpatch.releases.selection import select_releases
from backpatch.releases.stock_files import StockFiles
from backpatch.workspace import load_workspace
from tests.tools.releases.index.server import PASSWORD, WHEEL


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


def test_pips_proxy_is_used(server, backpatch, monkeypatch):
    # Nothing listens on port 9, so only the proxy, which is our server, can answer.
    server.html_only = True
    monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1:9/simple")
    monkeypatch.setenv("PIP_PROXY", server.address)
    assert backpatch("build", "toy==1.0").status == 0


@pytest.mark.parametrize(
    ("exempt", "is_proxied"),
    [("example.org, 127.0.0.0/8", False), ("127.0.0.1", False), ("10.0.0.0/8,a/b", True)],
)
def test_no_proxy_may_name_a_network(server, backpatch, monkeypatch, exempt, is_proxied):
    monkeypatch.setenv("http_proxy", f"http://{server.address}")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert backpatch("build", "toy==1.0").status == 0
    assert bool(server.proxied) == is_proxied


@pytest.mark.parametrize("header", ["7", "Thu, 01 Jan 1970 00:01:47 GMT", "9999"])
def test_retry_after_is_heeded(server, backpatch, monkeypatch, header):
    waits = []
    monkeypatch.setattr(connection, "time", SimpleNamespace(sleep=waits.append, time=lambda: 100))
    server.faults = [(429, b"", {"Retry-After": header})]
    result = backpatch("build", "toy==1.0")
    assert (result.status, waits) == ((2, []) if header == "9999" else (0, [7]))
    assert "asks for a wait" in result.err


@pytest.mark.parametrize(
    ("body", "message"), [(b"\n<html>Log in", "login page"), (b"PK\3\4", "is cut short")]
)
@pytest.mark.parametrize("name", [WHEEL, "toy-1.0.tar.gz"])
def test_only_a_whole_archive_is_locked(server, name, body, message):
    server.html_only = True
    (server.folder / name).write_bytes(body)
    with closing(Index()) as index, pytest.raises(BackpatchError, match=message):
        index.lock("toy", SpecifierSet("==1.0"))


@pytest.mark.parametrize("attribute", ["data-yanked", 'data-yanked=""', 'data-yanked="why"'])
def test_a_yanked_release_is_locked_only_by_a_pin(toy, tmp_path, monkeypatch, attribute):
    links = (
        f'<a href="../index/toy-1.0.tar.gz" {attribute}>',
        '<a href="../index/toy-1.1.tar.gz">',
    )
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/links.html").write_text("".join(links))
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "pages"))
    with closing(Index()) as index:
        assert list(map(str, index.lock("toy", SpecifierSet()))) == ["1.1"]
        assert list(map(str, index.lock("toy", SpecifierSet("==1.0")))) == ["1.0"]


@pytest.mark.parametrize("variable", ["PIP_PROXY", "http_proxy", "ALL_PROXY"])
def test_a_trusted_host_goes_through_the_proxy(server, backpatch, monkeypatch, variable):
    monkeypatch.setenv(variable, server.address)
    monkeypatch.setenv("PIP_TRUSTED_HOST", server.address)
    assert backpatch("build", "toy==1.0").status == 0
    assert server.proxied == 2  # the page and the file


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes the certificate")
def test_a_trusted_host_gets_the_client_certificate(toy, backpatch, monkeypatch, tmp_path):
    pem = tmp_path / "both.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=x"
    pem.write_bytes(subprocess.check_output([*make.split(), "-keyout", "-"], cwd=tmp_path))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    context.load_cert_chain(pem)
    context.verify_mode = ssl.CERT_REQUIRED
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=toy.index)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PIP_FIND_LINKS", f"https://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("PIP_CLIENT_CERT", str(pem))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        untrusted = backpatch("build", "toy==1.0")
        monkeypatch.setenv("PIP_TRUSTED_HOST", "127.0.0.1")
        trusted = backpatch("build", "toy==1.0")
        server.shutdown()
    assert "CERTIFICATE_VERIFY_FAILED" in untrusted.err
    assert trusted.status == 0, trusted.err


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ('<a href="../index/toy-1.0.tar.gz#md5={md5}">', None),
        ('<a href="../index/toy-1.0.tar.gz#sha512={md5}">', "does not have the sha512"),
        ('<form action="/sso"><input name="user"></form>', "login page"),
    ],
)
def test_locking_checks_any_listed_hash_and_names_a_login_form(toy, monkeypatch, page, message):
    md5 = hashlib.md5((toy.index / "toy-1.0.tar.gz").read_bytes()).hexdigest()
    toy.write("links.html", page.format(md5=md5))
    monkeypatch.setenv("PIP_FIND_LINKS", "links.html")
    refusal = pytest.raises(BackpatchError, match=message) if message else nullcontext()
    with closing(Index()) as index, refusal:
        assert index.lock("toy", SpecifierSet())
