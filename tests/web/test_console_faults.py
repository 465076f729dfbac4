"""Tests the admin console while its data changes, on a slow link, and when the tracker fails."""

import re
import signal
from contextlib import closing

import pytest
from browsers import visit
from console import TOKENS, ban, banned, confirm, flood, open_console, press, rows, search, sign_in, subjects
from playwright.sync_api import expect
from rig import SETTINGS, SlowLink, run_muster


@pytest.fixture
def link(muster):
    with closing(SlowLink(muster.admin)) as link:
        yield link


def test_a_double_click_removes_one_and_there_is_a_way_back(muster, open_page):
    flood(muster, 2)
    ban(muster, "192.0.2.0/24")
    ban(muster, "192.0.2.1")
    original = ban(muster, "192.0.2.2", "spam", duration="7d", game="arena")
    page = open_console(open_page, muster.admin, "bans")
    page.get_by_role("button", name="Lift 192.0.2.2").dblclick()
    page.keyboard.type("appealed")
    page.get_by_role("dialog").get_by_role("button", name="Lift").dblclick()
    expect(page.locator("#notice")).to_contain_text("Lifted the ban of 192.0.2.2/32. It is still held by 1 other ban")
    assert banned(muster) == ["192.0.2.1/32", "192.0.2.0/24"]
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Undo").dblclick()
    expect(rows(page, "bans")).to_have_count(3)
    restored = muster.ask("GET", "bans")["bans"][0]
    assert [restored[it] for it in ("target", "reason", "game")] == ["192.0.2.2/32", "spam", "arena"]
    assert restored["expires_at"][:10] == original["expires_at"][:10]

    visit(page, f"http://{muster.admin}/admin/servers")
    page.get_by_role("button", name="Unlist").first.dblclick()
    page.keyboard.type("fake")
    page.get_by_role("dialog").get_by_role("button", name="Unlist").dblclick()
    expect(page.locator("#notice")).to_contain_text("Unlisted 127.66.6.1:7777. It comes back if it registers again")
    assert muster.ask("GET", "stats")["servers"] == 1


def test_tables_follow_other_admins_but_no_row_moves_under_the_pointer(muster, open_page):
    old = ban(muster, "192.0.2.1")
    page = open_console(open_page, muster.admin, "bans")
    page.mouse.move(0, 0)
    expect(subjects(page, "bans")).to_have_text(["192.0.2.1/32"])
    muster.ask("DELETE", f"bans/{old['id']}")
    ban(muster, "192.0.2.2")
    expect(subjects(page, "bans")).to_have_text(["192.0.2.2/32"])

    page.get_by_role("button", name="Lift").hover()
    ban(muster, "192.0.2.3")
    expect(page.get_by_role("button", name="Show changes")).to_be_visible()
    page.mouse.down()
    page.mouse.up()
    confirm(page, "Lift")
    assert banned(muster) == ["192.0.2.3/32"]


def test_it_warns_while_the_tracker_is_away_and_then_clears(muster, open_page):
    page = open_console(open_page, muster.admin)
    warning, store = page.get_by_role("alert"), page.locator("#tiles dd").last
    muster.process.send_signal(signal.SIGSTOP)
    expect(warning).to_contain_text("The tracker is not answering. This is how things stood at")
    expect(store).to_have_text("Unknown")
    muster.process.send_signal(signal.SIGCONT)
    expect(warning).to_be_hidden()
    expect(store).to_have_text("Up")

    page.route("**/admin/v1/**", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.reload()
    expect(warning).to_contain_text("502")
    page.unroute("**/admin/v1/**")
    expect(store).to_have_text("Up")
    expect(warning).to_be_hidden()

    muster.process.kill()
    expect(warning).to_contain_text("not answering")
    with run_muster(muster.folder / "again", admin=muster.admin):
        expect(warning).to_be_hidden()


def test_it_warns_while_redis_is_away(tmp_path, redis, open_page):
    process, flag = redis
    with run_muster(tmp_path, flag) as muster:
        page = open_console(open_page, muster.admin)
        process.send_signal(signal.SIGSTOP)
        expect(page.get_by_role("alert")).to_contain_text("cannot reach its store")
        process.send_signal(signal.SIGCONT)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_bad_search_keeps_its_error_to_itself(muster, open_page):
    page = open_console(open_page, muster.admin)
    network = page.get_by_label("IP or network")
    network.fill("127.66.6")
    press(page, "Search")
    expect(network).to_have_accessible_description(re.compile("127.66.6.* is not"))
    press(page, "Pause registration…")
    confirm(page, "Pause")
    expect(page.locator("#notice")).to_contain_text("Registration is paused.")
    press(page, "Sign out")
    sign_in(page, muster.token)
    expect(page.get_by_role("alert")).to_have_text([re.compile("127.66.6.* is not")])
    expect(page.locator("#tiles")).to_be_visible()
    network.fill("")
    press(page, "Search")
    expect(page.get_by_role("alert")).to_have_count(0)

    visit(page, f"http://{muster.admin}/admin/why?address=nonsense&fbclid=x")
    expect(page.get_by_role("searchbox")).to_have_accessible_description(re.compile("is not an IP"))


def test_only_what_was_previewed_can_be_applied(muster, link, open_page):
    flood(muster, 3)
    page = open_console(open_page, link.address, "bans")
    dialog = page.get_by_role("dialog")
    press(page, "New ban…")
    dialog.get_by_label("Reason").fill("spam")
    dialog.get_by_label("Target").fill("127.66.6.1")
    with link.held():
        press(dialog, "Preview")
        dialog.get_by_label("Target").fill("127.66.6.0/24")
    expect(dialog.get_by_role("button", name="Apply")).to_be_enabled()
    assert dialog.get_by_role("status").text_content() == "This would unlist 3 servers."
    with link.held():
        dialog.get_by_label("Target").fill("127.66.6.2")
        dialog.get_by_role("button", name="Apply").click(force=True)
        assert banned(muster) == []
    press(dialog, "Apply")
    expect(subjects(page, "bans")).to_have_text(["127.66.6.2/32"])


def test_closing_during_apply_tells_the_truth(muster, link, open_page):
    flood(muster, 3)
    page = open_console(open_page, link.address)
    dialog = page.get_by_role("dialog")
    press(page, "Ban 127.66.6.0/24")
    dialog.get_by_label("Reason").fill("spam")
    expect(dialog.get_by_role("button", name="Apply")).to_be_enabled()
    with link.held():
        press(dialog, "Apply")
        expect(dialog.get_by_role("status")).to_contain_text("Closing this does not stop it")
        press(dialog, "Close")
    expect(page.locator("#notice")).to_contain_text("Banned 127.66.6.0/24")
    press(page, "Undo")
    expect(page.locator("#notice")).to_contain_text("Undone")
    assert banned(muster) == []


def test_signing_out_during_a_search_stays_signed_out(muster, link, open_page):
    flood(muster, 3)
    page = open_console(open_page, link.address, "servers")
    with link.held():
        search(page, "free")
        press(page, "Sign out")
    # These requests use the same slow link, so the search's reply has arrived by the time that they finish.
    page.evaluate("fetch('/healthz').then(() => fetch('/healthz'))")
    expect(page.get_by_label("Admin token")).to_be_visible()
    assert "127.66.6" not in page.content()


def test_a_token_that_is_changed_or_revoked_loses_its_dialogs(muster, open_page):
    ban(muster, "192.0.2.1")
    page = open_console(open_page, muster.admin, "bans", role="moderator")
    press(page, "New ban…")
    muster.reload(SETTINGS.replace('role = "moderator" }', 'role = "viewer" }'))
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("button", name="Lift")).to_have_count(0)
    muster.reload(SETTINGS)
    press(page, "Lift 192.0.2.1/32")
    muster.reload(SETTINGS.replace(TOKENS["moderator"], "quite-another-token"))
    expect(page.get_by_role("alert")).to_contain_text("not an admin token")
    expect(page.get_by_role("dialog")).to_have_count(0)
