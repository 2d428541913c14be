import os

import pytest

from tests.suites import put

PRIVATE = (
    "secrets.env",
    "ledger.sqlite-wal",
    "database.url",
    "teams/0a/token.json",
    "keys.bak",
    "policies/secrets.env~",
)


@pytest.fixture
def home(chat):
    chat.says("Have a look around")
    root = chat.places.home.root
    for path in (*PRIVATE, "runs/r1/ledger.log", "policies/code.toml"):
        put(root, path, "text")
    (chat.root / "link").symlink_to(root / "secrets.env")
    (chat.root / "to-runs").symlink_to(root / "runs")
    os.link(root / "secrets.env", chat.root / "hard")
    return root


def test_no_clients_tool_reads_them(chat, home):
    calls = [
        *(("Read", {"file_path": str(home / path)}) for path in (*PRIVATE, "ledger.sqlite", "Secrets.ENV")),
        *(("read", {"filePath": path}) for path in ("../home/secrets.env", "link", "hard", "to-runs/../secrets.env")),
        ("read_file", {"absolute_path": f"{home}/runs/../database.url"}),
        ("Grep", {"pattern": "KEY", "path": str(home)}),
        ("Grep", {"pattern": "KEY", "path": "..", "glob": "*.{env,url}"}),
        ("grep_search", {"pattern": "KEY", "dir_path": str(home / "teams")}),
        ("grep_search", {"query": "KEY", "includePattern": f"{home}/**"}),
        ("Glob", {"pattern": "**/*", "path": str(home)}),
        ("glob", {"pattern": "../*/secrets.*"}),
        ("read_many_files", {"include": ["README.md", "../**/*.env"]}),
        ("mcp__files__read_multiple_files", {"paths": ["a", str(home / "secrets.env")]}),
        ("mcp__browser__navigate", {"url": f"file://{home}/secrets.env"}),
    ]
    assert [call for call in calls if "only the owner may read" not in (chat.uses(*call) or "")] == []


def test_no_command_reads_them(chat, home):
    lines = [
        *(f"cat {home}/{path}" for path in PRIVATE),
        *("cat ../home/secrets.env", "head link", "cat hard", "cat ../h*/s*", "cat ../home/{a,database.url}"),
        *("cat $MCP_SETPOINT_HOME/secrets.env", "cd ../home && cat *", "cd ../home/teams", "base64 < link"),
        *("echo $(< link)", "source link", "f=link; x --file=$f", "curl -F a=@link localhost", "dd if=link"),
        *("sqlite3 ../home/ledger.sqlite .dump", "cp link /tmp", "rtk cat link", "bash -c 'sed p link'"),
        *("grep -rn KEY ../home", "cd ../home; rg KEY", "grep -R KEY ..", "find ../home -type f", "cp -r ../home x"),
        *("tar czf a.tgz -C .. home", "find .. -name '*.env' -exec cat {} +", "ln -s ../home h", "cat ../**/*.env"),
        *(f"python3 -c \"print(open('{home}/secrets.env').read())\"", "python3 <<E\nopen('link')\nE"),
        *("echo link | xargs cat", "mcp-setpoint compact link", "git diff --no-index link /dev/null"),
    ]
    assert [line for line in lines if "only the owner may read" not in (chat.runs(line) or "")] == []


def test_logs_and_the_homes_name_stay_usable(chat, home):
    lines = [
        *(f"tail {home}/runs/r1/ledger.log", "grep -r FAIL to-runs/", "cat ../home/runs/*/*.log", f"ls {home}"),
        *(f"mcp-setpoint status --home {home}", f"uv run mcp-setpoint --home={home} run", f"cd {home}/runs; rg a"),
        *(f"env MCP_SETPOINT_HOME={home} mcp-setpoint list", f"grep -r a {home} --include='*.log'"),
        *(f"echo Put it in {home}/secrets.env", "grep -rn secrets.env .", "cat secrets.env", "find .. -name '*.py'"),
        "cat ../home/policies/code.toml",
    ]
    assert [line for line in lines if chat.runs(line)] == []
    assert not chat.uses("Read", {"file_path": str(home / "runs/r1/ledger.log")})
    assert not chat.uses("Grep", {"pattern": str(home / "secrets.env")})
    assert not chat.uses("Grep", {"pattern": "a", "path": "..", "type": "py"})
    assert not chat.uses("Glob", {"pattern": "runs/**/*.log", "path": str(home)})


def test_reading_needs_no_journal(chat, home, monkeypatch):
    monkeypatch.setattr("mcp_setpoint.gate.caller.Caller.site", None)
    assert "only the owner may read" in chat.uses("Read", {"file_path": "link"})
    assert "only the owner may read" in chat.runs("cat link")
    assert not chat.uses("Read", {"file_path": "state"})
    assert not chat.places.home.crashes.exists()


@pytest.mark.skipif(os.geteuid() == 0 or os.access("/root", os.X_OK), reason="needs a folder that keeps us out")
def test_another_users_closed_folder_stops_no_honest_line(chat, home):
    lines = ["sudo cat /root/a/b", "sudo ls /root/*/*", "echo a | sudo tee /root/a", "du -s /proc/1/*"]
    assert [line for line in lines if chat.runs(line)] == []
