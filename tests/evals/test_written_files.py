"""A file that cannot be read as it was meant is refused with the cause, and stops only what depends on it."""

import pytest

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.database import remembered
from mcp_setpoint.rules.decoding import decoded
from tests.suites import PASSPHRASE, causes, make_suite, put, set_policy, verdicts

PLAN = "## Acceptance criteria\n- The café's menu lists 3 teas\n"


@pytest.mark.parametrize(
    ("encoding", "said"),
    [
        ("cp1252", "line 2 has the byte 0xE9"),
        ("utf-16", "it begins as UTF-16 does"),
        ("utf-16-be", "line 2 has the byte 0xE9"),
        ("utf-32", "is not UTF-8"),
    ],
)
def test_only_utf_8_is_text(encoding, said):
    assert decoded(PLAN.encode("utf-8-sig"), "a.md") == PLAN
    with pytest.raises(SetpointError, match=rf"a\.md.*{said}.*Save the file as UTF-8"):
        decoded(PLAN.encode(encoding), "a.md")


@pytest.mark.parametrize(
    ("content", "said"), [(b"postgresql://db/caf\xe9", "not UTF-8"), (b"postgresql://db/ledger\nold", "second line")]
)
def test_the_databases_url_is_not_mangled(places, content, said):
    put(places.home.root, "database.url", content)
    with pytest.raises(SetpointError, match=said):
        remembered(places.home)


def test_a_bad_readme_or_suite_toml_fails_its_own_evals_and_no_others(cli, workspace):
    readme = "**Optional**: yes · **Timeout**: 5s"
    evals = {
        "wide": ("true", readme.encode("utf-16")),
        "unmarked": ("true", "Timeout: 5s".encode("utf-16-le")),
        "long": ("true", f"{'x' * (4 << 20)}\n{readme}"),
        "sound": ("true", readme),
    }
    make_suite(workspace, evals)
    make_suite(workspace, {"menu": "true"}, "cafe", config='env = { NAME = "café" }'.encode("cp1252"))
    report = cli("run", "--json").json
    assert verdicts(report) == dict.fromkeys(("wide", "unmarked", "long", "menu"), "ERROR") | {"sound": "PASS"}
    said = {"wide": "UTF-16", "unmarked": "NUL", "long": "4 MB or more", "menu": "suite.toml is not UTF-8"}
    assert [name for name, cause in said.items() if cause not in causes(report)[name]] == []
    assert "NOT READY" in cli("gate", "--suite", "shop").out


def test_a_suite_whose_settings_cannot_be_read_is_not_run_or_adopted_but_another_is(cli, workspace):
    make_suite(workspace, {"a": "true"}, "deep", config=f"lock = {'[' * 2000}{']' * 2000}")
    assert cli("new", "shop", "b").status == 0
    for outcome in (cli("run", "deep"), cli("gate", "--suite", "deep"), cli("new", "deep", "c")):
        assert (outcome.status, "deep/suite.toml is nested more than 100 levels" in outcome.err) == (2, True)
    assert "nested more than" in cli("list").out
    assert cli("gate", "--suite", "shop").status == 0


def test_breaking_a_locked_suite_toml_does_not_leave_the_suite_done(cli, workspace):
    suite = make_suite(workspace, {"a": "true"}, config="timeout = 9")
    cli("gate", "--suite", "shop")
    assert cli("run", "--json").json["done"]
    put(suite, "suite.toml", "timeout =")
    report = cli("report", "--json").json
    assert (report["done"], report["changed_evals"]) == (False, ["setpoint-evals/shop/suite.toml"])


def test_a_hidden_evals_bad_readme_is_told_without_its_words(cli, workspace, places):
    make_suite(workspace, {"a": "test -f x", "b": ("test -f y", "**Timeout**: private-word")})
    set_policy(cli, places.home.root)
    assert cli("hide", "b", "--passphrase-stdin", stdin=PASSPHRASE).status == 0
    told = cli("gate", "--suite", "shop").out
    assert ("has a fault in its README" in told, "private-word" in told) == (True, False)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (PLAN.encode("cp1252"), "is not UTF-8 text"),
        (f"![mock-up](data:image/png;base64,{'A' * 4_400_000})\n{PLAN}", "is 4 MB or more"),
        (PLAN + "\n" * 20_000 + "- The bill adds up to 9", "more than 20,000 lines"),
    ],
    ids=["cp1252", "an image", "long"],
)
def test_a_plan_is_not_read_in_part(cli, workspace, content, said):
    put(workspace, "plans/menu.md", content)
    for outcome in (cli("gate", "--plan", "plans/menu.md"), cli("new", "menu", "--plan", "plans/menu.md")):
        assert (outcome.status, said in outcome.err) == (2, True)
    assert said in cli("gate").out


def test_a_plan_with_a_smaller_image_is_offered_and_read(cli, workspace):
    put(workspace, "plans/menu.md", f"![mock-up](data:image/png;base64,{'A' * 200_000})\n{PLAN}")
    assert "plans/menu.md" in cli("gate").out
    assert "lists 3 teas" in cli("gate", "--plan", "plans/menu.md").out
