"""Tests the server browser as a player uses it."""

from browsers import expect_no_overflow, screenshot, visit
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)><b>\"'&amp;"
SERVERS = [
    ("^1Rocket ^7Arena | EU West", "foundry", "Capture the flag", 22, 24, False),
    ("Friday Night Frags", "dustbowl", "Deathmatch", 16, 16, False),
    ("Beginners welcome: no sniping", "orchard", "Team deathmatch", 11, 20, False),
    ("Київ Instagib 24/7", "skyline", "Instagib", 9, 12, False),
    ("Clan practice", "foundry", "Capture the flag", 8, 10, True),
    ("Café São Paulo", "harbour", "Deathmatch", 5, 16, False),
    ("Low gravity, high stakes", "orbital", "King of the hill", 3, 12, False),
    ("Duel ladder", "pit", "Duel", 1, 2, False),
    ("Map testing", "dev_canyon", "Deathmatch", 0, 8, True),
]


def fill(muster):
    for n, server in enumerate(SERVERS):
        fields = dict(zip(["name", "map", "mode", "players", "max_players", "password"], server, strict=True))
        muster.register("arena", f"127.{20 + n * 23}.{n * 17}.{9 + n * 11}", **fields)


def names(page):
    return page.locator("#servers tbody bdi")


def test_a_server_appears_changes_and_expires_without_a_reload(muster, open_page):
    page = open_page(f"http://{muster.http}/games/brief")
    navigations = []
    page.on("framenavigated", lambda frame: navigations.append(frame))
    expect(page.get_by_text("Live")).to_be_visible()
    row = page.locator("#servers tbody tr")

    muster.register("brief", "127.1.0.1", name="First", players=1, max_players=8)
    expect(names(page)).to_have_text(["First"])
    assert muster.write("PUT", "brief", "127.1.0.1", name=MARKUP, map=MARKUP, mode=MARKUP, players=2) < 300
    expect(row.locator(".name bdi, .map, .mode, .players")).to_have_text([MARKUP, MARKUP, MARKUP, "2"])
    assert page.locator("main img, main b").count() == 0
    expect(row).to_have_count(0)
    expect(page.get_by_text("No server is up")).to_be_visible()
    assert not navigations


def test_it_searches_sorts_and_pages_without_javascript(muster, open_page):
    fill(muster)
    muster.register("arena", "127.1.0.1", name=MARKUP, map=MARKUP, mode=MARKUP)
    page = open_page(f"http://{muster.http}/", has_script=False)
    page.get_by_role("link", name="arena 10 servers · 75 players").click()
    expect(names(page).nth(-2)).to_have_text(MARKUP)
    page.get_by_role("searchbox").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text([MARKUP])
    assert page.locator("main img, main b").count() == 0

    visit(page, f"http://{muster.http}/games/arena?limit=2")
    page.get_by_role("link", name="Players").click()
    page.get_by_label("Has room").check()
    page.get_by_role("button", name="Search").click()
    expect(names(page)).to_have_text(["Rocket Arena | EU West", "Beginners welcome: no sniping"])
    page.get_by_role("link", name="Next").click()
    expect(names(page)).to_have_text(["Київ Instagib 24/7", "Clan practice"])


def test_the_keyboard_copies_an_address_and_keeps_its_focus_through_updates(muster, open_page):
    fill(muster)
    page = open_page(f"http://{muster.http}/games/arena?sort=players")
    button = page.get_by_role("button", name="Copy 127.20.0.9:7777")
    expect(button).to_be_visible()
    page.get_by_role("link", name="Rocket Arena").focus()
    page.keyboard.press("Tab")
    assert muster.write("PATCH", "arena", "127.20.0.9", players=0) == 200
    expect(page.get_by_text("The list has changed")).to_be_visible()
    page.keyboard.press("Escape")
    expect(names(page).first).to_have_text("Friday Night Frags")
    expect(button).to_be_focused()
    page.keyboard.press("Enter")
    expect(button).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "127.20.0.9:7777"


def test_an_empty_tracker_shows_how_to_register(muster, open_page):
    page = open_page(f"http://{muster.http}/")
    expect(page.locator("pre")).to_contain_text(f"curl -X PUT http://{muster.http}/v1/games/mygame")
    screenshot(page, "home-empty")
    fill(muster)
    expect(page.get_by_role("link", name="arena 9 servers")).to_be_visible()
    expect(page.locator("pre")).to_be_hidden()


def test_it_fits_a_desktop_and_a_phone_in_light_and_dark(muster, open_page):
    fill(muster)
    muster.register("wide", "127.1.0.1", name="W" * 128, map="W" * 64, mode="W" * 64)
    backgrounds = set()
    for device, width in [("desktop", 1200), ("phone", 360)]:
        for scheme in ["light", "dark"]:
            page = open_page(f"http://{muster.http}/games/wide", width=width, color_scheme=scheme)
            expect_no_overflow(page)
            visit(page, f"http://{muster.http}/games/arena?sort=players")
            expect(page.get_by_text("Live")).to_be_visible()
            backgrounds.add(page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor"))
            screenshot(page, f"{device}-{scheme}")
    assert len(backgrounds) == 2
