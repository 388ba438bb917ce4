import threading
from http.server import ThreadingHTTPServer

import pytest

from tests.tools.releases.index.server import Handler


@pytest.fixture
def server(toy, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.faults, server.starts = toy.index, [], []
        server.needs_password = server.html_only = False
        server.serves_ranges, server.proxied, server.sent = True, 0, 0
        server.address = f"127.0.0.1:{server.server_port}"
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.delenv("PIP_FIND_LINKS")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://{server.address}/simple")
        monkeypatch.setenv("PIP_RETRIES", "2")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
