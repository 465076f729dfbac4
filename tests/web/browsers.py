"""Launches real browsers, and has the assertions that apply to every page."""

import shutil

from playwright.sync_api import Error
from rig import TARGET, TOOLS

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
# The hash of a style that Playwright injects in Firefox to take a screenshot. The page's Content Security
# Policy refuses the style, and the tests ignore that one error.
SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="
FIREFOX_SETTINGS = {
    # Report a mouse. Headless Firefox otherwise tells pages that there is none.
    "ui.primaryPointerCapabilities": 6,
    "ui.allPointerCapabilities": 6,
    # Turn off the back/forward cache, because Playwright loses track of a page that is restored from it.
    "browser.sessionhistory.max_total_viewers": 0,
    "fission.bfcacheInParent": False,
    "dom.events.testing.asyncClipboard": True,
}


def launch(playwright, name, scheme):
    if name == "chromium":
        return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
    path = shutil.which("firefox-esr")
    settings = FIREFOX_SETTINGS | {"layout.css.prefers-color-scheme.content-override": ["dark", "light"].index(scheme)}
    return playwright.firefox.launch(channel="moz-firefox", executable_path=path, firefox_user_prefs=settings)


def visit(page, url):
    """Navigates from the current page to `url`.

    If the page is still loading, Firefox can give the new navigation two ids. Playwright then reports that it was
    interrupted by a navigation to the very same URL, though the page does load.
    """
    page.wait_for_load_state()
    try:
        page.goto(url)
    except Error as error:
        if f'is interrupted by another navigation to "{url}"' not in error.message:
            raise
        page.wait_for_url(url)


def name_of(page):
    return page.context.browser.browser_type.name


def screenshot(page, name, full_page=True):
    page.screenshot(path=TARGET / "screenshots" / f"{name}-{name_of(page)}.png", full_page=full_page)


def expect_accessible(page):
    page.evaluate((TOOLS / "axe-core/axe.min.js").read_text())
    violations = page.evaluate("axe.run().then((result) => result.violations)")
    serious = [it for it in violations if it["impact"] in ("serious", "critical")]
    assert [(it["id"], it["nodes"][0]["html"]) for it in serious] == []


def expect_no_overflow(page):
    assert page.locator("html").evaluate("html => html.scrollWidth") <= page.viewport_size["width"]


def expect_unclipped_buttons(page):
    """Asserts that no button extends beyond the window, or beyond its table cell, which would clip it."""
    beyond = """buttons => buttons.map((it) => {
        const edge = it.closest("td")?.getBoundingClientRect().right ?? Infinity;
        return it.getBoundingClientRect().right - Math.min(edge, innerWidth);
    })"""
    assert max(page.locator("main button:visible").evaluate_all(beyond)) < 1


def tab_to(page, target, most=30):
    for _ in range(most + 1):
        if target.evaluate("it => it === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"{most} presses of Tab did not come to {target}")
