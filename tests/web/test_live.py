"""Tests that an open page stays right, or says that it is not, while its servers come, go and change."""

import random

import pytest
from browsers import expect_accessible, expect_no_overflow, screenshot
from playwright.sync_api import expect

ROWS = """rows => rows.map((row) => [
    row.querySelector(".address").textContent,
    row.querySelector("bdi").textContent,
    Number(row.querySelector(".players span").textContent),
    row.matches(".gone"),
])"""


class Fleet:
    """300 servers of the game `arena`, each with an identity, so that it can move to another address."""

    def __init__(self, muster):
        self.muster, self.random, self.addresses, self.made = muster, random.Random(1), {}, 0
        self.place(range(300))

    def place(self, numbers):
        servers = []
        for n in numbers:
            self.made += 1
            self.addresses[n] = f"10.{self.made // 250}.{self.made % 250}.1"
            fields = {"name": f"Server {n}", "players": self.random.randrange(64), "identity": f"the-identity-of-{n}"}
            servers.append(("arena", self.addresses[n], fields))
        self.muster.register_all(servers)

    def churn(self):
        chosen = self.random.sample(sorted(self.addresses), 180)
        self.muster.write_all("DELETE", 204, [("arena", self.addresses.pop(n), {}) for n in chosen[:30]])
        self.place([*chosen[30:60], *range(1000 + self.made, 1030 + self.made)])
        changes = [("arena", self.addresses[n], {"players": self.random.randrange(64)}) for n in chosen[60:]]
        self.muster.write_all("PATCH", 200, changes)

    def truth(self):
        servers = self.muster.listed("arena", "sort=players")
        return [[f"{it['ip']}:{it['port']}", it["name"], it["players"], False] for it in servers]


def until(page, condition):
    for _ in range(150):
        if condition(page.locator("#rows tr").evaluate_all(ROWS)):
            return
        page.wait_for_timeout(100)
    raise AssertionError(page.locator("#rows tr").evaluate_all(ROWS))


def watch_the_churn(muster, open_page, device, hold, release, **options):
    fleet = Fleet(muster)
    page = open_page(f"http://{muster.http}/games/arena", **options)
    live, changed = page.get_by_text("Live", exact=True), page.get_by_text("The list has changed")
    held = fleet.truth()[:50]
    until(page, lambda rows: rows == held)
    hold(page)
    for _ in range(2):
        fleet.churn()
        now = {row[1]: row for row in fleet.truth()}

        def is_right(rows, now=now):
            """Each row has stayed in its place, and either has its server's present values or is marked as gone."""
            in_place = [row[1] for row in rows] == [row[1] for row in held]
            return in_place and all(row == now[row[1]] if row[1] in now else row[3] for row in rows)

        until(page, is_right)
        expect(changed).to_be_visible()
        expect(live).to_be_hidden()
    assert 0 < page.locator(".gone").count() < 25
    expect_no_overflow(page)
    screenshot(page, f"changed-{device}", full_page=False)
    release(page)
    until(page, lambda rows: rows == fleet.truth()[:50])
    expect(live).to_be_visible()
    expect(changed).to_be_hidden()
    return page


# Playwright can emulate a touch screen only in Chromium.
@pytest.mark.parametrize("browser_for", ["chromium"], indirect=True)
def test_by_touch(muster, open_page):
    def show_changes(page):
        expect_accessible(page)
        page.get_by_role("button", name="Show changes").tap()

    page = watch_the_churn(muster, open_page, "touch", lambda _: None, show_changes, width=375, touch=True)
    star = page.locator(".star").first.bounding_box()
    assert min(star["width"], star["height"]) >= 44
    page.get_by_role("link", name="Next").tap()
    page.locator("#first, #previous").wait_for()
    page.get_by_role("link", name="Next").tap()
    expect(page.locator("#pages a")).to_have_count(4)
    expect(page.locator("#rows tr").first).to_be_in_viewport()
    assert len({link.bounding_box()["y"] for link in page.locator("#pages a").all()}) == 1
    fits = """input => {
        const pen = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: getComputedStyle(input).font });
        return pen.measureText(input.placeholder).width < input.clientWidth - 24;
    }"""
    assert page.get_by_role("searchbox").evaluate(fits)
    page.locator("#pages").scroll_into_view_if_needed()
    screenshot(page, "pages-touch", full_page=False)


def test_under_a_mouse(muster, open_page):
    def rest_on_a_row(page):
        page.locator("#rows tr").nth(3).hover()

    watch_the_churn(muster, open_page, "mouse", rest_on_a_row, lambda page: page.mouse.move(0, 0))


def test_by_keyboard(muster, open_page):
    def focus_a_row(page):
        page.locator("#rows a").nth(3).focus()
        page.keyboard.press("Tab")

    page = watch_the_churn(muster, open_page, "keyboard", focus_a_row, lambda page: page.keyboard.press("Escape"))
    expect(page.locator("#rows :focus")).to_be_in_viewport()


def test_a_game_that_moves_to_another_page_is_not_marked_as_gone(muster, open_page):
    muster.register_all((f"game-{n:02}", f"10.0.{n}.1", {}) for n in range(60))
    page = open_page(f"http://{muster.http}/")
    page.locator(".cards a").first.hover()
    muster.register_all([("a-new-game", "10.1.0.1", {})])
    expect(page.get_by_text("The list has changed")).to_be_visible()
    expect(page.locator("#game-game-59")).to_have_css("text-decoration-line", "none")
    page.get_by_role("button", name="Show changes").click()
    expect(page.locator(".cards strong").first).to_have_text("a-new-game")


def test_a_list_in_random_order_stays_still_but_is_not_silent(muster, open_page):
    fleet = Fleet(muster)
    page = open_page(f"http://{muster.http}/games/arena?sort=random")
    drawn = page.locator("#rows bdi").all_text_contents()
    muster.write_all("DELETE", 204, [("arena", fleet.addresses[int(drawn[0].split()[1])], {})])
    expect(page.locator(".gone bdi")).to_have_text(drawn[:1])
    expect(page.locator("#rows bdi")).to_have_text(drawn)
    muster.process.kill()
    expect(page.get_by_role("alert")).to_contain_text("not answering")
