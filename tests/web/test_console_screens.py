"""Tests every console screen with more than a page of rows, for each role, in a wide and a narrow window."""

import pytest
from browsers import expect_accessible, expect_no_overflow, expect_unclipped_buttons, screenshot, visit
from console import MARKUP, ban, go, open_console, press, rows, search, subjects
from playwright.sync_api import expect
from rig import run_muster

LONG = "x" * 120 + " and a reason that goes on" * 14
NAMES = ["Honest Arena", "Friday Night Frags", "Київ Instagib 24/7", "Café São Paulo", "Clan practice"]
# Each screen has: its table's id, its row count for all games, its row count for the game "arena", a search,
# and the one row that the search finds.
SCREENS = {
    "Overview": ("subnets", "2,001 subnets", "1,001 subnets", "Frags 1996", "10.7.246.0/24"),
    "Servers": ("servers", "2,001 servers", "1,001 servers", "Frags 1996", "Friday Night Frags 1996"),
    "Bans": ("bans", "301 bans", "151 bans", "198.18.0.77", "198.18.0.0/24"),
    "Rules": ("rules", "60 rules", "60 rules", "advert 59", "cheatcfj"),
    "Audit": ("audit", "393 changes", "211 changes", "flood number 298", "ban.add"),
}
CHANGES = {
    "Overview": ["Ban"],
    "Servers": ["Unlist", "Ban", "Ban all found", "Erase a history"],
    "Bans": ["New ban", "Lift"],
    "Rules": ["New rule", "Remove"],
    "Audit": ["Undo"],
}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    with run_muster(tmp_path_factory.mktemp("busy")) as muster:

        def server(n):
            fields = {"name": f"{NAMES[n % 5]} {n}", "map": "harbour", "mode": "Duel", "players": n % 17}
            return ["arena", "frost"][n % 2], f"10.{n // 250}.{n % 250}.1", fields | {"max_players": 16}

        muster.register_all(map(server, range(2000)))
        long = {"name": "W" * 128, "mode": "m" * 60, "tags": ["ranked", "eu"], "description": f"{MARKUP}\n{LONG}"}
        muster.register_all([("arena", "2001:db8:1234:5678:9abc:def0:1234:5678", long | {"players": 99})])
        for n in range(32):
            muster.ask("PUT", f"blocklists/list-{n:02}", f"203.0.113.{n}")
        for n in range(60):
            word = f"cheatc{'abcdef'[n // 10]}{'abcdefghij'[n % 10]}"
            muster.ask("POST", "rules", {"word": word, "reason": f"advert {n}", "game": "arena"})
        for n in range(300):
            extent = {"duration": "7d"} if n % 2 else {"game": "arena"}
            ban(muster, f"198.{18 + n // 256}.{n % 256}.0/24", f"flood number {n}", **extent)
        ban(muster, "[2001:db8:1234:5678:9abc:def0:1234:5678]:65535", LONG, game="arena")
        yield muster


def expect_readable(page, name):
    expect_no_overflow(page)
    expect_unclipped_buttons(page)
    expect_accessible(page)
    screenshot(page, name, full_page=False)


def changes_offered(page):
    texts = page.locator("main button:visible").all_text_contents()
    return {text.removesuffix("…") for text in texts if text.endswith("…")}


@pytest.mark.parametrize(("width", "scheme"), [(375, "light"), (1280, "dark")])
@pytest.mark.parametrize("role", ["admin", "moderator", "viewer", "team"])
def test_each_role_pages_and_searches_and_is_offered_only_what_it_may_do(busy, open_page, role, width, scheme):
    page = open_console(open_page, busy.admin, role=role, width=width, color_scheme=scheme)
    refused = []
    page.on("response", lambda reply: reply.status >= 400 and refused.append(reply.url))
    count = page.locator("#count")
    for screen, (table, everywhere, in_arena, text, found) in SCREENS.items():
        go(page, screen)
        total = in_arena if role == "team" else everywhere
        expect(count).to_have_text(f"1–50 of {total}")
        allowed = set() if role == "viewer" else set(CHANGES[screen])
        if (role, screen) == ("admin", "Overview"):
            allowed |= {"Pause registration", "Import"}
        assert changes_offered(page) == allowed
        first = rows(page, table).first.get_attribute("id")
        press(page, "Next")
        expect(count).to_contain_text("51–")
        page.reload()
        expect(count).to_contain_text("51–")
        press(page, "Previous")
        expect(rows(page, table).first).to_have_id(first)
        search(page, text)
        expect(subjects(page, table)).to_contain_text([found])
        expect(rows(page, table)).to_have_count(1)
        page.reload()
        expect(page.get_by_role("searchbox")).to_have_value(text)
        expect(rows(page, table)).to_have_count(1)

    go(page, "Why")
    search(page, "10.0.0.1:7777")
    expect(page.locator("#summary")).to_contain_text("10.0.0.1:7777 is listed")
    assert changes_offered(page) == (set() if role == "viewer" else {"Ban", "Unlist"})
    if role == "team":
        expect(page.get_by_role("link", name="Block lists")).to_have_count(0)
        visit(page, f"http://{busy.admin}/admin/blocklists")
        expect(page.locator("#screen")).to_have_text("This screen needs a token for all games.")
    else:
        go(page, "Block lists")
        expect(count).to_have_text("32 block lists")
        assert changes_offered(page) == ({"Import", "Replace", "Remove"} if role == "admin" else set())
        search(page, "list-31")
        expect(subjects(page, "blocklists")).to_have_text(["list-31"])
    assert not refused


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [375, 1280])
def test_every_screen_is_readable_with_long_text(busy, open_page, width, scheme):
    page = open_console(open_page, busy.admin, width=width, color_scheme=scheme)
    for screen in [*SCREENS, "Block lists"]:
        go(page, screen)
        if screen == "Servers":
            page.get_by_label("Order").select_option("players")
        expect(page.locator(".age")).to_contain_text("As of")
        assert min(page.locator("td.main").evaluate_all("all => all.map((it) => it.offsetWidth)")) > 120
        expect_readable(page, f"console-{screen.lower().replace(' ', '')}-{width}-{scheme}")

    go(page, "Why")
    search(page, "2001:db8:1234:5678:9abc:def0:1234:5678")
    page.get_by_role("link", name="WWW").click()
    expect(page.locator("#screen")).to_contain_text(MARKUP)
    expect_readable(page, f"console-why-{width}-{scheme}")
    go(page, "Bans")
    page.get_by_role("button", name="Lift").first.click()
    dialog = page.get_by_role("dialog")
    assert dialog.evaluate("it => it.scrollWidth <= it.clientWidth")
    for name in ["Lift", "Cancel"]:
        expect(dialog.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
    expect_readable(page, f"console-lift-{width}-{scheme}")
