"""A JupyterLab server on the loopback interface, and a Playwright driver for its notebooks."""

import ast
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client import BlockingKernelClient
from playwright.sync_api import sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
SETUP = """%load_ext nbshake
import numpy as np, pandas as pd
random = np.random.default_rng(0)
train = pd.DataFrame({"target": random.integers(2, size=600), "family": random.integers(150, size=600)})
for name in ["a", "<img src=x onerror=alert(1)>", "$x_$"]:
    train[name] = train.target + random.normal(size=600)
"""
_DISABLED_FEATURES = "gpu quic background-networking component-update sync"
# Defines `isKernelIdle()`: true when no widget message is pending and none has arrived for 500 ms.
_TRACK_MESSAGES_SCRIPT = """(kernel) => {
  const pendingIds = new Set();
  let lastMessageTime = performance.now();
  kernel.anyMessage.connect((_, {msg, direction}) => {
    lastMessageTime = performance.now();
    if (direction === "send" && msg.header.msg_type === "comm_msg") pendingIds.add(msg.header.msg_id);
    if (msg.content.execution_state === "idle") pendingIds.delete(msg.parent_header.msg_id);
  });
  window.isKernelIdle = () => !pendingIds.size && performance.now() - lastMessageTime > 500;
}"""


@contextmanager
def launch_chromium() -> Iterator[Any]:
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in _DISABLED_FEATURES.split())]
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=flags)


def assert_no_errors_or_overflow(page: Any) -> None:
    """Check the visible text and widgets of the notebook."""
    assert not re.search(
        "Error(?!s)|not found|Failed|Traceback|Loading widget", page.locator(".jp-Notebook").inner_text()
    )
    assert page.locator(".jupyter-widgets-disconnected:visible").count() == 0
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("[...document.querySelectorAll('.nbshake')].every(e => e.scrollWidth <= e.clientWidth + 1)")


class JupyterLabServer:
    """A server whose notebooks, settings and trust database are stored in `root_directory`."""

    def __init__(self, root_directory: Path, browser: Any, bqplot: bool = True) -> None:
        self.root_directory = root_directory
        self.browser = browser
        self._token = secrets.token_hex()
        config_directory = root_directory / "config" / "labconfig"
        config_directory.mkdir(parents=True)
        disabled = {"bqplot": not bqplot, "@jupyterlab/apputils-extension:announcements": True}
        (config_directory / "page_config.json").write_text(json.dumps({"disabledExtensions": disabled}))
        directories = {
            f"JUPYTER_{name.upper()}_DIR": str(root_directory / name) for name in ("config", "data", "runtime")
        }
        search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        options = "--no-browser --allow-root --ip=127.0.0.1 --expose-app-in-browser --LabApp.extension_manager=readonly"
        self._process = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options.split(), f"--IdentityProvider.token={self._token}"],
            cwd=root_directory,
            env=os.environ | directories | {"PATH": search_path, "IPYTHONDIR": str(root_directory / "ipython")},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while not (redirect_files := list(root_directory.glob("runtime/jpserver-*-open.html"))):
            if self._process.poll() is not None:
                raise RuntimeError(f"JupyterLab exited during startup with code {self._process.returncode}")
            time.sleep(0.1)
        self._url = json.loads(Path(str(redirect_files[0]).replace("-open.html", ".json")).read_text())["url"]

    def write_notebook(self, *cells: str) -> Path:
        path = self.root_directory / f"{secrets.token_hex(4)}.ipynb"
        metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=metadata)
        nbformat.write(notebook, path)
        return path

    def open_notebook(self, path: Path, width: int = 1150, height: int = 2400) -> "Notebook":
        page = self.browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(90_000)
        workspace = secrets.token_hex(4)
        page.goto(f"{self._url}doc/workspaces/{workspace}/tree/{path.name}?token={self._token}")
        return Notebook(page, self.root_directory)

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()


class Notebook:
    """A notebook that is open in a browser page, with a running kernel."""

    _SESSION = "window.jupyterapp?.shell.currentWidget?.sessionContext"

    def __init__(self, page: Any, root_directory: Path) -> None:
        self.page = page
        self._root_directory = root_directory
        self._wait_for_kernel()

    def _wait_for_kernel(self) -> None:
        self.page.wait_for_function(f"{self._SESSION}?.session?.kernel?.status === 'idle'")
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def wait_until_idle(self) -> None:
        """Wait until the kernel has handled every message that the page has sent so far."""
        self.page.evaluate(
            f"{self._SESSION}.session.kernel.requestExecute({{code: '', silent: true}}).done.then(() => 0)"
        )

    def wait_for_widgets(self) -> None:
        """Wait until each widget output, visible or not, has either rendered or failed."""
        self.page.wait_for_function("!document.querySelector('.jp-Notebook').textContent.includes('Loading widget')")

    def save_and_reload(self) -> None:
        """Reload the page. The kernel keeps running."""
        self.execute_command("docmanager:save")
        self.page.reload()
        self._wait_for_kernel()

    def restart_kernel(self) -> None:
        self.page.evaluate(f"{self._SESSION}.restartKernel()")

    def execute_command(self, name: str, **arguments: Any) -> None:
        self.page.evaluate("async (call) => { await jupyterapp.commands.execute(...call) }", [name, arguments])

    def run_all_cells(self) -> "Notebook":
        self.execute_command("notebook:run-all-cells")
        return self

    def evaluate(self, expression: str) -> Any:
        """Evaluate `expression` in the notebook's kernel. Its value must be JSON serializable."""
        kernel_id = self.page.evaluate(f"{self._SESSION}.session.kernel.id")
        client = BlockingKernelClient(
            connection_file=str(self._root_directory / "runtime" / f"kernel-{kernel_id}.json")
        )
        client.load_connection_file()
        client.start_channels()
        try:
            expressions = {"value": f"__import__('json').dumps({expression})"}
            reply = client.execute("", silent=True, user_expressions=expressions, reply=True, timeout=90)
        finally:
            client.stop_channels()
        result = reply["content"]["user_expressions"]["value"]
        if result["status"] != "ok":
            raise RuntimeError(result["evalue"])
        return json.loads(ast.literal_eval(result["data"]["text/plain"]))

    def drag(self, selector: str, start: float, stop: float) -> None:
        """Drag from `start` to `stop`, as fractions of the element's width, and wait until the kernel is idle."""
        self.page.evaluate(f"({_TRACK_MESSAGES_SCRIPT})({self._SESSION}.session.kernel)")
        element = self.page.locator(selector).first
        element.scroll_into_view_if_needed()
        box = element.bounding_box()
        mouse = self.page.mouse
        mouse.move(box["x"] + start * box["width"], box["y"] + box["height"] / 2)
        mouse.down()
        mouse.move(box["x"] + stop * box["width"], box["y"] + box["height"] / 2, steps=4)
        mouse.up()
        self.page.wait_for_timeout(200)
        self.page.wait_for_function("isKernelIdle()")

    def close(self) -> None:
        self.page.evaluate(f"{self._SESSION}.shutdown()")
        self.page.close()
