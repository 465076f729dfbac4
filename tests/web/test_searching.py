"""Tests finding a server among thousands, with every control, at each width, with and without JavaScript."""

import re
import signal

import pytest
from browsers import expect_accessible, expect_no_overflow, expect_unclipped_buttons, screenshot, tab_to, visit
from playwright.sync_api import expect
from rig import run_muster

WIDTHS = [375, 768, 1280]
MAPS = ["^1de_dust", "harbour", "foundry", "orchard", "skyline"]
COUNT = 2500


def fields(n):
    return {
        "name": f"Arena {COUNT - n:04}",
        "map": MAPS[n % 5],
        "mode": ["Deathmatch", "Capture the flag"][n % 2],
        "version": ["1.4.2", "1.5.0", "2.0"][n % 3],
        "tags": ["ranked"] if n % 7 == 0 else [],
        "players": n % 17,
        "max_players": 16,
        "password": n % 11 == 0,
    }


def address(n):
    return f"10.{n // 250}.{n % 250}.1"


@pytest.fixture
def arena(muster):
    muster.register_all(("arena", address(n), fields(n)) for n in range(COUNT))
    return f"http://{muster.http}/games/arena"


def names(page):
    return page.locator("#servers tbody .name bdi")


def expect_matches(page, condition):
    expect(page.locator("#total")).to_have_text(re.compile(f"^{sum(map(condition, range(COUNT))):,} server"))


@pytest.mark.parametrize("has_script", [True, False])
@pytest.mark.parametrize("width", WIDTHS)
def test_every_control_narrows_orders_and_pages(arena, open_page, width, has_script):
    page = open_page(arena, width=width, has_script=has_script)

    def apply():
        if not has_script:
            page.get_by_role("button", name="Search").click()

    page.get_by_role("link", name="Name", exact=True).click()
    expect(names(page).first).to_have_text("Arena 0001")
    for link, words, first in [
        ("Next", "Page 2 of 50", "Arena 0051"),
        ("Last", "servers 2,451–2,500", "Arena 2451"),
        ("Previous", "Page 49 of 50", "Arena 2401"),
        ("First", "Page 1 of 50", "Arena 0001"),
    ]:
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.locator("#pages")).to_contain_text(words)
        expect(names(page).first).to_have_text(first)
    page.get_by_role("link", name="Players", exact=True).click()
    expect(page.locator("td.players").first).to_have_text("16 / 16")

    page.get_by_role("searchbox").fill("dust")
    apply()
    expect_matches(page, lambda n: n % 5 == 0)
    conditions = [lambda n: n % 5 == 0]
    for label, value, condition in [
        ("Map", "de_dust", lambda n: n % 5 == 0),
        ("Mode", "Deathmatch", lambda n: n % 2 == 0),
        ("Version", "1.5.0", lambda n: n % 3 == 1),
        ("Has players", None, lambda n: n % 17 > 0),
        ("Has room", None, lambda n: n % 17 < 16),
        ("No password", None, lambda n: n % 11 > 0),
        ("Tag", "ranked", lambda n: n % 7 == 0),
    ]:
        control = page.get_by_label(label, exact=True)
        control.select_option(value) if value else control.check()
        apply()
        conditions.append(condition)
        expect_matches(page, lambda n: all(it(n) for it in conditions))
    page.get_by_label("Order").select_option("humans")
    apply()
    expect(page).to_have_url(re.compile("sort=humans"))
    expect_no_overflow(page)
    screenshot(page, f"filtered-{width}-{'script' if has_script else 'plain'}")
    if has_script:
        expect_accessible(page)

    page.get_by_role("link", name="Remove tag: ranked").click()
    expect_matches(page, lambda n: all(it(n) for it in conditions[:-1]))
    expect(page.get_by_label("Tag", exact=True)).to_have_value("")


@pytest.mark.parametrize("has_script", [True, False])
def test_after_going_back_the_form_and_the_list_agree(arena, open_page, has_script):
    page = open_page(arena, has_script=has_script)
    page.get_by_label("Has players", exact=True).check()
    page.get_by_role("button", name="Search").click()
    expect_matches(page, lambda n: n % 17 > 0)
    page.go_back()
    expect_matches(page, lambda _: True)
    expect(page.get_by_label("Has players", exact=True)).not_to_be_checked()


def test_the_keyboard_searches_filters_stars_and_opens_a_server(arena, open_page):
    page = open_page(f"{arena}?sort=address")

    tab_to(page, page.get_by_role("searchbox"))
    page.keyboard.type("arena 249")
    expect_matches(page, lambda n: "249" in fields(n)["name"])
    tab_to(page, page.get_by_label("Map", exact=True))
    page.keyboard.press("ArrowDown")
    tab_to(page, page.get_by_label("Has room", exact=True))
    page.keyboard.press("Space")
    expect(names(page)).to_have_text(["Arena 2495", "Arena 2490"])
    tab_to(page, page.get_by_role("button", name="Favourite Arena 2495"))
    page.keyboard.press("Space")
    tab_to(page, page.get_by_role("link", name="Arena 2495"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Arena 2495")
    expect(page.get_by_role("button", name="Favourite")).to_have_attribute("aria-pressed", "true")

    visit(page, arena)
    page.get_by_label("Favourites", exact=True).check()
    expect(names(page)).to_have_text(["Arena 2495"])


def test_it_warns_when_it_is_not_live(muster, arena, open_page):
    page = open_page(arena)
    live, warning = page.get_by_text("Live", exact=True), page.get_by_role("alert")
    for begin, end, words in [
        (lambda: muster.process.send_signal(signal.SIGSTOP), lambda: muster.process.send_signal(signal.SIGCONT), "not"),
        (lambda: page.context.set_offline(True), lambda: page.context.set_offline(False), "offline"),
    ]:
        expect(live).to_be_visible()
        begin()
        expect(warning).to_contain_text(words)
        expect(live).to_be_hidden()
        end()
    expect(warning).to_be_hidden()
    muster.process.kill()
    expect(warning).to_contain_text("not answering")


def test_an_open_page_has_the_same_list_after_the_tracker_crashes(tmp_path, open_page):
    with run_muster(tmp_path) as muster:
        muster.register("arena", "127.1.0.1", name="Before the crash")
        page = open_page(f"http://{muster.http}/games/arena")
        live = page.get_by_text("Live", exact=True)
        expect(live).to_be_visible()
        muster.until_saved("Before the crash")
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    with run_muster(tmp_path, http=muster.http) as muster:
        muster.register("arena", "127.1.0.2", name="Since the crash")
        expect(live).to_be_visible()
        expect(names(page)).to_have_text(["Before the crash", "Since the crash"])


def test_it_warns_while_redis_is_away(tmp_path, redis, open_page):
    process, flag = redis
    with run_muster(tmp_path, flag) as muster:
        page = open_page(f"http://{muster.http}/games/arena")
        live, warning = page.get_by_text("Live", exact=True), page.get_by_text("may have gone")
        expect(live).to_be_visible()
        process.send_signal(signal.SIGSTOP)
        expect(warning).to_be_visible()
        expect(live).to_be_hidden()
        process.send_signal(signal.SIGCONT)
        expect(warning).to_be_hidden()
        expect(live).to_be_visible()


@pytest.mark.parametrize("has_script", [True, False])
def test_countries_and_official_servers_are_marked_and_can_be_chosen(muster, open_page, has_script):
    muster.register_all([("arena", "193.99.144.80", {"name": "Berlin"}), ("arena", "133.11.0.1", {"name": "Tokyo"})])
    muster.register_all([("arena", "133.11.0.2", {"name": "Ours"})], **{"Muster-Publisher": "the-token-of-the-studio"})
    page = open_page(f"http://{muster.http}/games/arena", has_script=has_script)
    expect(page.locator("[data-country]")).to_have_text(["JP", "JP", "DE"])
    page.get_by_label("Country").select_option("JP")
    page.get_by_role("button", name="Search").click()
    expect(names(page)).to_have_text(["Tokyo", "Ours"])
    page.get_by_role("link", name="Ours").click()
    page.get_by_role("link", name="Studio").click()
    expect(names(page)).to_have_text(["Ours"])


def test_seven_tabs_all_stay_live(muster, open_page):
    first = open_page(f"http://{muster.http}/games/arena")
    tabs = [first, *(first.context.new_page() for _ in range(6))]
    for tab in tabs:
        visit(tab, f"http://{muster.http}/games/arena")
    muster.register("arena", "127.1.0.1", name="New")
    for tab in tabs:
        expect(names(tab)).to_have_text(["New"])


def test_no_row_moves_under_the_pointer(muster, open_page):
    muster.register("arena", "127.1.0.1", name="Aimed at", players=1)
    page = open_page(f"http://{muster.http}/games/arena?sort=players")
    page.get_by_role("button", name="Copy").hover()
    muster.register("arena", "127.1.0.2", name="Fuller", players=9)
    expect(names(page)).to_have_text(["Aimed at", "Fuller"])
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("button", name="Copy 127.1.0.1:7777")).to_have_text("Copied")
    page.mouse.move(0, 0)
    expect(names(page)).to_have_text(["Fuller", "Aimed at"])


def test_links_as_they_come_give_the_page_or_a_way_on(muster, arena, open_page):
    page = open_page(f"{arena}?fbclid=x&map=de_dust&min_free=15")
    expect(page.get_by_label("Map", exact=True)).to_have_value("de_dust")
    page.get_by_role("link", name="Remove min free: 15").click()
    expect_matches(page, lambda n: n % 5 == 0)
    visit(page, f"{arena}?map=de_dust&page=40")
    expect(page.locator("#pages")).to_contain_text("this is its last page. Page 10 of 10")
    for path, words, way_on in [
        ("/games/arena?sort=playerz", "must be address, name", "The servers of arena"),
        ("/games/arena/servers/192.0.2.1:1", "This server is not listed", "The servers of arena"),
        ("/games/Arena", "Did you mean", "arena"),
    ]:
        visit(page, f"http://{muster.http}{path}")
        expect(page.get_by_role("main")).to_contain_text(words)
        expect_accessible(page)
        page.get_by_role("link", name=way_on, exact=True).click()
        expect_matches(page, lambda _: True)
    visit(page, f"http://{muster.http}/gmaes")
    expect(page.get_by_role("heading")).to_have_text("There is no such page")


def test_any_of_a_thousand_games_can_be_found(muster, open_page):
    games = [f"game-{n}" for n in range(1010)] + [".."]
    muster.register_all((game, address(n), {"name": "\u3164\u200b"}) for n, game in enumerate(games))
    page = open_page(f"http://{muster.http}/")
    expect(page.locator("#total")).to_have_text("1,011 games")
    expect_accessible(page)
    page.get_by_role("link", name="Last").click()
    expect(page.locator(".cards strong").last).to_have_text("game-999")
    page.get_by_role("searchbox").fill("..")
    expect(page.locator(".cards strong")).to_have_text([".."])
    page.locator(".cards a").click()
    page.get_by_role("link", name="Unnamed server").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Unnamed server")


@pytest.mark.parametrize("width", [*WIDTHS, 960])
def test_long_text_leaves_every_column_readable(muster, open_page, width):
    whole = {
        "name": "Official EU #1",
        "description": "No cheating.\nBe <b>kind</b>.",
        "player_names": ["^1Ada", "Grace"],
        "mods": ["instagib"],
        "tags": ["ranked", "eu"],
        "meta": {"tick rate": "128"},
    }
    muster.register_all([("arena", "192.0.2.1", fields(1) | whole)], **{"Muster-Publisher": "the-token-of-the-studio"})
    wide = "2001:db8:1234:5678:9abc:def0:1234:5678"
    muster.register_all([("arena", wide, fields(6) | {"mode": "m" * 60}), ("arena", "192.0.2.2", fields(2))])
    page = open_page(f"http://{muster.http}/games/arena", width=width)
    expect_no_overflow(page)
    lines = (
        "cell => { const range = new Range(); range.selectNodeContents(cell); return range.getClientRects().length }"
    )
    assert [cell.evaluate(lines) for cell in page.locator("td.map").all()] == [1, 1, 1]
    expect_unclipped_buttons(page)
    expect(page.locator(".official")).to_have_count(1)
    screenshot(page, f"long-{width}")

    page.get_by_role("link", name="Official EU #1").click()
    expect(page.locator("#description")).to_contain_text("Be <b>kind</b>.")
    expect(page.locator("#playing li, #mods li")).to_have_text(["Ada", "Grace", "instagib"])
    expect_no_overflow(page)
    expect_accessible(page)
    screenshot(page, f"server-{width}")


def test_a_host_that_takes_introductions_says_so(muster, open_page):
    muster.register_all([("arena", "192.0.2.1", {"name": "At home", "joinable": True})])
    page = open_page(f"http://{muster.http}/games/arena", width=375)
    expect(page.get_by_text("Join in the game")).to_be_visible()
    page.get_by_role("link", name="At home").click()
    expect(page.locator("#joining")).to_contain_text("with its code, and not by its address")
    expect_no_overflow(page)
    screenshot(page, "joinable-375")
