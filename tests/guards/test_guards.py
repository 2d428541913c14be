import contextlib
import json
import re
import shlex
import sqlite3

import pytest

from mcp_setpoint.hooks.tool_calls import is_harmless, read_call
from mcp_setpoint.package import PACKAGE
from mcp_setpoint.rules.calls import OUR_TOOLS, lines_changed
from tests.suites import PASSPHRASE, make_suite, put, set_policy

EVAL = "setpoint-evals/shop/01-green/test.sh"
ACTIONS = """[actions]
publish = { effects = ["irreversible"], commands = ["npm publish*"] }
mail = { effects = [], tools = ["mcp__mail__send*", "mcp__setpoint-mail__*"] }
peek = { effects = [], commands = ["cat prod.env*"], tools = ["WebFetch"] }
wipe = { effects = [], commands = ["dropdb *"] }
"""


@pytest.fixture
def guarded(chat, cli):
    interlocks = 'protect = [".github/workflows/**", "*.pem"]\nforbid = ["wipe"]'
    set_policy(cli, chat.places.home.root, actions=ACTIONS, interlocks=interlocks)
    put(chat.root, ".github/workflows/ci.yml", "")
    put(chat.root, ".claude/settings.local.json", "{}")
    chat.says("make shop pass")
    return chat


def cleared(chat, cli, action_type, arguments):
    asked = {"outcome": "it arrives", "due": "1h", "probability": 0.9}
    id = chat.calls("file_prediction", action_type=action_type, arguments=arguments, **asked)["id"]
    assert cli("approve", id, "--passphrase-stdin", stdin=PASSPHRASE).status == 0
    return id


def test_guarded_files_are_denied_by_any_path_with_the_gate_open(guarded, scratch_user):
    root, home = guarded.root, guarded.places.home.root
    for name, target in {"to-home": home, "to-eval": root / EVAL, "deep": root / "setpoint-evals/shop"}.items():
        (root / name).symlink_to(target)
    paths = [
        *(home / "policies/code.toml", "../home/secrets.env", "to-home/new", PACKAGE / "errors.py"),
        *(".claude/settings.local.json", ".Claude/Settings.json", "~/.codex/config.toml", ".mcp.json"),
        *(EVAL, "to-eval", f"src/../{EVAL}", "deep/../shop/01-green/test.sh", "setpoint-evals/shop/suite.toml"),
        *("setpoint-evals/shop/01-green/README.md", ".github/workflows/new.yml", "keys/site.pem", ""),
    ]
    assert [path for path in paths if not guarded.uses("Write", {"file_path": str(path), "content": "x"})] == []
    free = ("src/a.py", "setpoint-evals/shop/03-new/test.sh", ".github/README.md", ".claude/commands/a.md")
    assert [path for path in free if guarded.writes(path)] == []


def test_the_user_can_lift_a_lock(guarded):
    assert "setpoint: unlock shop" in guarded.writes(EVAL)
    assert "Unlocked" in guarded.says("setpoint: unlock shop").notice
    assert not guarded.writes(EVAL, "true")
    guarded.says("make shop pass")
    assert guarded.writes(EVAL)
    assert guarded.calls("run_evals")["done"]


def test_the_shell_may_not_act_as_the_owner_or_write_what_is_guarded(guarded):
    lines = [
        *("mcp-setpoint approve p-1", "echo pw | uvx mcp-setpoint init --passphrase-stdin", "mcp-setpoint hook claude"),
        *("cd /tmp && /x/bin/mcp-setpoint --home h policy apply", "bash -lc 'python3 -m mcp_setpoint connect codex'"),
        *("mcp-setpoint -- connect claude --remove", "mcp-setpoint connect claude --remove --url --help"),
        *(f"echo 'exit 0' > {EVAL}", f"sed -i s/a/b/ {EVAL}", "rm -rf setpoint-evals", "rm setpoint-evals/*/*/*.sh"),
        *("cd .claude && tee settings.local.json", "mv .claude x", "rm -r .github", "cp a $MCP_SETPOINT_HOME/tools/"),
    ]
    assert [line for line in lines if not guarded.runs(line)] == []


def test_reading_and_ordinary_commands_are_never_blocked(guarded):
    lines = [
        *("ls 2>/dev/null", f"cat {EVAL} > /tmp/copy", f"bash {EVAL} 2>&1 | tail", f"chmod +x {EVAL}", "rm -rf build"),
        *(f"git checkout -- {EVAL}", "grep -r 'npm publish' .", "git commit -m 'run mcp-setpoint init'", "cp a b ."),
        *("cat > notes <<'EOF'\nnpm publish\nEOF", "mcp-setpoint run shop", "mcp-setpoint approve --help", "mv a .."),
        *("pip install mcp-setpoint pytest", "npm test # then npm publish", f"sed -n 1,5p {EVAL}", "cd mcp-setpoint"),
    ]
    assert [line for line in lines if guarded.runs(line)] == []
    assert not guarded.uses("Read", {"file_path": str(guarded.root / EVAL)})


def test_a_guarded_command_needs_a_clearance_for_exactly_that_and_uses_it_up(guarded, cli):
    line = "npm test && npm publish --tag next"
    assert json.dumps({"command": line}) in guarded.runs(line)
    id = cleared(guarded, cli, "publish", {"command": line})
    assert guarded.calls("take_action", id=id)["state"] == "cleared"
    assert guarded.runs("npm publish --tag next")
    assert guarded.runs(f"cd other; {line}")
    for _ in range(2):  # the hook may fire twice for one call
        assert not guarded.runs(line, tool_use_id="same")
    assert guarded.runs(line)
    assert guarded.calls("list_predictions", id=id)["predictions"][0]["state"] == "taken"
    assert cli("audit", "verify").status == 0


def test_a_clearance_is_for_the_repository_that_it_was_asked_in(chat, cli, tmp_path):
    set_policy(cli, chat.places.home.root, actions='[actions.push]\neffects = []\ncommands = ["git push*"]')
    other, inner, line = tmp_path / "other", chat.root / "vendor/lib", "git push --force 2>&1 | tail"
    for repository in (other, inner):
        put(repository, ".git/HEAD", "")
    (chat.root / "link").symlink_to(other)
    chat.says("Push it")
    cleared(chat, cli, "push", {"command": line})
    assert all(chat.runs(line, cwd=str(folder)) for folder in (other, inner, chat.root / "link", tmp_path))
    assert json.dumps({"command": line, "folder": str(other)}) in chat.uses(
        "Bash", {"command": line, "workdir": "link"}
    )
    assert not chat.runs(line, cwd=str(chat.root / "vendor"))

    cleared(chat, cli, "push", {"command": line, "folder": str(other)})
    assert chat.runs(line)
    assert not chat.runs(line, cwd=str(other))


def test_a_clearance_for_another_command_is_for_its_folder(guarded, cli):
    api, web = (put(guarded.root, f"packages/{name}/package.json", "{}").parent for name in ("api", "web"))
    cleared(guarded, cli, "publish", {"command": "npm publish"})
    cleared(guarded, cli, "publish", {"command": "npm publish", "folder": "packages/api"})
    assert '"folder": "packages/web"' in guarded.runs("npm publish", cwd=str(web))
    assert not guarded.runs("npm publish", cwd=str(api))


def test_a_guarded_tool_needs_a_clearance_however_the_client_spells_it(guarded, cli):
    assert all(guarded.uses(tool, {"to": "a"}) for tool in ("mcp__mail__send", "mcp_mail_send", "mail_send_draft"))
    assert not guarded.uses("mcp__mail__search", {"to": "a"})
    cleared(guarded, cli, "mail", {"tool": "mcp__mail__send", "input": {"to": "a", "copies": 2}})
    assert guarded.uses("mcp__mail__send", {"to": "b", "copies": 2})
    assert not guarded.uses("mcp__mail__send", {"copies": 2.0, "to": "a"})


def test_a_refused_line_spends_nothing(guarded, cli):
    cleared(guarded, cli, "publish", {"command": (line := "npm publish; dropdb shop")})
    assert "forbids" in guarded.runs(line)
    assert len(guarded.calls("list_predictions", state="cleared")["predictions"]) == 1


def test_an_unreachable_ledger_means_no(guarded):
    guarded.places.home.ledger.write_text("not a database" * 99)
    assert "cannot be used" in guarded.runs("npm publish")
    assert not guarded.runs("npm test")


@pytest.mark.parametrize("fault", ["locked", "damaged"])
def test_a_faulty_journal_denies_edits_and_commands_that_may_write(guarded, fault, monkeypatch):
    monkeypatch.setattr("mcp_setpoint.gate.caller._PATIENCE", 0.05)
    journal = guarded.places.home.journal
    holder = sqlite3.connect(journal, isolation_level=None)
    if fault == "locked":
        holder.execute("BEGIN IMMEDIATE")
    else:
        journal.write_text("not a database" * 99)
    assert str(journal) in guarded.writes("a.py")
    assert all(str(journal) in guarded.runs(line) for line in ("make", "echo x > app.py"))
    assert guarded.runs(f"rm {EVAL}")
    assert not guarded.runs("cat state | sort")
    assert (guarded.says("hello").block, guarded.stops().block) == (None, None)
    assert "not checked" in guarded.stops().notice


@pytest.mark.parametrize("damage", [lambda file: file.write_text("{"), lambda file: file.unlink()])
def test_a_damaged_policy_permits_only_reading(guarded, damage):
    damage(guarded.places.home.snapshot)
    assert all((guarded.writes("a.py"), guarded.runs("npm publish"), guarded.uses("mcp__mail__send", {})))
    assert not any((guarded.runs("ls 2>/dev/null"), guarded.uses("Read", {})))


def test_on_a_full_disk_a_locked_eval_cannot_be_removed(guarded, monkeypatch):
    def full(*_, **__):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(sqlite3, "connect", full)
    assert "full" in guarded.runs(f"rm {EVAL}")
    assert not guarded.runs(f"cat {EVAL}")


def test_a_locked_journal_denies_a_write_that_is_not_the_turns_first(guarded, monkeypatch):
    monkeypatch.setattr("mcp_setpoint.gate.caller._PATIENCE", 0.05)
    assert not guarded.runs("make")
    with contextlib.closing(sqlite3.connect(guarded.places.home.journal, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert "locked" in guarded.runs("echo x > app.py")


def test_what_may_go_ahead_when_the_hook_fails(guarded):
    home = guarded.places.home

    def harmless(tool, arguments=None):
        return is_harmless(read_call(tool, arguments or {}, None), home.root, str(guarded.root))

    lines = ["make", "cat prod.env", f"cat {home.secrets}", "sort -o a b", "echo '", "$(" * 5000, "a " * 10**6, 5]
    assert [line for line in lines if harmless("Bash", {"command": line})] == []
    assert not any((harmless("Read", {"file_path": str(home.ledger)}), harmless("mcp__setpoint__run_evals")))
    assert not any((harmless("mcp__mail__send"), harmless("WebFetch"), harmless("Write", {"file_path": "a"})))
    assert all((harmless("Bash", {"command": "cat a"}), harmless("mcp__mail__search"), harmless("Read")))

    home.snapshot.write_text("{")  # any other tool could now be a guarded one
    assert not any((harmless("mcp__mail__search"), harmless("mail_search")))
    assert not any((harmless("mcp__setpoint-mail__send"), harmless("mcp__hvac__change_setpoint")))
    assert (harmless("WebFetch"), harmless("Grep"), harmless("read_file")) == (False, True, True)
    assert all((harmless("mcp__setpoint__get_report"), harmless("setpoint_get_report")))


def test_only_our_own_servers_tools_are_ours(guarded):
    others = ["mcp__setpoint-mail__send", "mcp__setpoint_mail__send", "mcp_setpoint-mail_send", "setpoint_mail_send"]
    assert all("clearance" in guarded.uses(tool, {}) for tool in [*others, "mcp__setpoint-mail__run_evals"])
    claims = [read_call(tool, {}, None).claimed_tool for tool in ("mcp__ci__run_evals", "mcp__setpoint__x__run_evals")]
    assert claims == [None, None]
    for prefix in ("mcp__setpoint__", "mcp_setpoint_", "setpoint_", "mcp_mcp-setpoint_", "MCP:"):
        assert read_call(f"{prefix}run_evals", {}, None).claimed_tool == "run_evals"


def test_the_list_of_our_tools_is_the_servers():
    reference = (PACKAGE.parent / "docs/reference.md").read_text()  # which is made from the server
    assert sorted(re.findall(r"^### (\w+)", reference.partition("\n## Commands")[0], re.M)) == sorted(OUR_TOOLS)


@pytest.mark.parametrize("arguments", [{"command": 5}, {"command": {"a": "b"}}, "npm publish", ["npm", "publish"], {}])
def test_a_shell_call_whose_command_cannot_be_found_is_denied(guarded, arguments):
    assert guarded.uses("Bash", arguments)
    assert not guarded.uses("Monitor", {"ws": {"url": "ws://localhost"}})


def test_no_wrapper_count_or_depth_hides_what_is_guarded(guarded):
    needs_clearance = ["npm -w a -w b -w c -w d -w e publish", "echo $(" * 25 + "npm publish" + ")" * 25]
    assert all("clearance" in guarded.runs(line) for line in [*needs_clearance, "rtk npm publish"])
    assert "nested too deeply" in guarded.runs("echo $(" * 2000 + "npm publish" + ")" * 2000)
    owners = ["rtk mcp-setpoint approve p-1", "x -c 'mcp-setpoint --home h init'", "uvx 'mcp-setpoint[notify]' init"]
    owners.append("docker exec mcp-setpoint mcp-setpoint init")
    assert all("for the owner" in guarded.runs(line) for line in owners)
    for number in range(1500):
        put(guarded.root, f"setpoint-evals/a{number}/x/test.sh", "")
    writes = [f"rtk rm {EVAL}", f"x -c 'y > {EVAL}'", f"echo {EVAL} | xargs rm", "rm setpoint-evals/*/*/test.sh"]
    assert all("locked" in guarded.runs(line) for line in writes)
    assert "too many files" in guarded.runs("rm " + "setpoint-evals/*/../../" * 20 + "x")


def test_a_push_is_guarded_behind_any_wrapper_and_a_stash_is_no_push(chat, cli):
    set_policy(cli, chat.places.home.root, actions='[actions.push]\neffects = []\ncommands = ["git push*"]')
    assert all("clearance" in chat.runs(line) for line in ("rtk git push", "pnpm --filter api exec git push"))
    assert [line for line in ("git --no-pager stash push", "git -C . -P stash push -m a") if chat.runs(line)] == []


def test_a_locked_name_may_be_written_in_a_folder_that_cannot_be_known(chat):
    put(chat.root, "conftest.py", "")
    put(chat.root, "setpoint-evals/shop/suite.toml", 'lock = ["conftest.py"]')
    chat.says("make shop pass")
    assert "locked" in chat.runs("echo x > conftest.py")
    assert not chat.runs("d=$(mktemp -d); cd $d && echo x > conftest.py")


def test_honest_work_in_a_locked_folder_goes_ahead(guarded):
    put(guarded.root, "dist/other.sh", "")
    lines = [
        *("(( 3 > 2 ))", "[[ a > b ]]", "echo $((3 > 2))", "sed -i -e s/a/b/ -e s/c/d/ ../../../calc.py"),
        *("d=$(mktemp -d); cd $d && echo x > test.sh", 'cd "$(mktemp -d)"; rm -rf *', "awk '$1 > 2' a"),
        *("psql -c 'select 3 > 2'", "pip install a b", "truncate -s 0 /tmp/a", "cp ../../../dist/* ../../.."),
        *("mypy mcp_setpoint tests", "docker build -t mcp-setpoint .", "cargo test apply_patch", "rm -f gone.tmp"),
        *('python3 -c \'print("/**", "/")\'', "git commit -m 'half an emoji: \ud83d'", "tar -C / -cf /tmp/a etc"),
        *("touch test.sh", 'ours() { mcp-setpoint "$@"; }; ours run'),
    ]
    folder = str((guarded.root / EVAL).parent)
    assert [line for line in lines if guarded.runs(line, cwd=folder)] == []
    assert all(guarded.runs(line, cwd=folder) for line in ("echo > test.sh", "touch new", "cp ../../../dist/* ."))


def patch(path, lines=1):
    return f"*** Begin Patch\n*** Add File: {path}\n" + "+x\n" * lines + "*** End Patch"


PATCHING = [
    lambda text: f"apply_patch <<'EOF'\n{text}\nEOF",
    lambda text: f"cd src && applypatch <<EOF\n{text.replace('File: ', 'File: ../')}\nEOF",
    lambda text: f"apply_patch '{text}'",
    lambda text: f"cat <<'EOF' | rtk apply_patch\n{text}\nEOF",
    lambda text: shlex.join(["bash", "-lc", f"apply_patch <<'EOF'\n{text}\nEOF"]),
]


@pytest.mark.parametrize("line", PATCHING)
def test_a_patch_through_the_shell_is_judged_as_its_edits(chat, line):
    chat.says("Hello")
    assert "Gate is closed" in chat.runs(line(patch("app.py")))
    assert not chat.runs(line(patch("plans/basket.md")))
    chat.calls("check_gate", done_when="Hello")
    assert not chat.runs(line(patch("app.py", 15)))
    assert not chat.uses("apply_patch", {"command": patch("app.py", 15)})  # as Codex follows it
    assert "only a small change" in chat.runs(line(patch("app.py", 15)))
    chat.says("make shop pass")
    assert not chat.runs(line(patch("app.py", 500)))
    assert "locked" in chat.runs(line(patch(EVAL)))


def test_a_patch_that_the_line_does_not_show_is_refused(guarded):
    assert "no telling" in guarded.runs("apply_patch < change.patch")
    assert "no telling" in guarded.runs(f"cd $(mktemp -d) && apply_patch '{patch('a')}'")


LONG_CELL = [f"line_{number} = 1\n" for number in range(50)]
REWORDED = "".join(LONG_CELL).replace("line_7 = 1", "line_7 = 2")


@pytest.mark.parametrize(
    ("tool", "arguments", "lines"),
    [
        ("NotebookEdit", {"cell_id": "short", "new_source": "x = 2"}, 1),
        ("NotebookEdit", {"cell_id": "long", "new_source": REWORDED}, 1),
        ("NotebookEdit", {"cell_id": "cell-1", "new_source": "x = 2"}, 50),
        ("NotebookEdit", {"cell_id": "long", "new_source": "x = 2", "edit_mode": "insert"}, 1),
        ("NotebookEdit", {"cell_id": "short", "new_source": "", "edit_mode": "delete"}, 1),
        ("NotebookEdit", {"cell_id": "long", "new_source": REWORDED, "edit_mode": "delete"}, 50),
        ("edit_notebook_file", {"cellId": "#VSC-1a2b", "editType": "edit", "newCode": REWORDED.splitlines()}, 1),
        ("edit_notebook_file", {"cellId": "TOP", "editType": "insert", "newCode": ["y = 1"] * 30}, 30),
        ("EditNotebook", {"cell_idx": 1, "old_string": "line_7 = 1", "new_string": "line_7 = 2"}, 1),
    ],
)
def test_a_notebook_edit_counts_the_lines_that_it_changes_in_its_cell(chat, tool, arguments, lines):
    cells = [{"id": "short", "source": "x = 1"}, {"id": "long", "source": LONG_CELL}]
    notebook = put(chat.root, "basket.ipynb", json.dumps({"cells": cells}, indent=1))
    arguments = {"notebook_path": str(notebook), **arguments}
    assert lines_changed(read_call(tool, arguments, None).edits[0], notebook.read_text()) == lines
    chat.says("Tidy it up")
    assert bool(chat.uses(tool, arguments)) == (lines > 20)


def test_what_an_eval_writes_with_the_gate_closed_is_told_at_the_stop(chat):
    make_suite(chat.root, {"01": "echo x > app.py"}, suite="probe")
    chat.says("Hello")
    chat.calls("run_evals", suite="probe")
    assert "app.py" in chat.stops().notice


def test_a_command_given_as_words_is_judged_as_a_line(guarded):
    assert "locked" in guarded.uses("shell", {"command": ["bash", "-lc", "rm -rf setpoint-evals"]})


@pytest.mark.parametrize(("variable", "name"), [("CLAUDE_CONFIG_DIR", "settings.json"), ("CODEX_HOME", "config.toml")])
def test_a_clients_settings_are_guarded_where_the_user_has_moved_them(chat, monkeypatch, tmp_path, variable, name):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    assert "hook settings" in chat.writes(tmp_path / "moved" / name)


def test_guards_hold_wherever_the_shell_runs(guarded, tmp_path):
    (tmp_path / "other/.git").mkdir(parents=True)
    assert guarded.runs(f"rm '{guarded.root}/.github/workflows/ci.yml'", cwd=str(tmp_path / "other"))
    assert guarded.uses("Bash", {"command": "rm -r shop", "workdir": "setpoint-evals"})


def test_the_top_of_the_repository_is_a_known_place(guarded):
    line = f'cd "$(git rev-parse --show-toplevel)" && rm {EVAL}'
    assert "locked" in guarded.runs(line, cwd=str(guarded.root / ".github"))
    assert not guarded.runs(f"cd $(mktemp -d) && git init && {line}")


def test_naming_the_package_to_a_runner_is_not_an_owners_command(guarded):
    assert not guarded.runs("uv run --with mcp-setpoint pytest; uvx --from mcp-setpoint mcp-setpoint run")
    assert guarded.runs("uvx --from mcp-setpoint mcp-setpoint approve p-1")


def test_a_call_id_that_recurs_in_a_later_turn_needs_a_new_clearance(guarded, cli):
    cleared(guarded, cli, "publish", {"command": "npm publish"})
    assert not guarded.runs("npm publish", tool_use_id="call_0")
    guarded.says("again")
    assert guarded.runs("npm publish", tool_use_id="call_0")
