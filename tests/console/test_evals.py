import html
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.doors import PROGRAM, Cli
from tests.suites import make_suite, put


def test_flakes_and_regressions_lead_the_grid(browser, office, workspace):
    make_suite(workspace, {"1-fine": "true", "2-flaky": "test ! -e .cache/x", "3-broken": "test ! -e bug"})
    for path in ("a", ".cache/x", "bug"):
        put(workspace, path, "")
        office.agent("run_evals")
    rows = re.findall(r"<th>(\d-\w+) (?:<span[^>]*>(\w+))?", browser.read("/evals"))
    assert rows == [("3-broken", "regressed"), ("2-flaky", "flaky"), ("1-fine", "")]


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_links_to_names_that_are_not_utf_8_lead_there(browser, tmp_path):
    workspace = tmp_path / "caf\udce9"
    make_suite(workspace, {"th\udce9": "echo brewing; false"})
    Cli(workspace)("run")

    def follow(page, part):
        return browser.read(html.unescape(re.search(f'href="{browser.base}([^"#]*{part}[^"#]*)', page)[1]))

    run = browser.read("/evals/r1")
    grid = follow(run, "workspace=")
    assert (r"caf\xe9" in grid, r"th\xe9" in grid) == (True, True)
    assert all("brewing" in follow(page, "eval=") for page in (run, grid))


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_run_is_shown_as_it_goes_and_its_log_opens_at_the_cause(page, workspace):
    slow = "until [ -e .cache/go ]; do sleep 0.05; done; seq 300; echo 'Error: <b>no</b> total'; seq 300; false"
    make_suite(workspace, {"01-quick": "true", "02-slow": slow})
    (workspace / ".cache").mkdir()
    with subprocess.Popen([*PROGRAM, "run"], cwd=workspace, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        try:
            run.stdout.readline()
            page.get_by_role("link", name="Evals").click()
            page.get_by_role("link", name="Watch it").click()
            expect(page.get_by_text("1 of 2 passed")).to_be_visible()
        finally:
            (workspace / ".cache/go").touch()
        page.get_by_role("link", name="02-slow").click()
        run.communicate()
    expect(page.locator("#cause")).to_contain_text("Error: <b>no</b> total")
    expect(page.locator("#cause")).to_be_in_viewport()
