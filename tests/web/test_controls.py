"""Tests the menus, links and texts of the server browser."""

from browsers import screenshot, tab_to, visit
from playwright.sync_api import expect

PIRATES = "\U0001f3f4\u200d\u2620\ufe0f"
PERSIAN = "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645"


def options(page, menu):
    return page.locator(f"#{menu} option")


def test_menus_count_what_the_other_filters_leave(muster, open_page):
    muster.register_all(
        [
            ("frost", "193.99.144.80", {"map": "dust", "version": "1.10"}),
            ("frost", "133.11.0.1", {"map": "dust", "version": "1.2"}),
            ("frost", "130.59.0.1", {"map": "dust", "version": "2.0"}),
            ("frost", "133.11.0.2", {"map": PERSIAN, "version": "1.2"}),
        ]
    )
    page = open_page(f"http://{muster.http}/games/frost?map=dust")
    expect(options(page, "country")).to_have_text(["Any", "Germany (1)", "Japan (1)", "Switzerland (1)"])
    expect(options(page, "version")).to_have_text(["Any", "1.2 (1)", "1.10 (1)", "2.0 (1)"])
    assert options(page, "map").all_text_contents() == ["Any", "dust (3)", f"{PERSIAN} (1)"]

    page.get_by_label("Version").focus()
    muster.register_all([("frost", "133.11.0.3", {"map": "dust", "version": "2.0"})])
    expect(options(page, "version").last).to_have_text("2.0 (2)")
    for total in ["1 server", "1 server", "2 servers"]:
        page.keyboard.press("ArrowDown")
        expect(page.locator("#total")).to_have_text(total)
    expect(options(page, "country")).to_have_text(["Any", "Japan (1)", "Switzerland (1)"])
    page.get_by_label("Country").select_option("JP")
    expect(page.locator("#total")).to_have_text("1 server")
    page.go_back()
    page.go_back()
    expect(page.locator("#total")).to_have_text("4 servers")

    # A choice that the other filters leave empty stays in its menu, so that it can be seen and undone.
    visit(page, f"http://{muster.http}/games/frost?version=2.0&country=DE")
    expect(page.locator("#total")).to_have_text("0 servers")
    expect(page.locator("#country")).to_have_value("DE")


def test_the_keyboard_sorts_and_pages_without_losing_its_place(muster, open_page):
    servers = [{"name": f"Server {n:03}", "map": f"map{n}", "players": n} for n in range(300)]
    muster.register_all(("frost", f"10.{n // 250}.{n % 250}.1", fields) for n, fields in enumerate(servers))
    page, names = open_page(f"http://{muster.http}/games/frost"), "#rows bdi"
    expect(page.locator(names).first).to_have_text("Server 299")
    expect(options(page, "map").last).to_contain_text("There are more")

    heading = page.locator("th").get_by_role("link", name="Name")
    tab_to(page, heading)
    page.keyboard.press("Enter")
    expect(page.locator(names).first).to_have_text("Server 000")
    expect(heading).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("link", name="Next"), most=1)
    for first in ["Server 050", "Server 100"]:
        page.keyboard.press("Enter")
        expect(page.locator(names).first).to_have_text(first)

    page.get_by_role("searchbox").fill("server 29 " * 8 + "nonsense")
    expect(page.get_by_text("Only the first 16 words")).to_be_visible()
    expect(page.locator("#total")).to_have_text("13 servers")
    expect(options(page, "map")).to_have_count(14)


def test_text_is_shown_as_it_was_sent(muster, open_page):
    fields = {"name": f"{PIRATES} {PERSIAN}", "description": "Score = kills^2", "player_names": ["", "Ada"]}
    muster.register_all([("frost", "10.0.0.1", fields), ("frost", "10.0.0.2", {"name": "\u2800"})])
    page = open_page(f"http://{muster.http}/games/frost")
    assert page.locator("#rows bdi").all_text_contents() == [fields["name"], "Unnamed server"]
    page.locator("#rows a").first.click()
    expect(page.locator("#description p")).to_have_text("Score = kills^2")
    expect(page.locator("#playing li")).to_have_text(["Unnamed player", "Ada"])
    screenshot(page, "server-text")
    visit(page, f"http://{muster.http}/games/frost/servers/10.0.0.3:1")
    reason = page.locator(".sentence")
    expect(reason).to_contain_text("Reason: frost has no server")
    assert reason.evaluate("it => getComputedStyle(it, '::first-letter').textTransform") == "none"
