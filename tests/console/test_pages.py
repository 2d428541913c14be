import html
import re

import pytest

from mcp_setpoint.console.acts import ACTS
from tests.suites import PASSPHRASE, make_suite, put

PAGES = ("/", "/autonomy", "/predictions", "/evals", "/fleet", "/policy")
HOSTILE = "<script>x</script>\"'\u202e\x1b[2J"


def test_nothing_opens_without_the_session_not_even_with_an_agents_token(browser, office):
    id = office.file()
    token = re.search(r"setpoint_\S+", office.owner("token", "add", "ada").out)[0]
    browser.client.cookies.clear()
    bearer = {"Authorization": f"Bearer {token}", "Cookie": f"setpoint={token}"}
    for path in (*PAGES, f"/predictions/{id}", "/pulse"):
        assert browser.send("GET", browser.base + path, headers=bearer).status_code == 401
    for act in ACTS:
        form = {"csrf": browser.csrf, "id": id}
        assert browser.send("POST", f"{browser.base}/do/{act}", data=form, headers=bearer).status_code == 401
    assert (browser.sign_in(token).status_code, office.find(id)["state"]) == (401, "pending")


def test_guessing_is_slowed_down(browser):
    for _ in range(5):
        browser.sign_in("a guess")
    browser.wait(seconds=-60)
    assert "was not checked" in browser.sign_in().text


def test_the_cookie_is_confined_to_a_secret_path_and_the_session_ends(browser):
    cookie = browser.sign_in(back="//elsewhere.invalid/\\").history[0].headers
    assert all(part in cookie["set-cookie"] for part in (f"Path={browser.base};", "HttpOnly", "SameSite=strict"))
    assert cookie["location"] == f"{browser.base}/"
    browser.wait(hours=13)
    assert browser.send("GET", f"{browser.base}/").status_code == 401
    browser.sign_in()
    stolen = {"Cookie": f"setpoint={browser.client.cookies.get('setpoint', path=browser.base)}"}
    browser.send("POST", f"{browser.base}/sign-out", data={"csrf": browser.csrf})
    assert browser.send("GET", f"{browser.base}/", headers=stolen).status_code == 401


def test_a_forged_or_oversized_request_changes_nothing(browser, office):
    form, url = {"csrf": browser.csrf, "id": (id := office.file())}, f"{browser.base}/do/approve"
    tries = [
        (403, form | {"csrf": "é"}, {}),
        (403, form, {"Origin": "http://localhost:2"}),
        (403, form, {"Origin": "null"}),
        (403, form, {"Sec-Fetch-Site": "same-site"}),
        (421, form, {"Host": "localhost.example.invalid"}),
        (413, form | {"note": "x" * 70_000}, {}),
    ]
    for status, data, headers in tries:
        response = browser.send("POST", url, data=data, headers=headers)
        assert (response.status_code, "default-src 'none'" in response.headers["content-security-policy"]) == (
            status,
            True,
        )
    assert (browser.send("GET", url, params=form).status_code, office.find(id)["state"]) == (404, "pending")


def test_deciding_too_late_changes_nothing_and_says_why(browser, office):
    first, late = office.file(), office.file()
    one_tab, another, of_late = browser.form("/", first), browser.form("/", first), browser.form("/", late)
    assert "note is empty" in browser.do("reject", **one_tab)
    assert "Approved" in browser.do("approve", **one_tab)
    for act in ("approve", "reject"):
        assert "was not made. It is now approved." in browser.do(act, **another, note="again")
    assert "Rejected" in browser.on_prediction("reject", first, note="on second thoughts")
    browser.wait(days=8)
    browser.sign_in()
    assert "It is now expired" in browser.do("approve", **of_late | {"csrf": browser.csrf})


def test_a_decision_must_name_the_state_of_its_own_request(browser, office):
    id, other = office.file(), office.file()
    for fields in ({}, {"seen": ""}, browser.form("/", other)):
        assert "has changed since it was shown" in browser.do("approve", **fields | {"id": id})
    assert office.find(id)["state"] == "pending"


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_request_is_not_approved_once_its_type_is_declared_differently(browser, office):
    shown = browser.form("/", id := office.file())
    put(office.home.policies, "actions.toml", '[actions]\npause = { effects = [], commands = ["rm *"] }')
    office.owner("policy", "apply")
    assert "declares it differently" in browser.do("approve", **shown)
    assert "Approved" in browser.on_prediction("approve", id)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_the_server_itself_asks_for_the_second_step(browser, office):
    kinds = {"spends_money": "spends money", "irreversible": "cannot be undone", "first_contact": "contacts someone"}
    put(office.home.policies, "actions.toml", "\n".join(f'actions.{kind}.effects = ["{kind}"]' for kind in kinds))
    office.owner("policy", "apply")
    for name, why in (kinds | {"invented": "is not declared"}).items():
        id = office.file(name)
        assert why in browser.on_prediction("approve", id)
        assert office.find(id)["state"] == "pending"
        assert "Approved" in browser.on_prediction("approve", id, sure="on")


def test_a_type_is_not_reset_or_promoted_on_an_older_record_but_can_always_be_demoted(browser, office):
    shown = browser.form("/autonomy", "type-pause")
    office.graded("hit")
    assert "is now promoted" in browser.do("promote", **shown, daily_cap=9, force="on")
    shown = browser.form("/autonomy", "type-pause")
    [first], [second] = office.graded("miss"), office.graded("miss")
    assert f"tripped by {first}" in browser.do("promote", **shown, daily_cap=20, force="on")
    assert all(id in browser.read(path) for id in (first, second) for path in ("/", "/autonomy"))
    assert "is now manual" in browser.do("demote", **shown, note="Too many misses")
    assert "Too many misses" in office.cli("audit", "export").out
    assert "events verify" in browser.do("verify")


def test_a_refused_note_is_given_back_to_a_browser_without_scripts(browser, office):
    form = browser.form("/", office.file()) | {"note": "why " * 600}
    page = browser.send("POST", f"{browser.base}/do/reject", data=form).text
    assert ("Keep it within 2000" in page, form["note"].strip() in page, "data-act" in page) == (True, True, False)


def test_what_agents_and_evals_wrote_stays_text_on_every_page(browser, office, workspace):
    id = office.file("echo", outcome=HOSTILE, arguments={HOSTILE: HOSTILE})
    office.file(outcome=HOSTILE, arguments={HOSTILE: [HOSTILE]})
    browser.on_prediction("approve", id, note=HOSTILE)
    office.agent("take_action", id=id)
    office.agent("grade_prediction", id=id, grade="miss", evidence=HOSTILE)
    make_suite(workspace, {'<script>"x': "echo 'Error: <script>'; false"})
    office.agent("run_evals")
    office.agent("report_blocked", reason=HOSTILE)
    log = html.unescape(re.search(r'(/evals/r1/log[^"#]+)', browser.read("/evals"))[1])
    pages = [
        browser.read(path) for path in (*PAGES, f"/predictions/{id}", "/evals/r1", log, log + "&search=%22><script>")
    ]
    assert not any(mark in page for page in pages for mark in ("<script>", "\u202e", "\x1b"))
    assert sum("&lt;script&gt;" in page for page in pages) == 8


def test_long_lists_are_paged_and_miss_nothing(browser, office):
    ids = [office.file() for _ in range(27)]
    for path, label in (("/", "Older"), ("/predictions", "Older"), ("/policy", "Older")):
        first = browser.read(path)
        second = browser.read(html.unescape(re.search(f'{browser.base}([^"]+)">{label}<', first)[1]))
        assert 0 < sum(id in first for id in ids) < 27 == sum(id in first + second for id in ids)


@pytest.mark.parametrize(
    "path",
    [
        "/autonomy?skip=x",
        "/?before=x",
        "/?down_to=x",
        "/evals/r9",
        "/predictions/p-0",
        "/predictions?state=x",
        "/autonomy?type=x",
    ],
)
def test_a_wrong_address_is_explained(browser, path):
    response = browser.send("GET", browser.base + path)
    assert (response.status_code, "That cannot be shown" in response.text) == (400, True)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_an_address_that_is_no_page_leads_back_into_the_session(browser):
    for path in ("/nope", "/evals/r" + "9" * 5000, "/receipts/" + "9" * 20, "/policy/events/-1"):
        response = browser.send("GET", browser.base + path)
        assert (response.status_code, f'{browser.base}/">Back to the inbox' in response.text) == (404, True)


def test_a_session_ends_when_the_passphrase_is_changed(browser, cli):
    assert cli("passphrase", "--passphrase-stdin", stdin=f"{PASSPHRASE}a new passphrase\n").status == 0
    assert browser.send("GET", f"{browser.base}/").status_code == 401
    assert browser.sign_in("a new passphrase").status_code == 200


def test_unattended_work_is_shown_for_one_visit(browser, office):
    browser.on_type("promote", "pause", daily_cap=3, force="on")
    id = office.file()
    browser.wait(seconds=1)
    browser.send("GET", f"{browser.base}/", headers={"X-Refresh": "1"})  # a page left open, which is no visit
    assert id in browser.sign_in().text
    assert id in browser.read("/")
    assert id not in browser.sign_in().text


def test_a_long_record_of_a_type_that_is_not_eligible_is_not_called_weak(browser, office):
    put(office.home.policies, "autonomy.toml", "eligibility.min_hit_rate = 0.05")
    office.owner("policy", "apply")
    office.graded("hit", "hit")
    assert "strong once eligible" in browser.read("/autonomy?type=pause")


def test_the_owner_settles_voids_and_demotes(browser, office):
    id = office.unknown()
    assert "did it happen?" in browser.read("/")
    browser.on_prediction("settle", id, **{"as": "taken"})
    browser.on_prediction("void", id, note="A test")
    assert office.find(id)["state"] == "void"
    assert "not yet eligible" in browser.on_type("promote", "pause", daily_cap=1)
    browser.on_type("promote", "pause", daily_cap=1, force="on")
    assert (browser.on_type("demote", "pause"), office.standing()["promoted"]) == ("pause is now manual.", False)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_an_earlier_rejection_is_shown_with_what_differs_until_it_is_overruled(browser, office):
    earlier = office.file(arguments={"campaign": "spring", "reason": "costs a lot"})
    office.owner("reject", earlier, "--note", "Not in the sale")
    again = office.file(arguments={"campaign": "spring", "reason": "it is dear", "hours": 2})
    shown = re.search('rejection">(.*?)<form', browser.read("/"), re.DOTALL)[1]
    assert all(part in shown for part in (earlier, "Not in the sale", "costs a lot", "hours"))
    assert "spring" not in shown
    office.file(arguments={"campaign": "spring", "reason": "still too dear"})
    browser.on_prediction("approve", again)
    assert "You rejected" not in browser.read("/")


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_new_requests_do_not_push_those_on_the_screen_off_the_page(browser, office):
    oldest = office.file()
    again = re.search('data-refresh="(.*?)"', browser.read("/"))[1]
    for _ in range(21):
        office.file()
    assert (oldest in browser.read(again), oldest in browser.read("/")) == (True, False)


def test_only_the_policy_that_was_shown_is_put_in_force(browser, office):
    file = office.home.policies / "interlocks.toml"
    file.write_text("# one")
    shown = browser.form("/policy", "unapplied")
    file.write_text("# two")
    assert "changed since it was shown" in browser.do("apply", **shown)
    shown = browser.form("/policy", "unapplied")
    office.owner("promote", "pause", "--daily-cap", 1, "--force")
    assert "policy in force has changed" in browser.do("apply", **shown)
    assert "is in force" in browser.do("apply", **browser.form("/policy", "unapplied"))
    assert 'name="digest"' not in browser.read("/policy")
