"""The admin console, used as an admin uses it."""

from playwright.sync_api import expect

from browsers import screenshot

MARKUP = "<img src=x onerror=alert(1)><b>FREE</b>"


def sign_in(page, token):
    page.get_by_label("Admin token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_an_admin_finds_a_flood_previews_a_ban_applies_it_and_lifts_it(muster, open_page):
    for n in range(1, 201):
        muster.register("arena", f"127.66.6.{n}", name=f"{MARKUP} {n}")
    for n in range(1, 4):
        muster.register("arena", f"127.66.{n}.1", name=f"Honest server {n}", players=n)
    page = open_page(f"http://{muster.admin}/")
    sign_in(page, "a-wrong-token-of-some-length")
    expect(page.get_by_role("alert")).to_contain_text("not an admin token")
    sign_in(page, muster.token)

    servers = page.locator("#counts dd").first
    flood = page.locator("#subnets tbody tr").first
    expect(servers).to_have_text("203")
    expect(flood).to_contain_text(f"127.66.6.0/24200{MARKUP}")
    screenshot(page, "console")

    flood.get_by_role("button", name="Ban…").click()
    page.get_by_label("Reason").fill(MARKUP)
    page.get_by_label("Duration").fill("7d")
    expect(page.get_by_role("button", name="Apply")).to_be_disabled()
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("status")).to_have_text("This would unlist 200 servers.")
    assert muster.write("PATCH", "arena", "127.66.6.1") == 200
    screenshot(page, "console-preview")

    page.get_by_role("button", name="Apply").click()
    expect(servers).to_have_text("3")
    expect(page.locator("#bans tbody")).to_contain_text(f"127.66.6.0/24{MARKUP}admin")
    assert muster.write("PUT", "arena", "127.66.6.1") == 403
    assert page.locator("main img, main b, dialog img, dialog b").count() == 0

    page.get_by_role("button", name="Lift").click()
    expect(page.locator("#audit tbody tr").first).to_contain_text("ban.lift")
    muster.register("arena", "127.66.6.1")
    expect(servers).to_have_text("4")


def test_an_admin_searches_for_a_word_refuses_it_and_pauses(muster, open_page):
    muster.register("arena", "127.1.0.1", name="Rüde name")
    muster.register("arena", "127.2.0.1", name="Prudent name")
    muster.register("arena", "127.3.0.1", name="Other")
    page = open_page(f"http://{muster.admin}/")
    sign_in(page, muster.token)
    page.get_by_role("searchbox").fill("rude")
    page.keyboard.press("Enter")
    expect(page.locator("#servers-total")).to_have_text("2")

    page.get_by_role("button", name="New rule…").click()
    page.get_by_label("Word", exact=True).fill("rude")
    page.get_by_label("Reason").fill("manners")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("This would unlist 1 server.")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#servers-total")).to_have_text("1")

    page.get_by_role("button", name="Pause registration").click()
    expect(page.get_by_text("Registration is paused")).to_be_visible()
    assert muster.write("PUT", "arena", "127.4.0.1") == 503
