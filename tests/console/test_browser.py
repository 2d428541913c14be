"""A real browser on a real server. The agent is an MCP client, which sees each effect."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.stores import only_on

pytestmark = only_on("sqlite")  # test_pages.py puts the same pages to both stores


def press(page, name, said):
    page.get_by_role("button", name=name).click()
    expect(page.get_by_role("status")).to_contain_text(said)


def test_the_owner_approves_promotes_disputes_and_resets(page, office):
    first, second, third = (office.file(outcome="<img src=x onerror=alert(1)> falls") for _ in range(3))
    page.goto(page.url.partition("s/")[0])  # a bookmark finds the session again
    expect(page.locator(".request")).to_have_count(3)
    expect(page.locator(f"#{first}")).to_contain_text("<img src=x")
    for key in "jjr":
        page.keyboard.press(key)
    page.keyboard.type("Not a good day\n")
    expect(page.get_by_role("status")).to_contain_text(second)
    expect(page.locator(f"#{first}")).to_be_focused()
    page.keyboard.press("a")
    expect(page.get_by_role("status")).to_contain_text(first)
    page.get_by_label("Note for the agent").fill("Go on")
    page.keyboard.press("Enter")  # which by itself decides nothing
    press(page, "Approve", third)
    seen = [(office.find(id)["state"], office.find(id)["note"]) for id in (first, second, third)]
    assert seen == [("cleared", None), ("rejected", "Not a good day"), ("cleared", "Go on")]

    with ThreadPoolExecutor() as aside:  # Playwright's event loop has this thread
        aside.submit(office.graded, "hit", "hit", action_type="echo").result()
        page.reload()
        page.get_by_role("button", name="Promote").click()
        expect(page.get_by_role("alert")).to_contain_text("have not reviewed")
        page.get_by_role("link", name="First review 2 grades").click()
        press(page, "Confirm review", "Confirmed 2")
        press(page, "Promote", "echo is now promoted")
        *kept, doubted = aside.submit(office.graded, "hit", "hit", action_type="echo").result()
    assert office.find(doubted)["cleared_by"] == "autonomy"

    page.get_by_role("link", name="Inbox").click()
    page.locator(f"[name=dispute][value={doubted}]").check()
    page.get_by_label("Why you dispute").fill("Wrong day")
    press(page, "Dispute 1, confirm the rest", doubted)
    assert (office.find(doubted)["state"], office.find(kept[0])["confirmed"]) == ("disputed", True)
    assert office.standing("echo")["tripped"]

    expect(page.locator(".edge.bad")).to_contain_text(doubted)
    page.get_by_label("What you found").fill("Checked it")
    press(page, "Reset breaker", "echo is now promoted")
    assert (office.standing("echo")["tripped"], office.standing("echo")["reset_note"]) == (False, "Checked it")
