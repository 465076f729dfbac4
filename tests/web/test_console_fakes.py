"""Tests how a moderator removes a flood of fake servers in the console, and the guards against a wrong change."""

import re

from asn_database import asn_database
from browsers import expect_accessible, expect_no_overflow, screenshot, visit
from console import ban, banned, confirm, flood, go, open_console, press, rows, search, subjects
from playwright.sync_api import expect
from rig import SETTINGS, run_muster

OPERATORS = {"100.64.0.0/12": ("AS64500", "Cheap <b>Hosting</b>"), "100.96.0.0/12": ("AS64501", "Home Broadband")}
TWO_DAYS_AGO = {"LD_PRELOAD": "/usr/$LIB/faketime/libfaketimeMT.so.1", "FAKETIME": "-2d", "DONT_FAKE_MONOTONIC": "1"}


def honest(n):
    """Returns one of 300 honest servers, of which the first 60 are at the provider."""
    ip = f"100.64.{n // 10}.{1 + n % 10}" if n < 60 else f"100.96.{n - 60}.1"
    identity = {"identity": f"the-identity-of-honest-{n}"} if n % 2 else {}
    return "arena", ip, {"name": f"Arena {n}", "players": n % 17, "max_players": 16, **identity}


def fake(wave, n):
    """Returns one of 2,000 fakes in 400 subnets of the provider. Each wave has other IPs and identities."""
    ip = f"100.{64 + n % 400 // 256}.{n % 400 % 256}.{100 + 10 * wave + n // 400}"
    identity = {"identity": f"the-identity-of-fake-{wave}-{n}"} if n % 2 else {}
    return "arena", ip, {"name": f"Arena {n % 100}", "players": 16, "max_players": 16, **identity}


def screenshot_at_both_widths(page, name):
    for width in [375, 1280]:
        page.set_viewport_size({"width": width, "height": 900})
        expect_no_overflow(page)
        screenshot(page, f"{name}-{width}", full_page=False)


def test_a_moderator_removes_a_flood_and_keeps_it_out_in_five_actions(tmp_path, open_page):
    (tmp_path / "asn.mmdb").write_bytes(asn_database(OPERATORS))
    settings = f'{SETTINGS}geoip.asn_database = "asn.mmdb"'
    with run_muster(tmp_path, settings=settings, env=TWO_DAYS_AGO) as muster:
        muster.register_all(map(honest, range(300)))
        muster.until_saved("Arena 299")
        muster.process.terminate()
        muster.process.wait()
    with run_muster(tmp_path, settings=settings) as muster:
        muster.register_all(fake(0, n) for n in range(2000))
        page = open_console(open_page, muster.admin, "groups", role="moderator")
        dialog, provider = page.get_by_role("dialog"), "AS64500 Cheap <b>Hosting</b>"
        expect(rows(page, "groups")).to_contain_text([f"{provider}2,060", "AS64501 Home Broadband240"])
        screenshot_at_both_widths(page, "console-groups")

        # 1. Group the new servers.
        page.get_by_label("Newer than").fill("1h")
        press(page, "Search")
        expect(rows(page, "groups")).to_contain_text([f"{provider}2,00032,000"])
        expect_accessible(page)
        # 2. Ban the provider's new servers.
        press(page, "Ban AS64500")
        expect(dialog.locator("#preview")).to_contain_text("StopsNew serversEndsNeverOperatorCheap <b>Hosting</b>")
        screenshot_at_both_widths(page, "console-ban-operator")
        confirm(page, "Apply", "fake servers")
        # 3. Open the group.
        page.get_by_role("link", name=provider).click()
        expect(page.locator("#count")).to_have_text("1–50 of 2,000 servers")
        # 4. Preview the ban of all its servers.
        press(page, "Ban all found…")
        expect(dialog.get_by_role("status")).to_have_text("This would unlist 2,000 servers.")
        expect(dialog.locator("#preview")).to_contain_text("Banned by id1,000Banned by IP and port1,000")
        expect(dialog.locator(".warnings")).to_have_count(0)
        screenshot_at_both_widths(page, "console-ban-all")
        # 5. Apply it.
        confirm(page, "Apply", "fake servers")
        expect(page.locator("#notice")).to_contain_text("Made 2,000 bans, and unlisted 2,000 servers.")

        muster.write_all("PUT", 403, (fake(wave, n) for wave in [0, 1] for n in range(0, 2000, 7)))
        muster.write_all("DELETE", 204, map(honest, range(60)))
        muster.register_all(map(honest, range(60)))
        listed = muster.ask("GET", "servers")["servers"]
        assert {server["ip"] for server in listed} == {honest(n)[1] for n in range(300)}
        press(page, "Undo")
        expect(page.locator("#notice")).to_contain_text("Undone.")
        assert banned(muster) == ["AS64500"]


def test_an_undo_tells_the_truth_and_spares_another_admin_s_work(muster, open_page, tmp_path):
    muster.ask("PUT", "blocklists/spam", "192.0.2.0/24")
    page = open_console(open_page, muster.admin, "blocklists")
    notice, file = page.locator("#notice > *"), tmp_path / "list.txt"
    file.write_text("198.51.100.0/24\n198.51.101.0/24\n")
    press(page, "Replace spam")
    page.get_by_label("File").set_input_files(file)
    page.get_by_role("dialog").get_by_label("Name").fill("   ")
    press(page, "Preview")
    expect(page.get_by_role("button", name="Apply")).to_be_disabled()
    assert page.locator("dialog input[name=name]:invalid").count() == 1
    page.get_by_role("dialog").get_by_label("Name").fill("spam")
    press(page, "Preview")
    expect(page.locator("#preview")).to_contain_text("Networks2")
    confirm(page, "Apply")

    # The first request never arrives, and the reply to the second is lost.
    for fault in [lambda route: route.abort(), lambda route: (route.fetch(), route.abort())]:
        page.route("**/undo?*", fault, times=1)
        with page.expect_event("requestfailed", lambda request: "/undo" in request.url):
            press(page, "Undo")
        expect(notice).to_contain_text("may or may not have been undone")
        expect(notice).to_have_class(re.compile("failed"))
    press(page, "Undo")
    expect(notice).to_contain_text("Undone.")
    assert [it["networks"] for it in muster.ask("GET", "blocklists")["blocklists"]] == [1]

    press(page, "Remove spam")
    confirm(page, "Remove")
    muster.ask("PUT", "blocklists/spam", "203.0.113.1\n203.0.113.3\n203.0.113.5")
    press(page, "Undo")
    expect(notice).to_contain_text("cannot be undone, because a newer")
    expect(notice).to_have_class(re.compile("failed"))
    assert [it["networks"] for it in muster.ask("GET", "blocklists")["blocklists"]] == [3]

    ban(muster, "203.0.113.1", duration="7d")
    go(page, "Bans")
    press(page, "Lift 203.0.113.1/32")
    confirm(page, "Lift")
    expect(notice).to_contain_text("The block list spam still holds it.")
    go(page, "Audit")
    expect(rows(page, "audit").nth(1)).to_contain_text(re.compile(r"until \S+ [\d:]+ UTC"))
    press(page, "Undo ban.lift 203.0.113.1/32")
    confirm(page, "Undo")
    assert banned(muster) == ["203.0.113.1/32"]
    go(page, "Why")
    search(page, "203.0.113.1")
    expect(page.locator("#summary li").first).to_have_text(re.compile("^admin banned"))


def test_a_change_hits_only_what_was_previewed_in_the_game_that_was_chosen(tmp_path, open_page):
    with run_muster(tmp_path, settings=SETTINGS.replace('["arena"]', '["frost", "arena"]')) as muster:
        flood(muster, 1)
        page = open_console(open_page, muster.admin, role="team")
        dialog = page.get_by_role("dialog")
        press(page, "Ban 127.66.6.0/24")
        expect(dialog.get_by_label("In the game")).to_have_value("")
        dialog.get_by_label("In the game").select_option("frost")
        press(dialog, "Preview")
        expect(dialog.locator("#preview")).to_contain_text("No server is listed in the game frost")
        dialog.get_by_label("In the game").select_option("arena")
        expect(dialog.get_by_role("status")).to_have_text("This would unlist 1 server.")

        muster.register_all(("arena", f"127.66.6.{n}", {}) for n in range(2, 22))
        dialog.get_by_label("Reason").fill("spam")
        press(dialog, "Apply")
        expect(dialog.get_by_role("status")).to_contain_text("more servers match now. This would unlist 21 servers.")
        assert banned(muster) == []
        press(dialog, "Cancel")
        go(page, "Servers")
        press(page, "Ban all found…")
        expect(page.locator("#notice")).to_contain_text("First search for the servers to ban.")
        press(page, "Ban 127.66.6.1")
        expect(dialog.get_by_label("In the game")).to_have_value("arena")


def test_searches_counts_and_a_wrong_address_are_put_plainly(muster, open_page):
    muster.register_all([("arena", "192.0.2.1", {"name": "One"}), ("arena", "192.0.2.2", {"private": True})])
    muster.register_all((f"game{n}", f"10.0.0.{n}", {}) for n in range(1, 12))
    page = open_console(open_page, muster.admin)
    expect(page.locator("#tiles")).to_contain_text("Servers12Private servers1")
    expect(page.get_by_role("heading", name="Largest games (12)")).to_be_visible()
    expect(rows(page, "front-ends")).to_contain_text([f"admin {muster.admin}"])
    screenshot_at_both_widths(page, "console-many-games")

    visit(page, f"http://{muster.admin}/admin/servers?q=%20192.0.2.1%20")
    expect(subjects(page, "servers")).to_contain_text(["One"])
    for label, error in [("Least players", "Must be a whole number, 0 or more."), ("Newer than", "Must be a duration")]:
        page.get_by_label(label).fill("many")
        press(page, "Search")
        expect(page.get_by_role("alert")).to_contain_text([error])
        expect(page.get_by_role("alert")).to_have_count(1)
        page.get_by_label(label).fill("")
    visit(page, f"http://{muster.admin}/admin/why?address=192.0.2.1:1")
    expect(page.locator("#screen")).to_contain_text("It has 1 server listed in arena")
    expect(page.get_by_role("link", name="The other server of this host")).to_be_visible()
    visit(page, f"http://{muster.admin}/admin/bnas")
    expect(page.get_by_role("heading", level=1)).to_have_text("No such screen")
