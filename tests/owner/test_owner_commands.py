import shutil
from pathlib import Path

import pytest

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.snapshot import code_policy
from mcp_setpoint.rules.code_policy import CodePolicy
from tests.stores import only_on


@pytest.fixture
def owner(cli, store):
    return lambda *words, passphrase="open sesame now\n": cli(*words, "--passphrase-stdin", stdin=passphrase)


def write(places, name, text):
    places.home.policies.mkdir(parents=True, exist_ok=True)
    (places.home.policies / name).write_bytes(text.encode())


def test_init_overwrites_neither_files_nor_the_passphrase(owner, cli, places):
    write(places, "actions.toml", '\ufeff[actions."Send-Digest"]\r\neffects = ["First Contact"]\r\n')
    assert owner("init").status == 0
    assert "nothing was changed" in owner("init", passphrase="other\n").err
    assert "Wrong passphrase" in owner("policy", "apply", passphrase="other\n").err
    [standing] = cli("status", "--json").json["types"]
    assert (standing["action_type"], standing["promotable"]) == ("send_digest", False)


def test_a_workspace_override_takes_effect_only_once_applied(owner, places, workspace):
    owner("init")
    write(places, "code.toml", f'[evals]\nsandbox = "off"\n[workspaces."{workspace}".evals]\ndocker = true\n')
    assert code_policy(places.home, workspace) == CodePolicy()
    assert "+docker = true" in owner("policy", "apply", passphrase="open sesame now\r\n").out
    assert code_policy(places.home, workspace).evals[:3] == ("off", (), True)
    assert code_policy(places.home, workspace.parent).evals[:3] == ("off", (), False)
    places.home.snapshot.write_text("[]")
    with pytest.raises(SetpointError, match="damaged"):
        code_policy(places.home, workspace)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("autonomy.toml", "[eligibility]\nwindw = 5", "Unknown key 'windw'. Did you mean 'window'?"),
        ("autonomy.toml", "[promoted.pay]\ndaily_cap = 1", "never promotable"),
        ("autonomy.toml", "[promoted.pay]", "daily_cap: This key is required"),
        ("autonomy.toml", 'timezone = "europe/paris"', "'Europe/Paris'"),
        ("interlock.toml", "", "Did you mean 'interlocks.toml'?"),
        ("code.toml", "\n[gate", "not valid TOML"),
        ("actions.toml", "[actions.a]\neffects = []\nunattended.properties.n.maximun = 1", "'maximum'"),
        ("actions.toml", '[actions.a]\neffects = []\nrun = ["tools/absent"]', "Unknown toolbelt file"),
        ("actions.toml", "[actions.a_b]\neffects = []\n[actions.A-B]\neffects = []", "same type"),
    ],
)
def test_a_fault_in_the_policy_is_named_with_its_file(cli, places, name, text, said):
    write(places, "actions.toml", '[actions.pay]\neffects = ["spends_money"]')
    write(places, name, text)
    outcome = cli("policy", "check")
    assert (outcome.status, name in outcome.out, said in outcome.out) == (1, True, True), outcome


def test_a_token_is_stored_hashed_and_revoked_once(owner, places):
    owner("init")
    token = owner("token", "add", "ada").out.strip()
    assert token.startswith("setpoint_")
    assert not any(token.encode() in path.read_bytes() for path in places.home.root.glob("ledger*"))
    assert [owner("token", verb, "ada").status for verb in ("add", "revoke", "revoke")] == [2, 0, 2]


@only_on("sqlite")
@pytest.mark.parametrize("lose", [Path.unlink, lambda file: file.write_bytes(b"")])
def test_a_lost_ledger_is_not_replaced_until_the_owner_begins_afresh(owner, cli, places, lose):
    owner("init")
    lose(places.home.ledger)
    for outcome in (cli("status"), cli("audit", "verify"), owner("init", passphrase="other\n")):
        assert (outcome.status, "holds no ledger" in outcome.err) == (2, True)
    shutil.rmtree(places.home.applied)
    assert owner("init", "--json").json["created"]


def test_changing_the_passphrase_needs_the_old_one_and_retires_it(owner, cli):
    owner("init")
    assert "Wrong passphrase" in owner("passphrase", passphrase="a guess\nnew\n").err
    assert "is empty" in owner("passphrase").err
    assert owner("passphrase", passphrase="open sesame now\na new passphrase\n").status == 0
    assert [owner("policy", "apply", passphrase=words).status for words in ("open sesame now", "a new passphrase")] == [
        2,
        0,
    ]
    assert cli("audit", "verify").status == 0
