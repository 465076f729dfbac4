"""Tests the charts, the page of a server that is down, the site's own look, and the signature of a webhook."""

import base64
import json
import queue
import re
import subprocess
import threading
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from zoneinfo import ZoneInfo

import pytest
from browsers import expect_accessible, expect_no_overflow, expect_unclipped_buttons, name_of, screenshot
from console import open_console
from playwright.sync_api import expect
from rig import SETTINGS, TARGET, run_muster
from standardwebhooks import Webhook
from test_browser import MARKUP, SERVERS

SITE = """
database.url = "sqlite:history.sqlite"
site.name = "Frost servers"
site.logo = "logo.svg"
site.about = "Community servers for <Frost> Arena.\\n\\nAll are welcome."
games.frost.title = "Frost Arena"
games.frost.history = true
games.frost.join_url = "steam://connect/{host}:{port}"
"""
LOGO = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#2b8fd6" stroke-width="2">
<path d="M12 1v22M2.5 6.5l19 11M2.5 17.5l19-11"/></svg>"""


def address_of(server):
    """Returns the IP that `loadtest` gives a simulated server."""
    offset = ((server + 1) * 0x2545F491 - 1) % (1 << 23)
    return f"127.{128 + (offset >> 16)}.{offset >> 8 & 255}.{offset & 255}"


@contextmanager
def run_site(folder, settings=SITE, days=0):
    (folder / "logo.svg").write_text(LOGO)
    if days:
        database = ["--database", "sqlite:history.sqlite"]
        subprocess.run([TARGET / "debug/muster", "database", "migrate", *database], cwd=folder, check=True)
        past = ["past", *database, "--game=frost", f"--servers={len(SERVERS)}", f"--days={days}"]
        subprocess.run([TARGET / "debug/loadtest", *past], cwd=folder, check=True)
    with run_muster(folder, settings=SETTINGS + settings) as muster:
        yield muster


@pytest.fixture
def site(tmp_path):
    """A site whose servers have 200 days of history."""
    with run_site(tmp_path, days=200) as muster:
        for n, server in enumerate(SERVERS):
            fields = dict(zip(["name", "map", "mode", "players", "max_players"], server, strict=False))
            muster.register("frost", address_of(n), **{**fields, "name": re.sub(r"\^\d", "", server[0])})
        yield muster


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (375, "dark")])
def test_the_pages_have_the_sites_look_and_a_chart_for_each_range(site, open_page, width, scheme):
    page = open_page(f"http://{site.http}/", width=width, color_scheme=scheme)
    expect(page.get_by_role("heading", level=1)).to_have_text("Frost servers")
    expect(page.locator("#about")).to_contain_text("<Frost>")
    assert page.locator(".brand img").evaluate("logo => logo.decode().then(() => logo.width)") == 26
    screenshot(page, f"site-home-{width}")
    page.get_by_role("link", name="Frost Arena").click()
    for name in ["game", "server"]:
        for label, least in [("Hour", 2), ("Year", 2), ("Month", 2), ("Day", 2), ("Week", 3)]:
            with page.expect_response("**/history?range=*"):
                page.get_by_role("button", name=label, exact=True).click()
            expect(page.get_by_role("button", name=label, exact=True)).to_have_attribute("aria-pressed", "true")
            expect(page.locator(".plot .time").nth(least - 1)).to_be_visible()
            boxes = page.locator(".plot .time").evaluate_all(
                "all => all.map((it) => it.getBoundingClientRect().toJSON())"
            )
            assert all(left["right"] < right["left"] for left, right in zip(boxes, boxes[1:], strict=False)), label
            if label == "Year":
                page.locator("#chart").screenshot(path=TARGET / f"screenshots/year-{name}-{width}-{name_of(page)}.png")
        expect(page.locator(".summary")).to_contain_text("Peak")
        expect(page.locator(".plot .axis-title")).to_have_text("Players")
        expect(page.get_by_role("link", name="Join").first).to_have_attribute(
            "href", re.compile(r"steam://connect/127")
        )
        expect_no_overflow(page)
        expect_unclipped_buttons(page)
        expect_accessible(page)
        screenshot(page, f"site-{name}-{width}")
        if name == "game":
            page.get_by_role("link", name="Friday Night Frags", exact=True).click()
            expect(page.locator("#record")).to_contain_text(re.compile(r"Uptime, 30 days\s*[\d.]+%"))


def test_values_show_in_local_time_under_a_pointer_a_finger_and_the_keys(site, open_page):
    zone, url = "Asia/Kathmandu", f"http://{site.http}/games/frost/servers/{address_of(1)}:7777"
    page = open_page(url, timezone_id=zone, locale="en-GB")
    points = page.request.get(f"http://{site.http}/v1/games/frost/lookup/{address_of(1)}:7777/history").json()["points"]
    by_time = {f"{datetime.fromisoformat(it['at']).astimezone(ZoneInfo(zone)):%H:%M}": it for it in points}
    readout, plot = page.locator(".readout"), page.locator(".plot svg")

    def expect_true_values():
        expect(readout).to_contain_text(re.compile(r"\d\d:\d\d: "))
        clock, values = re.search(r"(\d\d:\d\d): (.*)", readout.inner_text()).groups()
        assert values.startswith(f"{by_time[clock]['players']:g} player" if by_time[clock]["uptime"] else "down")
        return datetime.fromisoformat(by_time[clock]["at"])

    expect(page.locator(".summary")).to_contain_text("uptime")
    plot.hover()
    middle = expect_true_values()
    assert timedelta(hours=11) < datetime.fromisoformat(points[-1]["at"]) - middle < timedelta(hours=13)
    page.locator(".plot").press("ArrowLeft")
    assert expect_true_values() == middle - timedelta(minutes=5)

    if name_of(page) == "chromium":
        page = open_page(url, width=375, touch=True, timezone_id=zone, locale="en-GB")
        readout = page.locator(".readout")
        expect(page.locator(".summary")).to_contain_text("uptime")
        page.locator(".plot svg").tap()
        expect_true_values()
        screenshot(page, "site-touch")


def test_a_servers_page_stays_while_it_is_down_and_its_chart_keeps_up(tmp_path, open_page):
    with run_site(tmp_path, SITE + 'history.interval = "1s"') as muster:
        muster.register("frost", "127.1.0.1", name=MARKUP, players=6, max_players=8)
        url = f"http://{muster.http}/games/frost/servers/127.1.0.1:7777"
        page = open_page(url)
        page.get_by_role("button", name="Hour").click()
        expect(page.locator("#rank dd")).to_have_text("#1")
        expect(page.locator(".summary")).to_have_text("Peak 6 · uptime 100%")
        assert page.locator("#badge img").evaluate("badge => badge.decode().then(() => badge.naturalWidth)") > 100

        assert muster.write("DELETE", "frost", "127.1.0.1") == 204
        expect(page.locator("#down")).to_contain_text("This server is down")
        expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
        expect(page.locator("#badge img")).to_have_attribute("src", re.compile("down$"))
        expect(page.locator(".readout")).to_contain_text("Red marks time down")
        expect(page.get_by_role("button", name="Hour")).to_have_attribute("aria-pressed", "true")
        expect_accessible(page)
        screenshot(page, "site-down")
        plain = open_page(url, has_script=False)
        expect(plain.locator("#peak dd")).to_have_text("6 players")
        expect(plain.locator("#chart")).to_be_hidden()

        console = open_console(open_page, muster.admin, "servers")
        console.get_by_role("button", name="Erase a history…").click()
        for label, text in [("Game", "frost"), ("Id or IP:PORT", "127.1.0.1:7777"), ("Reason", "asked to")]:
            console.get_by_role("dialog").get_by_label(label).fill(text)
        console.get_by_role("button", name="Erase", exact=True).click()
        expect(console.locator("#notice")).to_contain_text("Erased the history")
        expect(page.locator("#refusal")).to_have_text("This server is not listed")


def test_the_standard_webhooks_library_verifies_a_message(tmp_path):
    secret, received = "whsec_" + base64.b64encode(bytes(range(32))).decode(), queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hook = f'webhooks = [{{ url = "http://127.0.0.1:{server.server_port}", secret = "{secret}" }}]'
        with run_site(tmp_path, hook) as muster:
            # Muster's first search for events only notes the servers that are there.
            for n in range(1, 30):
                muster.register("frost", f"127.1.0.{n}", name="Київ 🎮")
                time.sleep(1)
                if not received.empty():
                    break
        server.shutdown()
    body, headers = received.get_nowait()
    assert Webhook(secret).verify(body, headers) == json.loads(body)
    assert json.loads(body)["data"]["servers"][0]["name"] == "Київ 🎮"
