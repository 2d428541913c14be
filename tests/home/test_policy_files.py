import shutil

import pytest

from mcp_setpoint.autonomy.clearances import take_action
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home import owner_files
from mcp_setpoint.home.owner_files import OwnerFile
from mcp_setpoint.home.policy_files import FILES, changed_lines, check_files
from mcp_setpoint.home.resolved import autonomy_policy
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.policy import apply_policy, compare_with_ledger
from tests.stores import first_on_both
from tests.suites import PASSPHRASE, put, set_policy

PROMOTED = "[promoted.pause]\ndaily_cap = 9"


def checked(name, content):
    return check_files({f"policies/{name}": OwnerFile(content if isinstance(content, bytes) else content.encode())})


def test_the_starters_mean_the_same_with_a_byte_order_mark_and_crlf():
    starters = owner_files.starters()
    as_on_windows = {
        name: OwnerFile(b"\xef\xbb\xbf" + file.content.replace(b"\n", b"\r\n"))
        for name, file in starters.items()
        if name.startswith("policies/")
    }
    draft = check_files({**starters, **as_on_windows})
    assert (draft.problems, draft.resolved) == ([], check_files(starters).resolved)


@pytest.mark.parametrize(
    ("name", "typed", "clean"),
    [
        (
            "interlocks.toml",
            'forbid = ["Delete-* "]\nprotect = [" ci/** "]',
            'forbid = ["delete_*"]\nprotect = ["ci/**"]',
        ),
        ("actions.toml", '[actions.PAY]\neffects = ["Spends Money"]', '[actions.pay]\neffects = ["spends_money"]'),
        ("code.toml", 'gate.mode = "WARN"', 'gate.mode = "warn"'),
    ],
)
def test_values_mean_the_same_in_another_case(name, typed, clean):
    draft = checked(name, typed)
    assert (draft.problems, draft.resolved) == ([], checked(name, clean).resolved)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("Interlocks.TOML", "", "Did you mean 'interlocks.toml'?"),
        ("interlocks.toml", "Forbid = []", "Did you mean 'forbid'?"),
        ("interlocks.toml", 'forbid = "wipe"', "forbid: This should be a list"),
        ("interlocks.toml", 'forbid = ["wipe, drop"]', "forbid.0: 'wipe, drop' can match no action type"),
        ("interlocks.toml", 'forbid = ["v[9-0]"]', "can match no action type"),
        ("interlocks.toml", 'forbid = ["v[0-9"]', "can match no action type"),
        ("interlocks.toml", 'forbid = ["!wipe"]', "can match no action type"),
        ("interlocks.toml", 'never_promote = ["wipe\u200b"]', r"'wipe\u200b' can match no"),
        ("interlocks.toml", "\r\nforbid\xa0= []\r\n", r"line 2, column 7). It reads 'forbid\xa0= []'"),
        ("interlocks.toml", "forbid = []\rprotect = []", r"[]\rprotect"),
        ("interlocks.toml", "\ufeff\n".encode() + b"# caf\xe9", "not UTF-8 text: line 2"),
        ("interlocks.toml", "forbid = []".encode("utf-16"), "Save the file as UTF-8"),
        ("interlocks.toml", "forbid = []".encode("utf-16-le"), "Save the file as UTF-8"),
        ("autonomy.toml", "[Promoted.pause]", "Did you mean 'promoted'?"),
        ("autonomy.toml", 'eligibility.window = "20"', "eligibility.window: This should be a whole number, without"),
        ("code.toml", 'tests.command = "pytest\xa0-q"', "tests.command.0: This has a no-break space"),
        ("code.toml", "evals.docker = True", "It reads 'evals.docker = True'"),
    ],
)
def test_a_file_that_cannot_be_read_as_meant_names_itself_and_the_cause(name, content, said):
    [problem] = checked(name, content).problems
    assert name in problem
    assert said in problem


@pytest.mark.parametrize("stem", FILES)
def test_a_file_that_is_nested_too_deeply_says_so(stem):
    for content in (f"a = {'[' * 2000}{']' * 2000}", f"[actions.a.arguments{'.not' * 200}]"):
        [problem] = checked(f"{stem}.toml", content).problems
        assert problem.startswith(f"{stem}.toml is nested more than 100 levels deep.")


def test_a_schema_may_be_as_deep_as_a_file():
    assert checked("actions.toml", f"actions.a.effects = []\nactions.a.arguments{'.not' * 96} = {{}}").problems == []


@pytest.mark.parametrize("pattern", ["deploy_v[0-9]", "Deploy-V[A-C1-7]", "deploy[-_ ]v[!6-9]"])
def test_a_range_in_an_interlock_stays_a_range(pattern):
    policy = autonomy_policy(checked("interlocks.toml", f'forbid = ["{pattern}"]').resolved)
    assert [bool(policy.forbids(name)) for name in ("deploy_v5", "deploy_v55")] == [True, False]


SPOILING = {
    "broken": lambda path: path.write_text("forbid = ["),
    "unreadable": lambda path: (path.unlink(), path.mkdir()),
    "a dangling link": lambda path: (path.unlink(), path.symlink_to("absent")),
    "renamed": lambda path: path.rename(path.with_name("Interlocks.txt")),
    "emptied": lambda path: path.write_text(""),
}


@pytest.mark.anyio
@first_on_both("how", SPOILING)
async def test_a_spoiled_policy_clears_nothing_lifts_no_interlock_and_is_named(desk, how):
    await desk.apply(autonomy=PROMOTED, interlocks='forbid = ["wipe"]')
    earlier = await desk.file(campaign="earlier")
    assert earlier.state == "cleared"
    SPOILING[how](desk.home.policies / "interlocks.toml")
    held = await desk.file()
    assert (held.state, "interlocks.toml" in held.reasons[0].text) == ("pending", True)
    assert (await desk.file("wipe")).state == "refused"
    with pytest.raises(SetpointError, match=r"interlocks\.toml"):
        await take_action(desk.ledger, desk.home, earlier.filer, earlier.id)


@pytest.mark.anyio
@first_on_both("how", ["broken", "unreadable", "a dangling link"])
async def test_a_broken_or_unreadable_policy_cannot_be_applied(desk, how):
    await desk.apply(interlocks='forbid = ["wipe"]')
    SPOILING[how](desk.home.policies / "interlocks.toml")
    with pytest.raises(SetpointError, match=r"interlocks\.toml"):
        await apply_policy(desk.ledger, desk.home, Owner(), await compare_with_ledger(desk.ledger, desk.home))
    assert (await desk.file("wipe")).state == "refused"


@pytest.mark.parametrize(
    "path", ["policies/interlocks", "policies/interlocks.tml", "policies/interlocks.toml ", "interlocks.toml"]
)
def test_a_misnamed_or_misplaced_policy_file_is_named(cli, places, path):
    put(places.home.root, path, 'forbid = ["pay"]')
    outcome = cli("policy", "check")
    assert (outcome.status, path.removeprefix("policies/").strip() in outcome.out) == (1, True)


def test_notes_and_backups_among_the_policies_are_passed_over(cli, places):
    for name in ("README", "ideas.md", "actions.toml.bak", "actions.bak", "old/actions.toml"):
        put(places.home.root, f"policies/{name}", "=")
    assert cli("policy", "check").status == 0


@pytest.mark.anyio
async def test_an_edit_is_shown_even_if_the_snapshots_copy_was_edited_to_match(desk):
    await desk.apply(interlocks='forbid = ["wipe"]')
    for file in desk.home.root.rglob("interlocks.toml"):
        file.write_text("")
    assert '-forbid = ["wipe"]' in (await compare_with_ledger(desk.ledger, desk.home)).difference


@pytest.mark.anyio
async def test_a_demotion_is_not_undone_by_files_that_were_read_before_it(desk):
    await desk.apply(autonomy=PROMOTED)
    shown = await compare_with_ledger(desk.ledger, desk.home)
    await desk.demote()
    with pytest.raises(SetpointError, match="since the difference was shown"):
        await apply_policy(desk.ledger, desk.home, Owner(), shown)


@pytest.mark.anyio
async def test_applying_restores_a_lost_snapshot(desk):
    await desk.apply(autonomy=PROMOTED)
    shutil.rmtree(desk.home.applied)
    await desk.apply()
    assert (await desk.file()).state == "cleared"


@pytest.mark.parametrize(
    ("program", "said"),
    [
        (OwnerFile(b"#!/bin/sh\n"), "execute bit"),
        (OwnerFile(b"#!/bin/sh\r\n", executable=True), "CRLF"),
        (OwnerFile(b"\xef\xbb\xbf#!/bin/sh\n", executable=True), "byte-order mark"),
    ],
)
def test_a_program_that_could_not_start_is_named_before_it_is_applied(program, said):
    def problems(run):
        actions = OwnerFile(f"actions.a = {{ effects = [], run = {run} }}".encode())
        return check_files({"policies/actions.toml": actions, "tools/a": program}).problems

    [problem] = problems(["tools/a"])
    assert said in problem
    assert problems(["python3", "tools/a"]) == []


@pytest.mark.parametrize("key", ["forbid", "never_promote"])
@pytest.mark.parametrize("pattern", ["{wipe,Deploy-V{4..5}}", "deploy_v[^6-9]", "deploy_v[[:digit:]]", "{wipe, *_v?}"])
def test_an_interlock_is_a_glob_like_any_other(key, pattern):
    policy = autonomy_policy(checked("interlocks.toml", f'{key} = ["{pattern}"]').resolved)
    assert [bool(policy.never_promotable(name)) for name in ("deploy_v5", "deploy_v55")] == [True, False]


def test_no_name_slips_past_an_interlock_for_all():
    policy = autonomy_policy(checked("interlocks.toml", 'forbid = ["*"]').resolved)
    assert all(map(policy.forbids, (".", "..", ".hidden", "é")))


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("actions.toml", 'actions.a = { effects = [], commands = ["npm publish*, yarn publish*"] }', "a.commands.0"),
        ("actions.toml", 'actions.a = { effects = [], tools = ["a", "mcp__(a|b)__send"] }', "a.tools.1"),
        ("interlocks.toml", r"protect = ['legal\**']", 'Did you mean "legal/**"'),
        ("interlocks.toml", 'forbid = ["v{1..2000}"]', "more than 1000"),
        ("interlocks.toml", 'forbid = ["{wipe,}"]\nnever_promote = ["{a,b"]', "can match no action type"),
    ],
)
def test_a_pattern_that_would_guard_nothing_is_refused_with_its_place(name, content, said):
    [problem] = checked(name, content).problems
    assert said in problem


def test_checking_and_applying_point_out_a_never_promotable_type_that_guards_nothing(cli, places):
    actions = """[actions]
    publish = { effects = ["irreversible"] }
    deploy = { effects = [] }
    push = { effects = ["irreversible"], commands = ["git push*"] }
    pause = { effects = [] }"""
    set_policy(cli, places.home.root, actions=actions, interlocks='never_promote = ["dep*"]')
    for outcome in (cli("policy", "check"), cli("policy", "apply", "--passphrase-stdin", stdin=PASSPHRASE)):
        named = [line.split()[1] for line in outcome.out.splitlines() if "guards nothing" in line]
        assert (outcome.status, named) == (0, ["publish", "deploy"])
    assert cli("policy", "check", "--json").json["valid"]


def test_a_diff_spells_out_what_cannot_be_seen():
    assert changed_lines(['to = "é"'], ['to = "é\u200b"'])[1:] == ['-to = "é"', '+to = "é⟨U+200B⟩"']
