"""Real browsers, and what every page must do in them."""

import shutil

from rig import TARGET, TOOLS

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
# Playwright adds a style with this hash to a page in Firefox for a screenshot, and the page's policy refuses it.
SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="
FIREFOX_SETTINGS = {
    # A mouse, which a Firefox without a screen says that it lacks.
    "ui.primaryPointerCapabilities": 6,
    "ui.allPointerCapabilities": 6,
    # Playwright cannot follow a page that comes back from memory.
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


def expect_whole_buttons(page):
    """None reaches beyond the page, or beyond its cell, which would clip it."""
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
