"""A JupyterLab of the tests' own on loopback, and a Chromium that looks at it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE = 60  # Seconds. Everything here is quick unless the machine is busy.

QUIET_SERVER = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.news_url=",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
    "--ServerApp.terminals_enabled=False",
]
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def _settings(theme):
    return {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "apputils-extension/themes": {"theme": f"JupyterLab {theme}"},
        "extensionmanager-extension/plugin": {"enabled": False},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }


@contextmanager
def server(folder, theme):
    """Serve `folder`, which also takes Jupyter's own files. Yields the address and token."""
    for plugin, values in _settings(theme).items():
        file = folder / f"config/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    token = secrets.token_hex()
    homes = {f"JUPYTER_{kind.upper()}_DIR": kind for kind in ("config", "data", "runtime")}
    homes = {name: str(folder / kind) for name, kind in (homes | {"IPYTHONDIR": "ipython"}).items()}
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *QUIET_SERVER],
            cwd=folder,
            env=os.environ | homes | {"JUPYTER_TOKEN": token},
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while "is running at" not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        info = json.loads((folder / f"runtime/jpserver-{process.pid}.json").read_text())
        yield f"http://127.0.0.1:{info['port']}", token
    finally:
        process.terminate()
        process.wait(PATIENCE)


@contextmanager
def running(cells, folder, theme="Light", height=1400):
    """The page of a notebook with these cells, once they have all run."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "This test needs chromium on the PATH."
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(source) for source in [*cells, "print('all', 'done')"]],
        metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    )
    nbformat.write(notebook, folder / "test.ipynb")
    with server(folder, theme) as (address, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1400, "height": height})
        page.set_default_timeout(1000 * PATIENCE)
        expect.set_options(timeout=1000 * PATIENCE)
        page.goto(f"{address}/lab/tree/test.ipynb?token={token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(page.locator(".jp-OutputArea-output").last).to_contain_text("all done")
        yield page
        browser.close()
