"""Signing in, refreshing, and what happens when either fails."""

import uuid

from playwright.sync_api import expect

from tests.functions.dashboard.browser import answer, button, fail, notice, row, show, sign_in
from tests.support.world import HOUR, PASSWORD

SET_HIDDEN = """(hidden) => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""

COUNT_REQUESTS = """() => {
    const send = fetch;
    window.requests = 0;
    window.fetch = (...request) => (window.requests++, send(...request));
}"""


def test_signing_in_leads_to_the_address_that_was_asked_for(open_tab, api):
    page = open_tab()
    page.goto("/#/workers")

    sign_in(page, api.user["email"], "not the password")
    expect(page.get_by_role("alert")).to_contain_text("password")
    sign_in(page, api.user["email"], PASSWORD)
    expect(page.get_by_text("No workers")).to_be_visible()

    button(page, "Change password").click()
    answer(page, "Save", Current="not the password", New="another password")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text(
        "Current password is wrong."
    )
    button(page, "Show").last.click()
    expect(page.get_by_label("New password")).to_have_attribute("type", "text")
    expect(page.get_by_label("New password")).to_have_value("another password")
    answer(page, "Save", Current=PASSWORD)
    expect(notice(page)).to_contain_text("Changed your password")

    headers = {"Authorization": f"Bearer {page.evaluate('localStorage[`runlane.token`]')}"}
    assert page.request.get("/api/me", headers=headers).status == 200
    button(page, "Sign out").click()
    expect(page.get_by_label("Email")).to_be_visible()
    assert page.request.get("/api/me", headers=headers).status == 401
    page.reload()
    sign_in(page, api.user["email"], "another password")
    expect(page.get_by_text("No workers")).to_be_visible()


def test_an_api_key_or_a_new_organization_gets_in_too(open_tab, api):
    page = open_tab()
    page.goto("/")
    button(page, "Use an API key").click()
    page.get_by_label("API key").fill("“rl_123”")
    button(page, "Continue").click()
    expect(page.get_by_role("alert")).to_contain_text("An API key has no “ in it")
    page.get_by_label("API key").fill(f" {api.with_key('viewer').token} ")
    button(page, "Continue").click()
    expect(page.get_by_text("viewer · Acme")).to_be_visible()

    button(page, "Sign out").click()
    button(page, "New organization").click()
    page.get_by_label("Organization").fill("Initech")
    page.get_by_label("Email").fill("first@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    button(page, "Create organization").click()
    expect(page.get_by_text("owner · Initech")).to_be_visible()
    expect(page.get_by_text("No jobs yet")).to_be_visible()


def test_an_expired_login_says_so_and_keeps_the_address(page, world, api):
    api.queue()
    show(page, "queues")
    fail(page, "**/pause", None, when=[0], method="POST")
    button(page, "Pause").click()
    expect(notice(page)).to_contain_text("can't be reached")
    show(page, "locks")

    world.advance(25 * HOUR)
    page.clock.fast_forward("00:10")

    expect(page.get_by_role("alert")).to_contain_text("Your login has expired")
    sign_in(page, api.user["email"], PASSWORD)
    expect(page.get_by_text("No locks")).to_be_visible()
    expect(notice(page)).to_have_count(0)


def test_a_view_refreshes_itself_unless_hidden_or_frozen(page, api):
    show(page, "workers")
    page.evaluate(COUNT_REQUESTS)

    def requests_in_ten_minutes():
        page.evaluate("window.requests = 0")
        page.clock.fast_forward("10:00")
        return page.evaluate("window.requests")

    api.post("workers", {"hostname": "first"})
    page.clock.fast_forward("00:06")
    expect(row(page, "first")).to_be_visible()

    page.evaluate(SET_HIDDEN, True)
    assert requests_in_ten_minutes() == 0
    api.post("workers", {"hostname": "second"})
    page.evaluate(SET_HIDDEN, False)
    expect(row(page, "second")).to_be_visible()

    button(page, "Live").click()
    expect(button(page, "Frozen")).to_be_visible()
    assert requests_in_ten_minutes() == 0


def test_a_refresh_keeps_what_is_being_typed(page, world, api):
    first, second = api.queue("a"), api.queue("b")
    show(page, "jobs")
    button(page, "Submit a job").click()
    page.get_by_role("dialog").get_by_label("Queue").select_option(second.id)
    page.get_by_label("Payload").fill("[1]")

    first.submit(task="meanwhile")
    world.settle()
    page.clock.fast_forward("00:06")
    expect(page.get_by_text("meanwhile")).to_be_attached()
    answer(page, "Submit")

    expect(notice(page)).to_contain_text("Submitted to b")
    assert [job["payload"] for job in second.jobs()] == [[1]]


def test_an_outage_keeps_the_data_says_how_old_it_is_and_heals(page, api):
    api.post("workers", {"hostname": "box"})
    show(page, "workers")

    page.route("**/api/**", lambda route: route.abort())
    page.clock.fast_forward("00:06")
    expect(page.get_by_role("alert")).to_contain_text("Showing data from")
    expect(row(page, "box")).to_be_visible()

    page.unroute("**/api/**")
    page.route("**/api/locks", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway"))
    page.get_by_role("link", name="Locks").click()
    expect(page.get_by_text("Runlane answered 502")).to_be_visible()

    page.unroute("**/api/locks")
    page.clock.fast_forward("02:00")
    expect(page.get_by_text("No locks")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_link_to_a_queue_that_is_newer_than_the_tab_works_at_once(page, api):
    show(page, "locks")
    page.locator("#live").click()  # Frozen, so that no refresh comes to help.

    show(page, f"schedules?queue={api.queue('first').id}", "Schedules")
    show(page, f"queues/{api.queue('second').id}", "second")

    expect(page).to_have_title("second · Runlane")


def test_an_address_that_leads_nowhere_says_so(page):
    for path, title in {
        f"jobs/{uuid.uuid4()}": "No such job",
        "queues/gone": "No such queue",
        "dlq?queue=gone": "No such queue",
        "jobs?queue=gone": "No such queue",
        "schedules?queue=gone": "No such queue",
        "triggers?queue=gone": "No such queue",
        "nowhere": "No such page",
        "jobs/%E0%A4%A": "No such job",
    }.items():
        show(page, path, title)
        expect(page).to_have_title(f"{title} · Runlane")


def test_the_apis_errors_become_sentences_and_names_keep_their_case(open_tab):
    sentences = {
        "current_password: is wrong": "Current password is wrong.",
        "name: String should have at most 9 characters": "Name should have at most 9 characters.",
        "rate_limit.limit: Input should be greater than 0; task: is required": (
            "Rate limit should be greater than 0. Task is required."
        ),
        "timezone: 'mars' is unknown; use an IANA name": (
            "Timezone: 'mars' is unknown; use an IANA name."
        ),
        "the lease has ended": "The lease has ended.",
        "queue not found": "Queue not found.",
        "ada@example.com is the last owner": "ada@example.com is the last owner.",
    }
    page = open_tab()
    page.goto("/")

    script = "async (all) => { const m = await import('lib/messages.js'); "
    script += "return all.map((each) => m.inWords(each)) }"
    assert page.evaluate(script, list(sentences)) == list(sentences.values())
