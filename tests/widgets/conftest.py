"""One browser, and one JupyterLab server with bqplot and one without, for every browser test."""

import os

import pytest
from playwright.sync_api import expect

from tests.support.jupyterlab import CHROMIUM_PATH, SETUP, JupyterLabServer, launch_chromium

expect.set_options(timeout=45_000)


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM_PATH and not os.environ.get("NBSHAKE_REQUIRE_BROWSER"):
        pytest.skip("Chromium is not installed")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def servers(browser, tmp_path_factory):
    """Servers by whether bqplot is enabled. Each starts on first use."""

    class LazyServers(dict):
        def __missing__(self, bqplot):
            return self.setdefault(bqplot, JupyterLabServer(tmp_path_factory.mktemp("lab"), browser, bqplot))

    servers = LazyServers()
    yield servers
    for server in servers.values():
        server.stop()


@pytest.fixture
def run_notebook(servers):
    """Return a function that opens a notebook of `SETUP` and `cells`, and runs it."""
    notebooks = []

    def run_notebook(*cells, bqplot=True, **options):
        server = servers[bqplot]
        notebooks.append(server.open_notebook(server.write_notebook(SETUP, *cells), **options))
        return notebooks[-1].run_all_cells()

    yield run_notebook
    for notebook in notebooks:
        notebook.close()
