import base64
import os
import socket

import pytest

from tests.suites import PASSPHRASE, causes, make_suite, put, verdicts

both = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
SECRET = "made-up 'Secret' 7f3a9c"
HIDDEN = {
    **dict.fromkeys((".ssh/id_test", ".aws/credentials", ".netrc", ".npmrc", ".config/gh/hosts.yml"), "made up"),
    **dict.fromkeys((".claude/.credentials.json", ".codex/auth.json", ".zsh_history", ".newtool/api_token"), "made up"),
    ".bashrc": "alias l=ls\nexport SHOP_API_KEY=abcdef123456\n",
    ".config/newtool/settings.json": '{"user": "ada", "accessToken": "abcdef123456"}',
    ".m2/settings.xml": "<server>\n<password>abcdef123456</password>\n</server>",
    ".config/fish/conf.d/work.fish": "set -gx SHOP_TOKEN abcdef123456\n",
    ".local/share/jupyter/runtime/jpserver-1.json": "made up",
    ".local/state/python/history": "made up",
    ".nuget/NuGet/NuGet.Config": '<add key="ClearTextPassword" value="abcdef123456" />',
    "dotfiles/key": "made up",
    "keys/service.json": "made up",
}
SHOWN = {
    ".gitconfig": "[user]\nname = Ada\n[credential]\nhelper = store\n",
    ".config/go/env": "GOPRIVATE=example.invalid\n",
    ".config/newtool/colours.toml": 'key = "ctrl-space"\n# token = "your-token-here"\n',
    ".profile": 'export GITHUB_TOKEN="$(gh auth token)"\n',
    ".pyenv/versions/3.12/lib/secrets.py": "token = 'abcdef123456'",
    ".android/debug.keystore": "made up",
    ".virtualenvs/auth-service/pyvenv.cfg": "home = /usr/bin",
    "auth/README": "a project",
}


@pytest.fixture
def proxy():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def everything_told(cli, places, workspace, *flags):
    ran = cli("run", "--junit", workspace / "junit.xml", *flags)
    logs = [log.read_text() for log in places.home.runs.rglob("*.log")]
    return "\n".join([ran.out, (workspace / "junit.xml").read_text(), *logs])


@both
def test_credentials_are_hidden_and_other_settings_are_not(
    cli, workspace, confine, mechanism, scratch_user, monkeypatch
):
    confine(mechanism)
    for path, text in (HIDDEN | SHOWN).items():
        put(scratch_user, path, text)
    (scratch_user / ".ssh/id_linked").symlink_to("../dotfiles/key")
    (scratch_user / ".bash_history").symlink_to(os.devnull)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", f"{scratch_user}/keys/service.json")
    put(workspace, ".env", "API_TOKEN=abcdef123456")
    reads = {f"{n:02}": f"cat ~/{path} >/dev/null" for n, path in enumerate(HIDDEN | SHOWN)}
    make_suite(workspace, reads | {"own": "grep abcdef .env", "link": "ln -s ~/.ssh .cache && cat .cache/id_test"})
    report = cli("run", "--json").json
    read = [path for name, path in zip(reads, HIDDEN | SHOWN, strict=True) if verdicts(report)[name] == "PASS"]
    assert (read, verdicts(report)["own"], verdicts(report)["link"]) == (list(SHOWN), "PASS", "FAIL")
    assert '`readable = ["~/.ssh"]`' in report["notes"][0]


@both
def test_readable_shows_what_it_names_and_never_the_home(cli, workspace, places, confine, mechanism, scratch_user):
    confine(mechanism, f'readable = ["~/.npmrc", "$HOME/.ssh/known_hosts", "{places.home.secrets}"]')
    paths = {"home": places.home.secrets, "hosts": "~/.ssh/known_hosts", "key": "~/.ssh/id_test", "npm": "~/.npmrc"}
    for path in (".npmrc", ".ssh/known_hosts", ".ssh/id_test"):
        put(scratch_user, path, "made up")
    make_suite(workspace, {name: f"cat {path}" for name, path in paths.items()})
    assert verdicts(cli("run", "--json").json) == {"home": "FAIL", "hosts": "PASS", "key": "FAIL", "npm": "PASS"}


@both
def test_git_works_though_its_settings_hold_a_token(cli, workspace, confine, mechanism, scratch_user):
    confine(mechanism)
    put(scratch_user, ".gitconfig", "[user]\nname = Ada\n[github]\ntoken = abcdef123456\n")
    make_suite(workspace, {"git": "git status", "token": "grep abcdef ~/.gitconfig || git config github.token"})
    assert verdicts(cli("run", "--json").json) == {"git": "PASS", "token": "FAIL"}


@both
def test_secret_variables_are_withheld_by_every_route(cli, workspace, places, confine, mechanism, monkeypatch):
    confine(mechanism)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "abcdef123456")
    monkeypatch.setenv("REPORTS_URL", "postgres://ada:abcdef123456@db.example.invalid/shop")
    monkeypatch.setenv("DATABASE_URL", "postgres://ada:local@localhost/shop")
    evals = {
        "a-needs": 'test -n "$AWS_SECRET_ACCESS_KEY"',
        "environ": "cat /proc/[0-9]*/environ /proc/[0-9]*/task/*/environ | grep -q abcdef123456",
        "local": 'test "$DATABASE_URL" = postgres://ada:local@localhost/shop',
        "settings": 'test "$COPY" = abcdef123456',
    }
    make_suite(workspace, evals, config='env = { COPY = "${AWS_SECRET_ACCESS_KEY}" }')
    report = cli("run", "--json").json
    assert [name for name, verdict in verdicts(report).items() if verdict == "PASS"] == ["local"]
    assert '`env = ["AWS_SECRET_ACCESS_KEY"]`' in report["notes"][0]


def assert_green_once_granted(cli, places, hint):
    *lines, table, _ = hint.split("`")[1::2]
    with open(places.home.policies / "code.toml", "a") as file:
        file.write("\n".join(["", table, *lines]))
    assert cli("policy", "apply", "--passphrase-stdin", stdin=PASSPHRASE).status == 0
    report = cli("run", "--json").json
    assert report["green"], causes(report)


def test_the_lines_in_a_hint_are_all_that_the_owner_adds(cli, workspace, places, confine, monkeypatch, scratch_user):
    confine("auto")
    monkeypatch.setenv("SHOP_TOKEN", "abcdef123456")
    put(scratch_user, ".netrc", "made up")
    put(workspace, "app.sh", 'test -n "$SHOP_TOKEN" || echo "401 Unauthorized"; cat ~/.netrc && test -n "$SHOP_TOKEN"')
    make_suite(workspace, {"a": "bash app.sh"})
    assert_green_once_granted(cli, places, cli("run", "--json").json["notes"][0])


def hint_for(cli, workspace, script):
    make_suite(workspace, {"a": script})
    report = cli("run", "--json").json
    assert verdicts(report) == {"a": "FAIL"}
    return " ".join(report["notes"])


@both
@pytest.mark.parametrize("script", ["cd ~/.m2 && touch ~/.m2/new && cat new", "mkdir -p ~/.m2/repository/org/shop/1"])
def test_the_lines_in_a_hint_let_an_eval_write(cli, workspace, places, confine, mechanism, scratch_user, script):
    confine(mechanism)
    put(scratch_user, ".m2/settings.xml", "<settings><password>abcdef123456</password></settings>")
    put(scratch_user, ".m2/repository/org/other/a.pom", "")
    assert_green_once_granted(cli, places, hint_for(cli, workspace, script))


def test_a_socket_that_cannot_be_made_in_tmp_names_its_line(cli, workspace, confine):
    confine("landlock")
    bind = "import socket; socket.socket(socket.AF_UNIX).bind('/tmp/shop-$$.sock')"
    hint = hint_for(cli, workspace, f'echo "no socket: $("$SETPOINT_PYTHON" -c "{bind}" 2>&1 | tail -1)"; exit 1')
    assert ('`writable = ["/tmp"]`' in hint, "network" in hint) == (True, False)


@both
def test_an_ordinary_failure_brings_no_hint(cli, workspace, confine, mechanism, scratch_user, monkeypatch, proxy):
    confine(mechanism)
    monkeypatch.setenv("SHOP_TOKEN", "abcdef123456")
    put(scratch_user, ".bashrc", "export SHOP_TOKEN=abcdef123456")
    put(scratch_user, ".npmrc", "made up")
    put(workspace, "app.sh", 'echo "$SHOP_TOKEN"')
    port = proxy.getsockname()[1]  # which stands for the network
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{port}")
    evals = {
        "asked-in-passing": f"(echo >/dev/tcp/127.0.0.1/{port}) 2>/dev/null; echo 'expected 1, got 2'; exit 1",
        "line-401": "echo 'app.js:401: SyntaxError: Unexpected token x'; exit 1",
        "no-x-bit": 'cd "$REPO_ROOT"; ./app.sh',
        "nvm": "echo ~/.nvm/nvm.sh: line 9: $HOME/.npm''rc: Permission denied; exit 1",
        "own-message": """echo "assert {'error': 'Permission denied'} == {}"; exit 1""",
        "startup-file": "bash -c 'source $HOME/.bash''rc'; echo AssertionError; exit 1",
    }
    make_suite(workspace, evals)
    report = cli("run", "--json").json
    assert (verdicts(report), report["notes"]) == (dict.fromkeys(evals, "FAIL"), [])


@pytest.mark.parametrize("source", ["granted", "unconfined", "dotenv", "suite"])
def test_a_secret_is_masked_in_the_report_the_log_and_junit(cli, workspace, places, confine, monkeypatch, source):
    confine("auto", 'env = ["API_TOKEN"]')
    if source == "dotenv":
        put(workspace, ".env", f'export API_TOKEN="{SECRET}"\n')
    elif source != "suite":
        monkeypatch.setenv("API_TOKEN", SECRET)
    start = 'source "$SETPOINT_HELPERS"; test -e .env && source .env\n'
    evals = {
        "basic": 'printf "ada:%s" "$API_TOKEN" | base64; exit 1',
        "check": 'assert_eq token right "$API_TOKEN"',
        "in-pieces": 'printf %s "${API_TOKEN:0:9}"; sleep 0.2; echo "${API_TOKEN:9}"; exit 1',
        "silent": 'set -e; header="Bearer $API_TOKEN"; test "$header" = x',
        "traced": 'set -x; test "$API_TOKEN" = x',
    }
    settings = f'env = {{ API_TOKEN = "{SECRET}" }}\n' if source == "suite" else ""
    service = "[services.s]\ncommand = 'echo \"started with $API_TOKEN\"'"
    make_suite(workspace, {name: start + line for name, line in evals.items()}, config=settings + service)
    told = everything_told(cli, places, workspace, *(["--no-sandbox"] if source == "unconfined" else []))
    assert "expected right, got ***" in told
    assert "7f3a9c" not in told
    assert base64.b64encode(f"ada:{SECRET}".encode()).decode()[8:24] not in told


def test_a_placeholder_in_dotenv_spoils_no_log(cli, workspace, places):
    put(workspace, ".env", "DB_PASSWORD=test\nSECRET_KEY=password\n")
    make_suite(workspace, {"a": "echo 'test failed: wrong password'; exit 1"})
    assert "test failed: wrong password" in everything_told(cli, places, workspace)


def test_compact_masks_too(cli, workspace):
    put(workspace, ".env.local", "API_TOKEN=abcdef123456")
    put(workspace, "build.log", "error: abcdef123456 was refused")
    assert causes(cli("compact", "--json", "build.log").json) == {"build": "error: *** was refused"}
