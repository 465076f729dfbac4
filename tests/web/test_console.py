"""Tests a moderator's tasks in the admin console, each from start to end."""

import json
import re

import pytest
from browsers import expect_accessible, expect_no_overflow, name_of, screenshot, tab_to
from console import (
    MARKUP,
    TOKENS,
    ban,
    banned,
    confirm,
    flood,
    go,
    open_console,
    press,
    rows,
    search,
    sign_in,
    subjects,
)
from playwright.sync_api import expect
from rig import run_muster

WIDTHS = [375, 1280]


@pytest.mark.parametrize("width", WIDTHS)
def test_a_flood_is_seen_previewed_banned_explained_and_lifted(muster, open_page, width):
    page = open_console(open_page, muster.admin, width=width)
    expect(page.locator("#count")).to_have_text("0 subnets")
    flood(muster)
    muster.register("arena", "127.1.0.1", name="Honest Arena")
    servers, dialog = page.locator("#tiles dd").first, page.get_by_role("dialog")
    expect(servers).to_have_text("201")
    expect(rows(page, "subnets").first).to_contain_text(f"127.66.6.0/24200{MARKUP}")

    press(page, "Ban 127.66.6.0/24")
    dialog.get_by_label("Duration").fill("7d")
    expect(dialog.locator("#preview")).to_contain_text(re.compile(r"Ends20\d\d-\S+ \S+ UTC"))
    expect(dialog.get_by_role("status")).to_have_text("This would unlist 200 servers.")
    expect(dialog.get_by_role("button", name="Apply")).to_be_in_viewport(ratio=1)
    assert muster.write("PATCH", "arena", "127.66.6.1") == 200
    assert page.locator("main img, main b, dialog img, dialog b").count() == 0
    expect_accessible(page)
    screenshot(page, f"console-preview-{width}", full_page=False)
    confirm(page, "Apply", MARKUP)
    expect(page.locator("#notice")).to_contain_text("Banned 127.66.6.0/24, and unlisted 200 servers.")
    expect(servers).to_have_text("1")
    assert muster.write("PUT", "arena", "127.66.6.1") == 403

    go(page, "Why")
    search(page, "127.66.6.1:7777")
    for words in ["127.66.6.1:7777 is not listed", "banned 127.66.6.0/24", MARKUP, "was refused at"]:
        expect(page.locator("#summary")).to_contain_text(words)
    press(page, "Lift 127.66.6.0/24")
    confirm(page, "Lift", "appealed")
    go(page, "Audit")
    expect(rows(page, "audit").first).to_contain_text("ban.lift127.66.6.0/24appealedadmin")
    muster.register("arena", "127.66.6.1")


def test_a_preview_gives_the_real_target_and_says_what_would_be_refused(muster, open_page):
    flood(muster, 51)
    ban(muster, "2001:db8::/64")
    page = open_console(open_page, muster.admin, "bans")
    dialog = page.get_by_role("dialog")
    preview, apply = dialog.locator("#preview"), dialog.get_by_role("button", name="Apply")
    press(page, "New ban…")
    expect(apply).to_be_disabled()
    dialog.get_by_label("Target").fill("2001:db8::1")
    dialog.get_by_label("Let its players read lists").check()
    press(dialog, "Preview")
    expect(preview).to_contain_text("Target2001:db8::/64StopsHostingEndsNever")
    expect(preview).to_contain_text("There is already a ban")

    dialog.get_by_label("Duration").fill("1M")
    expect(dialog.get_by_label("Duration")).to_have_accessible_description(re.compile("minute"))
    dialog.get_by_label("Duration").fill("")
    dialog.get_by_label("Target").fill("2.0.0.0/7")
    expect(preview).to_contain_text("tick “Allow wide networks”")
    expect(apply).to_be_disabled()
    dialog.get_by_label("Allow wide networks").check()
    expect(apply).to_be_enabled()
    confirm(page, "Apply")
    expect(rows(page, "bans").first).to_contain_text("2.0.0.0/7a reasonHosting")

    page = open_console(open_page, muster.admin, role="team")
    press(page, "Ban 127.66.6.0/24")
    expect(page.locator("#preview")).to_contain_text("StopsHosting in arena")
    expect(page.locator("#preview")).to_contain_text("max_hits is 50")
    expect(page.get_by_role("button", name="Apply")).to_be_disabled()


def test_servers_are_narrowed_sorted_read_in_full_and_unlisted(muster, open_page):
    whole = {"name": "Ours", "players": 9, "bots": 2, "tags": ["eu"], "description": MARKUP, "mods": ["instagib"]}
    muster.register_all([("arena", "133.11.0.1", whole)], **{"Muster-Publisher": "the-token-of-the-studio"})
    muster.register_all(
        [("arena", "10.0.0.1", {"name": "Quiet"}), ("..", "10.0.0.2", {"name": "Liar", "players": 999})]
    )
    page = open_console(open_page, muster.admin, "servers")
    names = subjects(page, "servers").get_by_role("link")
    page.get_by_label("Order").select_option("players")
    expect(names).to_have_text(["Liar", "Ours", "Quiet"])
    expect(rows(page, "servers").nth(1)).to_contain_text("JPOfficial: Studio#eu133.11.0.1:7777arena92 bots")
    for label, value, expected in [
        ("Game", "arena", ["Ours", "Quiet"]),
        ("IP or network", "10.0.0.1:7777", ["Quiet"]),
        ("Least players", "100", ["Liar"]),
        ("Older than", "1h", []),
        ("Newer than", "1h", ["Liar", "Ours", "Quiet"]),
    ]:
        page.get_by_label(label, exact=True).fill(value)
        press(page, "Search")
        expect(names).to_have_text(expected)
        page.get_by_label(label, exact=True).fill("")

    press(page, "Unlist 10.0.0.2:7777")
    confirm(page, "Unlist", "fake count")
    expect(names).to_have_text(["Ours", "Quiet"])
    assert muster.ask("GET", "audit")["audit"][0]["reason"] == "fake count"
    names.first.click()
    expect(page.locator("#screen")).to_contain_text(f"Description{MARKUP}Modsinstagib")
    page.go_back()
    expect(names).to_have_text(["Ours", "Quiet"])
    expect(page.get_by_label("Order")).to_have_value("players")


def test_a_word_is_refused_and_allowed_again(muster, open_page):
    muster.register_all([("arena", "10.0.0.1", {"meta": {"motd": "Rüde"}}), ("arena", "10.0.0.2", {"name": "Prudent"})])
    page = open_console(open_page, muster.admin, "rules")
    press(page, "New rule…")
    page.keyboard.type("RUDE\n")
    expect(rows(page, "hits")).to_have_text(["10.0.0.1:7777arenameta.motd"])
    confirm(page, "Apply", "manners")
    assert muster.write("PUT", "arena", "127.1.0.1", name="rude") == 403
    press(page, "Remove rude")
    confirm(page, "Remove")
    expect(rows(page, "rules")).to_have_count(0)
    press(page, "Undo")
    expect(rows(page, "rules")).to_contain_text(["rudemanners"])
    muster.ask("POST", "rules", {"word": "so rude", "reason": ""})
    press(page, "Remove so rude")
    confirm(page, "Remove")
    expect(page.locator("#notice")).to_contain_text("Another rule still refuses it.")


def test_a_block_list_is_previewed_imported_saved_removed_and_brought_back(muster, open_page, tmp_path):
    muster.register_all([("arena", "192.0.2.7", {"name": "Inside"})])
    file = tmp_path / "list.txt"
    file.write_text("# spam\r\n192.0.2.0/24\r\nnonsense\r\n2.0.0.0/7\r\n", encoding="utf-16")
    page = open_console(open_page, muster.admin, "blocklists")
    dialog, preview = page.get_by_role("dialog"), page.locator("#preview")
    press(page, "Import…")
    dialog.get_by_label("Name").fill("two words")
    dialog.get_by_label("File").set_input_files(file)
    press(dialog, "Preview")
    expect(dialog).to_contain_text("name is 1 to 63")
    dialog.get_by_label("Name").fill("spam")
    for words in ["Networks1Skipped lines2", "Line 3", "tick “Allow wide networks”", "Inside"]:
        expect(preview).to_contain_text(words)
    screenshot(page, "console-import", full_page=False)
    confirm(page, "Apply")
    expect(rows(page, "blocklists")).to_contain_text(["spam1admin"])

    press(page, "Replace spam")
    dialog.get_by_label("File").set_input_files(file)
    dialog.get_by_label("Allow wide networks").check()
    press(dialog, "Preview")
    expect(preview).to_contain_text("Networks2Skipped lines1ReplacesA list of 1 network")
    confirm(page, "Apply")
    press(page, "Remove spam")
    confirm(page, "Remove")
    expect(rows(page, "blocklists")).to_have_count(0)
    press(page, "Undo")
    expect(rows(page, "blocklists")).to_have_count(1)
    assert downloaded(page, "Download spam") == "2.0.0.0/7\n192.0.2.0/24\n"


def downloaded(page, button):
    """Presses a download button, and returns the file's text.

    Playwright does not report downloads in Firefox, so there this reads the blob that the page gives the browser.
    """
    page.evaluate("""() => {
        const make = URL.createObjectURL;
        window.saved = new Promise((resolve) => (URL.createObjectURL = (blob) => (resolve(blob.text()), make(blob))));
    }""")
    if page.context.browser.browser_type.name == "firefox":
        press(page, button)
        return page.evaluate("window.saved")
    with page.expect_download() as download:
        press(page, button)
    return download.value.path().read_text()


def test_registration_is_paused_and_a_backup_is_saved_and_imported(muster, open_page, tmp_path):
    lifted = ban(muster, "192.0.2.1")
    page = open_console(open_page, muster.admin)
    backup = tmp_path / "backup.json"
    backup.write_text(downloaded(page, "Export"))
    assert json.loads(backup.read_text())["bans"][0]["id"] == lifted["id"]
    muster.ask("DELETE", f"bans/{lifted['id']}")
    press(page, "Import…")
    page.get_by_label("File").set_input_files(backup)
    confirm(page, "Import")
    assert banned(muster) == ["192.0.2.1/32"]
    expect(page.locator("#notice")).to_contain_text("Added 1 ban, 0 rules and 0 block lists.")
    press(page, "Import…")
    page.get_by_label("File").set_input_files(backup)
    confirm(page, "Import")
    expect(page.locator("#notice")).to_contain_text("no ban, rule or block list that is not here already")

    press(page, "Pause registration…")
    confirm(page, "Pause", "a flood")
    expect(page.get_by_text("Paused", exact=True)).to_be_visible()
    assert muster.write("PUT", "arena", "127.4.0.1") == 503
    assert muster.ask("GET", "audit")["audit"][0]["reason"] == "a flood"
    press(page, "Resume registration…")
    confirm(page, "Resume")
    muster.register("arena", "127.4.0.1")


def test_the_keyboard_does_it_all_and_keeps_its_focus(muster, open_page):
    for n in range(60):
        ban(muster, f"192.0.2.{n}")
    page = open_page(f"http://{muster.admin}/")
    expect(page.get_by_label("Admin token")).to_be_focused()
    page.keyboard.type(f"{TOKENS['moderator']}\n")
    title, new_ban = page.get_by_role("heading", level=1), page.get_by_role("button", name="New ban…")
    expect(title).to_be_focused()
    for _ in range(5):
        page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(title).to_have_text("Bans")
    page.keyboard.press("Tab")
    page.keyboard.type("\n")
    page.keyboard.type("198.51.100.1")
    page.keyboard.press("Tab")
    page.keyboard.type("spam\n")
    apply = page.get_by_role("button", name="Apply")
    expect(apply).to_be_enabled()
    tab_to(page, apply, most=7)
    page.keyboard.press("Enter")
    expect(new_ban).to_be_focused()

    lifts = page.get_by_role("button", name="Lift")
    expect(lifts.first).to_have_accessible_name("Lift 198.51.100.1/32")
    tab_to(page, lifts.first, most=10)
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(lifts.first).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.type("a mistake\n")
    expect(page.locator("#count")).to_contain_text("of 60 bans")
    expect(lifts.first).to_be_focused()
    page.keyboard.press("Escape")
    tab_to(page, page.get_by_role("button", name="Undo"), most=3)
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_contain_text("of 61 bans")
    tab_to(page, page.get_by_role("button", name="Next"), most=10)
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("51–61 of 61 bans")
    expect(page.get_by_role("button", name="Next")).to_be_focused()


def test_two_consoles_on_two_front_ends_show_each_others_work(tmp_path, redis, open_page):
    with run_muster(tmp_path / "a", redis[1]) as one, run_muster(tmp_path / "b", redis[1]) as other:
        first, second = open_console(open_page, one.admin), open_console(open_page, other.admin, "bans")
        release = one.ask("GET", "stats")["frontends"][0]["version"]
        expect(rows(first, "front-ends").locator(".name")).to_have_text([release, release])
        flood(other, 3)
        press(first, "Ban 127.66.6.0/24")
        confirm(first, "Apply")
        expect(subjects(second, "bans")).to_have_text(["127.66.6.0/24"])
        assert other.write("PUT", "arena", "127.66.6.1") == 403
        go(first, "Why")
        search(first, "127.66.6.1")
        expect(first.locator("#summary")).to_contain_text("was refused")
        press(second, "Lift 127.66.6.0/24")
        confirm(second, "Lift")
        expect(first.locator("#summary li").first).to_contain_text("(no longer in force)")
        # A front end counts as silent only after 5 s, so this is checked in one browser.
        if name_of(first) == "chromium":
            go(first, "Overview")
            other.process.kill()
            expect(rows(first, "front-ends").first).to_contain_text(f"admin {other.admin}Not answering since")


@pytest.mark.parametrize("pasted", ["“{}”", ' "{}" '])
def test_a_token_is_taken_as_it_was_pasted(muster, open_page, pasted):
    page = open_page(f"http://{muster.admin}/", width=375)
    sign_in(page, "a-wrong’token-Ж-of-some-length")
    expect(page.get_by_role("alert")).to_contain_text("not an admin token")
    expect_accessible(page)
    expect_no_overflow(page)
    sign_in(page, pasted.format(muster.token))
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
