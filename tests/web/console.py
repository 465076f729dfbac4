"""Helpers shared by the tests of the admin console."""

from playwright.sync_api import expect
from rig import Muster

MARKUP = "<img src=x onerror=alert(1)><b>FREE</b>"
TOKENS = {
    "admin": Muster.token,
    "moderator": "the-token-of-a-moderator",
    "viewer": "the-token-of-a-viewer",
    "team": "the-token-of-a-team",
}


def sign_in(page, token):
    page.get_by_label("Admin token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def open_console(open_page, address, screen="", role="admin", **options):
    page = open_page(f"http://{address}/admin/{screen}", **options)
    sign_in(page, TOKENS[role])
    expect(page.get_by_role("navigation", name="Screens")).to_be_visible()
    return page


def go(page, screen):
    page.get_by_role("navigation", name="Screens").get_by_role("link", name=screen).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(screen)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def rows(page, table):
    return page.locator(f"#{table} tbody tr:not(.absent)")


def subjects(page, table):
    return rows(page, table).locator(".main")


def confirm(page, verb, reason="a reason"):
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Reason").fill(reason)
    press(dialog, verb)
    expect(dialog).to_have_count(0)


def ban(muster, target, reason="fake servers", **others):
    return muster.ask("POST", "bans", {"target": target, "reason": reason, **others})


def banned(muster):
    return [ban["target"] for ban in muster.ask("GET", "bans")["bans"]]


def flood(muster, count=200):
    muster.register_all(("arena", f"127.66.6.{n}", {"name": f"{MARKUP} {n}"}) for n in range(1, count + 1))
