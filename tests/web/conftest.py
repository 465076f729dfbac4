"""Fixtures that give each test its own tracker, and open pages in each browser."""

from functools import cache

import pytest
from browsers import SCREENSHOT_STYLE, launch
from playwright.sync_api import expect, sync_playwright
from rig import run_muster, run_redis

# The timeout is long because pages poll the tracker only every two seconds, or less often if it is slow.
expect.set_options(timeout=15_000)


@pytest.fixture
def muster(tmp_path):
    with run_muster(tmp_path) as muster:
        yield muster


@pytest.fixture
def redis(tmp_path):
    with run_redis(tmp_path) as redis:
        yield redis


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser_for(request):
    """Yields a function that returns a browser for a colour scheme. Firefox can set its scheme only at launch."""
    with sync_playwright() as playwright:
        yield cache(lambda scheme: launch(playwright, request.param, scheme))


@pytest.fixture
def open_page(browser_for):
    """Yields a function that opens a page. The test fails if a page runs injected script or contacts another host."""
    contexts, faults = [], []

    def open_page(url, has_script=True, width=1200, color_scheme="light", touch=False, **more):
        browser, viewport = browser_for(color_scheme), {"width": width, "height": 900}
        phone = {"has_touch": True, "is_mobile": True} if touch else {}
        options = {"viewport": viewport, "java_script_enabled": has_script, "color_scheme": color_scheme}
        context = browser.new_context(**options, **phone, **more)
        contexts.append(context)
        if browser.browser_type.name == "chromium":
            context.grant_permissions(["clipboard-read", "clipboard-write"])
        elif not has_script:
            # Playwright cannot control Firefox with JavaScript turned off. Blocking the script files has the
            # same effect, because no page has an inline script.
            context.route("**/*.js", lambda route: route.abort())
        page = context.new_page()
        origin = "/".join(url.split("/")[:3])
        page.on("pageerror", lambda error: SCREENSHOT_STYLE in error.message or faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
