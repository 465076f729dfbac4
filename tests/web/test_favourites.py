"""Tests the servers that a visitor stars in the server browser."""

import re

from browsers import expect_accessible, screenshot, visit
from playwright.sync_api import expect


def names(page):
    return page.locator("#rows bdi")


def star(page, name):
    page.get_by_role("button", name=f"Favourite {name}").click()
    page.mouse.move(0, 0)


def test_favourites_belong_to_the_player_and_show_servers_that_are_down(muster, open_page):
    servers = [("arena", f"10.0.0.{n}", {"name": name, "map": name}) for n, name in enumerate(["Ash", "Elm", "Oak"], 1)]
    muster.register_all(servers)
    arena = f"http://{muster.http}/games/arena"
    bookmark = f"{arena}?favourites=true"
    page = open_page(bookmark, width=375)
    expect(page.get_by_text("no favourites in arena")).to_be_visible()
    page.get_by_role("link", name="See all servers").click()
    for name in ["Ash", "Elm"]:
        star(page, name)
    page.get_by_label("Favourites", exact=True).check()
    expect(page).to_have_url(bookmark)
    expect(names(page)).to_have_text(["Ash", "Elm"])

    visit(page, f"{arena}/servers/10.0.0.3:7777")
    button = page.get_by_role("button", name="Favourite Oak")
    expect(button).to_have_text("Favourite")
    assert abs(button.bounding_box()["y"] - page.get_by_role("heading", level=1).bounding_box()["y"]) < 20
    button.click()
    screenshot(page, "starred-375")
    visit(page, bookmark)
    expect(names(page)).to_have_text(["Ash", "Elm", "Oak"])
    star(page, "Elm")
    expect(names(page)).to_have_text(["Ash", "Oak"])

    # A favourite that only fails a filter is not down.
    page.get_by_label("Map", exact=True).select_option("Oak")
    expect(names(page)).to_have_text(["Oak"])
    expect(page.locator("#unlisted")).to_have_count(0)
    muster.write_all("DELETE", 204, servers[:1])
    expect(page.locator("#unlisted bdi")).to_have_text(["Ash"])
    expect_accessible(page)
    screenshot(page, "favourites-375")
    muster.write_all("DELETE", 204, servers[1:])
    expect(page.locator("#unlisted bdi")).to_have_text(["Ash", "Oak"])
    page.get_by_role("button", name="Remove Ash").click()
    expect(page.locator("#unlisted bdi")).to_have_text(["Oak"])


def test_a_friend_s_link_keeps_its_servers_and_a_full_list_says_so(muster, open_page):
    muster.register_all(("arena", f"10.0.0.{n}", {"name": f"Server {n}", "players": n - 1}) for n in [1, 2, 3])
    page = open_page(f"http://{muster.http}/games/arena?server=10.0.0.1:7777&map=&server=10.0.0.2:7777")
    expect(page.locator("#chosen a")).to_have_count(1)
    page.get_by_label("Has players", exact=True).check()
    expect(names(page)).to_have_text(["Server 2"])

    # The saved text is as earlier releases wrote it, with no names.
    saved = " ".join(f"192.0.2.{n}:1" for n in range(100))
    page.evaluate("saved => localStorage.setItem('muster favourites arena', saved)", saved)
    star(page, "Server 2")
    muster.write_all("PATCH", 200, [("arena", "10.0.0.2", {"name": "Renamed"})])
    expect(names(page)).to_have_text(["Renamed"])
    expect(page.get_by_role("alert")).to_have_text(re.compile("can have 100 favourites"))
    page.get_by_label("Favourites", exact=True).check()
    expect(page.locator("#unlisted li")).to_have_count(100)
