import json
import shlex
import sys
import tomllib

import pytest

from mcp_setpoint.clients import jsonc
from mcp_setpoint.clients.catalog import CLIENTS
from mcp_setpoint.hooks import dialects
from mcp_setpoint.sandbox.limits import HOOK_SETTINGS

NAMES = [client.name for client in CLIENTS]
JSON_AS_SAVED = [
    b"",
    b"{}",
    b"// nothing yet",
    b'{"a":1}',
    b'\xef\xbb\xbf{\r\n\t// mine\r\n\t"a": "caf\xc3\xa9", /* too */\r\n}\r\n',
    b'{\r\n  "a": 1 // mine\n}',
    b'{"hooks": {"Stop": [], "stop": []}, "mcpServers": { }, "servers": {}, "permissions": {"deny": []}, "version": 1}',
    b'{\n  "hooks": {\n    "PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "lint \'"}]}]\n  }\n}\n',
]
TOML_AS_SAVED = [
    b"",
    b'model = "m" # mine',
    b'\xef\xbb\xbf# mine\r\n[mcp_servers.other]\r\ncommand = "x"\r\n\r\n[tui]\r\n',
    b'mcp_servers = { other = { command = "x" } }\n',
    b'mcp_servers.other.command = "x"\n',
    b"[mcp_servers]\n",
]


def tree(root):
    paths = [path for path in root.rglob("*") if ".git" not in path.parts]
    return {str(path.relative_to(root)): path.read_bytes() if path.is_file() else None for path in paths}


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def round_trip(cli, workspace, name):
    before = tree(workspace)
    first = cli("connect", name)
    assert first.status == 0, first.err
    connected = tree(workspace)
    assert "already" in cli("connect", name).out
    assert tree(workspace) == connected != before
    assert cli("connect", name, "--remove").status == 0
    assert tree(workspace) == before
    return connected


def test_every_client_has_a_dialect_and_files_that_the_agent_cannot_edit():
    assert tuple(NAMES) == dialects.CLIENTS
    for name in [name for client in CLIENTS for file in client.files for name in (file.name, file.other_name) if name]:
        assert any(f"{name}/".startswith(f"{guarded}/") for guarded in HOOK_SETTINGS), name


@pytest.mark.parametrize("name", NAMES)
def test_connecting_is_repeatable_and_removing_leaves_nothing(cli, workspace, name):
    round_trip(cli, workspace, name)


@pytest.mark.parametrize("content", JSON_AS_SAVED)
@pytest.mark.parametrize("client", CLIENTS, ids=NAMES)
def test_json_as_people_save_it_is_kept_and_given_back_byte_for_byte(cli, workspace, client, content):
    names = [file.name for file in client.files if file.name.endswith(".json")]
    for name in names:
        save(workspace / name, content)
    for after in map(round_trip(cli, workspace, client.name).get, names):
        rest = iter(after)
        assert all(byte in rest for byte in content), "something was taken out, not only put in"
        assert "mcp_setpoint" in json.dumps(jsonc.parse(after.decode("utf-8-sig")))
        assert not content.endswith(b"\r\n") or after.count(b"\n") == after.count(b"\r\n")


@pytest.mark.parametrize("content", TOML_AS_SAVED)
def test_toml_as_people_save_it_is_kept_and_given_back_byte_for_byte(cli, workspace, content):
    save(workspace / ".codex/config.toml", content)
    after = tomllib.loads(round_trip(cli, workspace, "codex")[".codex/config.toml"].decode("utf-8-sig"))
    before = tomllib.loads(content.decode("utf-8-sig"))
    assert after["mcp_servers"].pop("setpoint")["required"] is True
    assert after == {"mcp_servers": {}} | before


def test_removing_keeps_what_the_user_added_since(cli, workspace):
    cli("connect", "codex")
    config, hooks = workspace / ".codex/config.toml", workspace / ".codex/hooks.json"
    config.write_text(config.read_text() + '\n# why\n[tui]\ntheme = "dark"\n')
    hooks.write_text(jsonc.put(hooks.read_text(), ("hooks", "Stop", 0, "hooks", 1), {"command": "notify"}))
    cli("connect", "codex", "--remove")
    assert config.read_text() == '\n# why\n[tui]\ntheme = "dark"\n'
    assert json.loads(hooks.read_text()) == {"hooks": {"Stop": [{"hooks": [{"command": "notify"}]}]}}


def test_hooks_see_every_tool_and_fail_closed_only_there(cli, workspace, tmp_path):
    cli("connect", "claude", "--home", home := tmp_path / "it's [my] home")
    settings = json.loads((workspace / ".claude/settings.local.json").read_text())
    (after_dialogs,) = settings["hooks"].pop("PostToolUse")
    assert after_dialogs["matcher"] == "ExitPlanMode|AskUserQuestion"
    assert "onFailure" not in after_dialogs["hooks"][0]
    assert all(list(group) == ["hooks"] for (group,) in settings["hooks"].values())
    handlers = {event: group["hooks"][0] for event, (group,) in settings["hooks"].items()}
    assert list(handlers) == ["SessionStart", "UserPromptSubmit", "PreToolUse", "Stop"]
    assert [event for event, handler in handlers.items() if "onFailure" in handler] == ["PreToolUse"]
    assert [handler["timeout"] for handler in handlers.values()] == [30, 30, 30, 600]
    words = [sys.executable, "-E", "-P", "-m", "mcp_setpoint", "hook", "claude", "--home", str(home)]
    assert shlex.split(handlers["Stop"]["command"]) == words
    assert rf"Edit(/{tmp_path}/it's \[my\] home/**)" in settings["permissions"]["deny"]
    assert "enabled" not in settings["sandbox"]


@pytest.mark.parametrize("name", NAMES)
def test_another_home_replaces_the_first_everywhere(cli, workspace, tmp_path, name):
    cli("connect", name, "--home", tmp_path / "former")
    cli("connect", name)
    assert not any(b"former" in content for content in tree(workspace).values() if content)
    cli("connect", name, "--remove")
    assert tree(workspace) == {}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n"a": }', "line 2"),
        (b"[]", "JSON object"),
        (b'{"hooks": []}', "hooks is not an object"),
        (b'{"hooks": {"Stop": {}}}', "hooks.Stop is not a list"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        ("{}".encode("utf-16-le"), "UTF-8"),
        ('{"a":\xa01}'.encode(), r"at '\xa0'"),
    ],
    ids=range(8),
)
def test_one_unusable_file_leaves_all_untouched(cli, workspace, content, cause):
    save(workspace / ".claude/settings.local.json", content)
    before, outcome = tree(workspace), cli("connect", "claude")
    assert (outcome.status, tree(workspace)) == (2, before)
    assert ".claude/settings.local.json" in outcome.err
    assert cause in outcome.err


def test_a_server_of_the_same_name_is_neither_overwritten_nor_removed(cli, workspace):
    save(workspace / ".mcp.json", content := b'{"mcpServers": {"setpoint": {"command": "other"}}}')
    assert "will not overwrite" in cli("connect", "claude").err
    assert "was not connected" in cli("connect", "claude", "--remove").out
    assert tree(workspace) == {".mcp.json": content}


@pytest.mark.parametrize("link", [".claude", ".mcp.json"])
def test_no_link_is_followed_out_of_the_workspace(cli, workspace, tmp_path, link):
    (workspace / link).symlink_to(outside := tmp_path / "outside")
    assert "leads outside the workspace" in cli("connect", "claude").err
    assert not outside.exists()
    assert list(tree(workspace)) == [link]


def test_a_private_file_stays_private(cli, workspace):
    save(file := workspace / ".mcp.json", b'{"a": 1}')
    file.chmod(0o600)
    cli("connect", "claude")
    assert file.stat().st_mode & 0o777 == 0o600


def test_opencode_keeps_its_jsonc_file_and_its_single_permission(cli, workspace):
    save(workspace / "opencode.jsonc", b'{"permission": "ask"}')
    connected = round_trip(cli, workspace, "opencode")
    assert "opencode.json" not in connected
    assert json.loads(connected["opencode.jsonc"])["permission"] == "ask"


def test_print_shows_the_files_and_writes_nothing(cli, workspace, no_home):
    printed = cli("connect", "gemini", "--print").out
    assert tree(workspace) == {}
    assert not no_home.exists()
    cli("connect", "gemini")
    assert (workspace / ".gemini/settings.json").read_text() in printed


def test_a_throw_away_environment_is_refused(cli, workspace, tmp_path, monkeypatch):
    save(tmp_path / "uv/CACHEDIR.TAG", b"")
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "uv/archive-v0/abc"))
    assert "uv tool install" in cli("connect", "claude").err
    assert tree(workspace) == {}


def test_a_home_that_clients_would_expand_is_refused(cli, tmp_path):
    assert "misread" in cli("connect", "gemini", "--home", tmp_path / "$USER").err


def test_with_no_client_named_those_found_are_offered(cli, workspace, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "none was found" in cli("connect").err
    (workspace / ".cursor").mkdir()
    assert cli("connect", "--json").json == {"found": ["cursor"]}


def test_a_client_is_known_by_its_title_and_a_typo_gets_the_nearest(cli):
    assert cli("connect", "Claude-Code", "--print", "--json").json["client"] == "claude"
    assert "Did you mean 'codex'?" in cli("connect", "codx").err


def test_the_users_additions_to_the_server_stay_until_it_is_removed(cli, workspace, tmp_path):
    cli("connect", "codex", "--home", tmp_path / "former")
    config = workspace / ".codex/config.toml"
    config.write_text(config.read_text() + '[tui]\na = 1\n[mcp_servers.setpoint.env]\nA = "1"\n')
    cli("connect", "codex")
    server = tomllib.loads(config.read_text())["mcp_servers"]["setpoint"]
    assert (server["env"], server["args"][-1]) == ({"A": "1"}, str(tmp_path / "home"))
    cli("connect", "codex", "--remove")
    assert tomllib.loads(config.read_text()) == {"tui": {"a": 1}}


def test_a_toml_key_given_twice_is_named_with_its_file(cli, workspace):
    save(workspace / ".codex/config.toml", b"[tui]\na = 1\na = 2\n")
    assert ".codex/config.toml is not valid TOML" in cli("connect", "codex").err


def test_a_hook_that_the_user_has_prefixed_is_not_doubled_or_left_behind(cli, workspace):
    cli("connect", "claude")
    file = workspace / ".claude/settings.local.json"
    written = file.read_text()
    prefixed = written.replace('"command": "', '"command": "HTTPS_PROXY=x ')
    assert prefixed != written
    file.write_text(prefixed)
    cli("connect", "claude")
    assert json.loads(file.read_text()) == json.loads(written)
    file.write_text(prefixed)
    cli("connect", "claude", "--remove")
    assert not file.exists()
