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
    assert (browser.send("GET", url, params=form).status_code, office.find(id)["state"]) == (405, "pending")


def test_deciding_twice_or_too_late_changes_nothing_and_says_why(browser, office):
    first, late = office.file(), office.file()
    assert "note is empty" in browser.do("reject", id=first)
    assert "Approved" in browser.do("approve", id=first)
    assert "is cleared, so it cannot be" in browser.do("approve", id=first)
    assert "Rejected" in browser.do("reject", id=first, note="on second thoughts")
    for act in ("approve", "reject"):
        assert "is rejected, so it cannot be" in browser.do(act, id=first, note="again")
    browser.wait(days=8)
    browser.sign_in()
    assert "is expired" in browser.do("approve", id=late)


def test_what_agents_and_evals_wrote_stays_text_on_every_page(browser, office, workspace):
    id = office.file("echo", outcome=HOSTILE, arguments={HOSTILE: HOSTILE})
    office.file(outcome=HOSTILE, arguments={HOSTILE: [HOSTILE]})
    browser.do("approve", id=id, note=HOSTILE)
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
    for path, label in (("/", "Next"), ("/predictions", "Older"), ("/policy", "Older")):
        first = browser.read(path)
        second = browser.read(html.unescape(re.search(f'{browser.base}([^"]+)">{label}<', first)[1]))
        assert 0 < sum(id in first for id in ids) < 27 == sum(id in first + second for id in ids)


@pytest.mark.parametrize(
    "path", ["/?skip=x", "/evals/r9", "/predictions/p-0", "/predictions?state=x", "/autonomy?type=x"]
)
def test_a_wrong_address_is_explained(browser, path):
    response = browser.send("GET", browser.base + path)
    assert (response.status_code, "That cannot be shown" in response.text) == (400, True)


def test_a_session_ends_when_the_passphrase_is_changed(browser, cli):
    assert cli("passphrase", "--passphrase-stdin", stdin=f"{PASSPHRASE}a new passphrase\n").status == 0
    assert browser.send("GET", f"{browser.base}/").status_code == 401
    assert browser.sign_in("a new passphrase").status_code == 200


def test_unattended_work_is_shown_for_one_visit(browser, office):
    browser.do("promote", type="pause", daily_cap=3, force="on")
    id = office.file()
    browser.wait(seconds=1)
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
    browser.do("settle", id=id, **{"as": "taken"})
    browser.do("void", id=id, note="A test")
    assert office.find(id)["state"] == "void"
    assert "never promotable" in browser.do("promote", type="pay", daily_cap=1, force="on")
    assert "not yet eligible" in browser.do("promote", type="pause", daily_cap=1)
    browser.do("promote", type="pause", daily_cap=1, force="on")
    assert (browser.do("demote", type="pause"), office.standing()["promoted"]) == ("pause is now manual.", False)
    assert "events verify" in browser.do("verify")


def test_only_the_policy_and_the_evals_that_were_shown_are_put_in_force(browser, office, workspace):
    make_suite(workspace, {"01": "grep a b"})
    office.agent("check_gate", suite="shop")
    files = {"/policy": office.home.policies / "interlocks.toml", "/": workspace / "setpoint-evals/shop/01/test.sh"}
    for (path, file), act in zip(files.items(), ("apply", "accept"), strict=True):
        file.write_text("# one")
        shown = browser.field(path, "digest")
        file.write_text("# two")
        assert "changed since it was shown" in browser.do(act, digest=shown, workspace=workspace)
        browser.do(act, digest=browser.field(path, "digest"), workspace=workspace)
        assert 'name="digest"' not in browser.read(path)
