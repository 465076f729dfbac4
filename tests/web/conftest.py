"""A real Muster and a real browser."""

import http.client
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
SETTINGS = """
games.brief.ttl = "2s"
[[limits.overrides]]
network = "127.0.0.1"
rate_limited = false
"""


class Muster:
    token = "the-admin-token-of-the-tests"
    key = "the-key-of-every-server"

    def __init__(self, addresses):
        self.http, self.admin = addresses["http"], addresses["admin"]

    def write(self, method, game, source, **fields):
        connection = http.client.HTTPConnection(self.http, source_address=(source, 0), timeout=30)
        headers = {"Authorization": f"Bearer {self.key}"}
        connection.request(method, f"/v1/games/{game}/servers/7777", json.dumps(fields), headers)
        status = connection.getresponse().status
        connection.close()
        return status

    def register(self, game, source, **fields):
        assert self.write("PUT", game, source, **fields) == 201


@pytest.fixture
def muster(tmp_path):
    (tmp_path / "muster.toml").write_text(SETTINGS)
    listeners = [f"--{name}=127.0.0.1:0" for name in ("udp", "http", "https", "admin")]
    command = [TARGET / "debug/muster", "--config=muster.toml", f"--admin-token={Muster.token}", *listeners]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, env={}) as process:
        try:
            addresses = {}
            for line in process.stderr:
                addresses.update(re.findall(r"protocol=(\w+) address=(\S+)", line))
                if "admin" in addresses:
                    break
            yield Muster(addresses)
        finally:
            process.kill()


@pytest.fixture(scope="session")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def open_page(browser):
    """Opens pages, and fails the test if one runs injected script or asks another host."""
    contexts, faults = [], []

    def open_page(url, **options):
        context = browser.new_context(**{"viewport": {"width": 1200, "height": 800}, **options})
        contexts.append(context)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        page = context.new_page()
        origin = "/".join(url.split("/")[:3])
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def screenshot():
    return lambda page, name: page.screenshot(path=TARGET / "screenshots" / f"{name}.png", full_page=True)
