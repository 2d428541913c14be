import time

import pytest

from mcp_setpoint.gate.adoption import Proposal, check_gate
from mcp_setpoint.site import Site
from tests.suites import make_suite, put

PLAN = "# Export\n\n## Acceptance criteria\n\n- The export has one row for each order\n"


def test_old_evals_and_plans_are_candidates_and_do_not_open_the_gate(cli, workspace):
    make_suite(workspace, {"a": "true"})
    put(workspace, "plans/export.md", PLAN)
    put(workspace, "plans/wishes.md", "# Goals\n- Improve the export")
    outcome = cli("gate", "--json")
    assert (outcome.status, outcome.json["open"]) == (1, False)
    assert [c["name"] for c in outcome.json["candidates"]] == ["setpoint-evals/shop", "plans/export.md"]
    assert outcome.json["questions"]


@pytest.mark.parametrize(
    ("flag", "value", "kind", "name"),
    [
        ("--suite", "shop", "suite", "setpoint-evals/shop"),
        ("--suite", "./setpoint-evals/shop/", "suite", "setpoint-evals/shop"),
        ("--plan", "notes/export.md", "plan", "notes/export.md"),
        ("--done-when", "Done = the form saves", "statement", "the form saves"),
    ],
)
def test_each_kind_of_setpoint_opens_the_gate_and_keeps_it_open(cli, workspace, flag, value, kind, name):
    make_suite(workspace, {"a": "true"})
    put(workspace, "notes/export.md", b"\xef\xbb\xbf" + PLAN.replace("\n", "\r\n").encode())
    assert cli("gate", flag, value).status == 0
    setpoint = cli("gate", "--json").json["setpoint"]
    assert (setpoint["kind"], setpoint["name"], setpoint["source"]) == (kind, name, "agent")


@pytest.mark.parametrize(
    ("flag", "value", "said"),
    [
        ("--suite", "bare", "has no evals"),
        ("--plan", "plans/template.md", "no checkable criterion"),
        ("--done-when", "it works", "wish"),
        ("--done-when", "done =", "''"),
    ],
)
def test_what_defines_nothing_leaves_the_gate_closed_and_says_why(cli, workspace, flag, value, said):
    (workspace / "setpoint-evals/bare").mkdir(parents=True)
    put(workspace, "plans/template.md", "## Acceptance criteria\n- [Measurable outcome]\n")
    outcome = cli("gate", flag, value)
    assert outcome.status == 1
    assert said in outcome.out


def test_another_task_closes_the_gate(cli):
    cli("gate", "--task", "Fix the form", "--done-when", "the form saves")
    assert cli("gate", "--task", "fix the  form.").status == 0
    assert cli("gate", "--task", "Rewrite billing").status == 1
    assert cli("gate").status == 1


def test_a_setpoint_ends_after_a_day_unused(places):
    def is_open(hours, **proposal):
        with Site(places.home, places.workspace, clock=lambda: time.time() + hours * 3600) as site:
            return check_gate(site, Proposal(**proposal)).setpoint is not None

    assert is_open(0, done_when="the form saves")
    assert [is_open(23), is_open(46), is_open(71)] == [True, True, False]


def test_a_plan_is_never_read_from_outside_the_workspace(cli, workspace, tmp_path):
    (workspace / "link.md").symlink_to(put(tmp_path, "outside.md", PLAN))
    for name in ("link.md", "../outside.md"):
        assert "outside the workspace" in cli("gate", "--plan", name).err


def test_a_task_has_one_setpoint(cli):
    assert "only one" in cli("gate", "--plan", "a.md", "--done-when", "the form saves").err


def test_a_home_reached_through_a_link_in_the_workspace_is_refused(cli, workspace, tmp_path):
    (workspace / "link").symlink_to(tmp_path)
    (tmp_path / "back").symlink_to(workspace)
    for home in (workspace / "link/home", tmp_path / "back/home"):
        assert "inside the workspace" in cli("gate", "--home", home).err
