"""Tests the pages on which an owner adds a server, and the console's screen of watched servers."""

import re
import socketserver
import threading
from contextlib import contextmanager

import pytest
from browsers import expect_accessible, expect_no_overflow, screenshot
from console import go, open_console, press, rows, search
from playwright.sync_api import expect
from rig import SETTINGS, run_muster
from test_browser import MARKUP

QUERIED = """
games.frost.title = "Frost Arena"
games.frost.check = "a2s"
games.frost.check_interval = "1s"
games.frost.submissions = true
"""
ON_LOOPBACK = "checks.allow_private = true\n"


class A2sHandler(socketserver.BaseRequestHandler):
    def handle(self):
        reply = b"\xff\xff\xff\xffI\x11" + self.server.name.encode() + b"\0ice\0frost\0Frost\0\0\0\0\x10"
        self.request[1].sendto(reply, self.client_address)


@contextmanager
def game_server(name, address=("127.0.7.7", 0)):
    with socketserver.UDPServer(address, A2sHandler) as server:
        server.name, server.address = name, "{}:{}".format(*server.server_address)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def tracker(tmp_path):
    with run_muster(tmp_path, settings=SETTINGS + QUERIED + ON_LOOPBACK) as muster:
        yield muster


def submit(page, address, query_port=""):
    page.get_by_label("The address that players type").fill(address)
    page.get_by_label("The query port").fill(query_port)
    press(page, "Get a code")


def expect_problem(page, text):
    expect(page.locator("#problem")).to_contain_text(text)
    expect_no_overflow(page)


# Playwright can emulate a touch screen only in Chromium.
@pytest.mark.parametrize(
    ("browser_for", "width"), [("chromium", 1200), ("chromium", 375), ("firefox", 1200)], indirect=["browser_for"]
)
def test_an_owner_goes_from_the_form_to_the_page_of_the_server(tracker, open_page, width):
    is_phone = width == 375
    page = open_page(
        f"http://{tracker.http}/", width=width, touch=is_phone, color_scheme="dark" if is_phone else "light"
    )
    follow = (lambda it: it.tap()) if is_phone else (lambda it: it.click())
    follow(page.get_by_role("link", name="Frost Arena"))
    follow(page.get_by_role("link", name="Add a server"))
    submit(page, MARKUP)
    expect_problem(page, "write it as play.example.org")
    expect(page.get_by_label("The address that players type")).to_have_value(MARKUP)
    submit(page, "127.0.7.7", "x")
    expect_problem(page, "is not a port from 1 to 65535")
    expect_accessible(page)
    screenshot(page, f"submission-form-{width}")

    with game_server("My server") as game:
        address = game.server_address
        submit(page, game.address)
        code, check = page.locator("#code").inner_text(), page.get_by_role("button", name="Check my server")
        follow(check)
        expect_problem(page, f"does not show {code} yet; put the code into its name")
        expect_accessible(page)
        screenshot(page, f"submission-code-{width}")
    follow(check)
    expect_problem(page, "check that it is running")
    with game_server(f"My server {code}", address) as game:
        follow(check)
        expect(page.get_by_role("heading", level=1)).to_have_text(f"My server {code}")
        expect(page).to_have_url(re.compile("/games/frost/servers/[0-9a-f]{32}$"))
        game.name = "My server"
        expect(page.get_by_role("heading", level=1)).to_have_text("My server", timeout=15_000)


def test_each_refusal_of_a_submission_says_what_to_do(tracker, open_page):
    form = f"http://{tracker.http}/games/frost/add"
    page = open_page(f"{form}/22222222", has_script=False)
    expect_problem(page, "submit the server again for a new one")

    def check(game, name=""):
        page.goto(form)
        submit(page, game.address)
        game.name = f"{name} {page.locator('#code').inner_text()}"
        press(page, "Check my server")

    tracker.ask("POST", "rules", {"word": "cheats", "reason": "No cheats here"})
    tracker.ask("POST", "bans", {"target": "127.0.7.9", "reason": "Write to the admins"})
    tracker.register("frost", "127.0.7.8")
    with (
        game_server("") as game,
        game_server("", ("127.0.7.8", 0)) as crowded,
        game_server("", ("127.0.7.9", 0)) as banned,
    ):
        check(game, "cheats")
        expect_problem(page, "No cheats here")
        check(crowded)
        expect_problem(page, "ask the tracker's operator to raise the limit")
        check(banned)
        expect_problem(page, "Write to the admins")
        tracker.reload(SETTINGS + QUERIED + ON_LOOPBACK + "limits.submissions = { per_second = 1, burst = 1 }")
        check(game, "cheats")
        for _ in range(20):
            if "too many tries; wait a few seconds" in page.locator("#problem").inner_text():
                break
            press(page, "Check my server")
        expect_problem(page, "too many tries; wait a few seconds")
    tracker.reload(SETTINGS + QUERIED)
    page.goto(form)
    submit(page, "192.168.1.20:27015")
    expect_problem(page, "give the one that players type from the internet")


@pytest.mark.parametrize("width", [1200, 375])
def test_an_admin_adds_imports_finds_and_removes_watched_servers(tracker, open_page, tmp_path, width):
    page = open_console(open_page, tracker.admin, width=width)
    go(page, "Watched")
    dialog = page.get_by_role("dialog")
    with game_server(MARKUP) as game:
        press(page, "Watch a server…")
        dialog.get_by_label("Game").fill("frost")
        dialog.get_by_label("Address").fill("no address")
        press(dialog, "Watch")
        expect(dialog).to_contain_text("is not a server's address")
        dialog.get_by_label("Address").fill(game.address)
        press(dialog, "Watch")
        expect(rows(page, "watched")).to_contain_text([MARKUP], timeout=15_000)

        (tmp_path / "list.csv").write_text("Name,IP,Port\nDown,127.0.0.1,1\nSoon,,\n")
        press(page, "Import…")
        dialog.get_by_label("Game").fill("frost")
        dialog.get_by_label("File").set_input_files(tmp_path / "list.csv")
        press(dialog, "Import")
        expect(page.get_by_text("Added 1 server. Skipped 1 line. Line 3: it has no address.")).to_be_visible()
        expect(rows(page, "watched").filter(has_text="127.0.0.1:1")).to_contain_text("Nothing listens", timeout=15_000)
        expect_accessible(page)
        expect_no_overflow(page)
        screenshot(page, f"console-watched-{width}")

        search(page, "listens")
        expect(rows(page, "watched")).to_have_count(1)
        press(page, "Remove 127.0.0.1:1")
        press(dialog, "Remove")
        expect(rows(page, "watched")).to_have_count(0)
        assert [it["address"] for it in tracker.ask("GET", "watched")["watched"]] == [game.address]
