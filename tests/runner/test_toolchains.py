"""Real tools, with packages that the user has downloaded and settings that hold a secret. Every registry is a mock."""

import base64
import contextlib
import functools
import hashlib
import http.server
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

from tests.suites import causes, installed, make_suite, put, verdicts

pytestmark = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
SECRET = "abcdef123456"
THE_USERS_OWN = ("npm_", "uv_", "pip_", "go", "cargo_home", "maven_", "hf_", "aws_", "yarn_", "virtual_env")


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, scratch_user):
    for name in [name for name in os.environ if name.lower().startswith(THE_USERS_OWN)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", f"{scratch_user}/.cache")  # as root, Yarn would use one in /usr/local
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.executable).parent}")


class Files(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        """A registry answers for a package's name itself, with no redirect."""
        found = super().translate_path(path)
        return f"{found}/index.html" if os.path.isdir(found) else found


class Registry(contextlib.ExitStack):
    """Serves a folder on loopback until it is closed."""

    def __init__(self, folder):
        super().__init__()
        handler = functools.partial(Files, directory=folder)
        server = self.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever).start()
        self.callback(server.shutdown)
        self.folder, self.address = folder, f"http://127.0.0.1:{server.server_port}"


@pytest.fixture
def registry(tmp_path):
    with Registry(tmp_path / "registry") as registry:
        yield registry


def as_the_user(workspace, script):
    done = subprocess.run(["bash", "-ec", script], cwd=workspace, capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stdout + done.stderr


def assert_passes(cli, workspace, **scripts):
    make_suite(workspace, {name: f'set -e; cd "$REPO_ROOT"\n{script}' for name, script in scripts.items()})
    report = cli("run", "--json").json
    assert verdicts(report) == dict.fromkeys(scripts, "PASS"), (causes(report), report["notes"])


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def publish_to_npm(registry, name):
    manifest = {"name": name, "version": "1.0.0", "bin": {name: "index.js"}}
    files = {"package.json": json.dumps(manifest), "index.js": "#!/usr/bin/env node\n"}
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for file, text in files.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    tarball = f"{name}/-/{name}-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(content.getvalue()).digest()).decode()
    manifest["dist"] = {"tarball": f"{registry.address}/{tarball}", "integrity": f"sha512-{digest}"}
    manifest["dist"]["shasum"] = hashlib.sha1(content.getvalue()).hexdigest()
    versions = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    put(registry.folder, tarball, content.getvalue())
    put(registry.folder, f"{name}/index.html", json.dumps(versions))


def npm_settings(registry):
    return f"registry={registry.address}/\naudit=false\nupdate-notifier=false\n//a.invalid/:_authToken={SECRET}\n"


def publish_wheel(registry, name, more=""):
    info, wheel = f"{name}-1.0.dist-info", f"{name}-1.0-py3-none-any.whl"
    files = {
        f"{name}/__init__.py": "def main(): pass",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{more}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    digest = hashlib.sha256(put(registry.folder, wheel, zipped(files)).read_bytes()).hexdigest()
    put(registry.folder, f"{wheel}.metadata", files[f"{info}/METADATA"])
    link = f'<a href="/{wheel}#sha256={digest}" data-core-metadata="true">{wheel}</a>'
    put(registry.folder, f"simple/{name}/index.html", link)


def test_npm_installs_and_runs_what_is_downloaded(cli, workspace, confine, mechanism, scratch_user, registry):
    installed("npm")
    confine(mechanism)
    publish_to_npm(registry, "library")
    publish_to_npm(registry, "program")
    put(scratch_user, ".npmrc", npm_settings(registry))
    put(workspace, "package.json", '{"name": "shop", "version": "1.0.0", "dependencies": {"library": "1"}}')
    as_the_user(workspace, "npm install; npx -y program; rm -r node_modules")
    registry.close()
    assert_passes(
        cli,
        workspace,
        ci="npm ci; node -e 'require(`library`)'",
        npx="npx -y program",
        pack='npm pack --pack-destination "$TMPDIR"',
        secret=f'! grep -q {SECRET} ~/.npmrc "$npm_config_userconfig"',
    )


def test_with_the_network_npm_downloads_into_the_private_cache(
    cli, workspace, confine, mechanism, scratch_user, registry
):
    installed("npm")
    confine(mechanism, "network = true")
    publish_to_npm(registry, "program")
    put(scratch_user, ".npmrc", npm_settings(registry))
    put(scratch_user, ".npm/_npx/other/package.json", "{}")
    assert_passes(cli, workspace, npx="npx -y program")
    assert os.listdir(scratch_user / ".npm") == ["_npx"]


def test_yarn_works_though_its_settings_are_hidden(cli, workspace, confine, mechanism, scratch_user, registry):
    yarn = installed("yarnpkg", "yarn")
    confine(mechanism)
    publish_to_npm(registry, "library")
    put(scratch_user, ".npmrc", npm_settings(registry))
    settings = f'registry "{registry.address}"\ndisable-self-update-check true\n"//a.invalid/:_authToken" "{SECRET}"\n'
    put(scratch_user, ".yarnrc", settings)
    package = {"dependencies": {"library": "1"}, "scripts": {"test": "library"}}
    put(workspace, "package.json", json.dumps(package))
    as_the_user(workspace, f"{yarn} install; rm -r node_modules")
    registry.close()
    assert_passes(cli, workspace, a=f"{yarn} install --frozen-lockfile; {yarn} test; ! cat ~/.yarnrc")


@pytest.mark.parametrize("index_in", ["uv.toml", "variable"])
def test_uv_installs_and_runs_what_is_downloaded(
    cli, workspace, confine, mechanism, scratch_user, registry, monkeypatch, index_in
):
    installed("uv")
    confine(mechanism)
    for name in ("library", "optional", "tool"):
        publish_wheel(registry, name)
    publish_wheel(registry, "program", "Requires-Dist: helper[more]\n")
    publish_wheel(registry, "helper", "Provides-Extra: more\nRequires-Dist: optional; extra == 'more'\n")
    index = registry.address.replace("//", f"//ada:{SECRET}@") + "/simple"
    if index_in == "uv.toml":
        put(scratch_user, ".config/uv/uv.toml", f'[[index]]\nurl = "{index}"\ndefault = true\n')
    else:  # a password for this machine is no secret, so a second index is named, which is never asked
        monkeypatch.setenv("UV_INDEX", f"{index} https://ada:{SECRET}@index.example.invalid/simple")
    monkeypatch.setenv("UV_PYTHON", sys.executable)
    project = 'name = "shop"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["library"]'
    put(workspace, "pyproject.toml", f"[project]\n{project}")
    as_the_user(workspace, "uv sync; uv tool install program; rm -r .venv")
    registry.close()
    secret = f'! {{ env; cat ~/.config/uv/uv.toml "${{XDG_CONFIG_DIRS%%:*}}/uv/uv.toml"; }} | grep {SECRET}'
    assert_passes(cli, workspace, run="uv run --locked library", secret=secret, uvx="uvx program")
    assert not any(path.is_symlink() for path in workspace.glob(".venv/lib/*/site-packages/**/*"))
    make_suite(workspace, {"absent": "uvx tool"})
    assert "`network = true`" in cli("run", "--json", "--only", "absent").json["notes"][0]


@pytest.mark.parametrize("network", [False, True])
def test_go_reads_the_users_modules_or_downloads_its_own(
    cli, workspace, confine, mechanism, scratch_user, registry, network
):
    installed("go")
    confine(mechanism, f"network = {str(network).lower()}")
    module, go_mod = "example.invalid/library", "module example.invalid/library\n"
    files = {f"{module}@v1.0.0/go.mod": go_mod, f"{module}@v1.0.0/a.go": "package library"}
    for ending, content in {"zip": zipped(files), "mod": go_mod, "info": '{"Version": "v1.0.0"}'}.items():
        put(registry.folder, f"{module}/@v/v1.0.0.{ending}", content)
    put(workspace, "go.mod", f"module shop\ngo 1.19\nrequire {module} v1.0.0\n")
    put(workspace, "a.go", f'package shop\nimport _ "{module}"\n')
    settings = f"GOPROXY={registry.address} GOSUMDB=off GOFLAGS=-modcacherw GOPATH=$HOME/elsewhere"
    as_the_user(workspace, f"go env -w {settings}; go mod tidy")
    if not network:
        registry.close()
    assert_passes(cli, workspace, build="go build ./...", theirs="! touch ~/elsewhere/pkg/mod/planted")


def test_maven_keeps_its_mirror_and_not_its_password(cli, workspace, confine, mechanism, scratch_user, registry):
    installed("mvn")
    confine(mechanism)
    parent = "<groupId>shop</groupId><artifactId>parent</artifactId><version>1</version>"
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
    put(registry.folder, "shop/parent/1/parent-1.pom", pom.format(parent))
    put(workspace, "pom.xml", pom.format(f"<parent>{parent}</parent><artifactId>shop</artifactId>"))
    mirror = f"<mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url>{registry.address}</url></mirror></mirrors>"
    server = f"<servers><server><id>other</id><password>{SECRET}</password></server></servers>"
    profile = f"<profiles><profile><id>a</id><properties><pin>{SECRET}</pin></properties></profile></profiles>"
    put(scratch_user, ".m2/settings.xml", f"<settings>{server}{mirror}{profile}</settings>")
    as_the_user(workspace, 'MAVEN_OPTS="-Duser.home=$HOME" mvn validate')
    registry.close()
    assert_passes(
        cli,
        workspace,
        mvn="mvn --offline validate",
        secret=f'cd "$TMPDIR"/.settings-*; ! grep -qr {SECRET} .',
        tmp='java -XshowSettings:properties -version 2>&1 | grep "java.io.tmpdir = $TMPDIR$"',
    )


@pytest.mark.parametrize("hidden", ["itself", "included", "signing key"])
def test_git_knows_who_commits(cli, workspace, confine, mechanism, scratch_user, hidden):
    confine(mechanism)
    token = f'[github]\ntoken = {SECRET}\n[url "https://ada:{SECRET}@a.invalid/"]\ninsteadOf = a:\n'
    more = {"itself": token, "included": "[include]\npath = ~/.gitconfig.local", "signing key": "[commit]\ngpgSign"}
    put(scratch_user, ".gitconfig.local", token)
    own = '[user]\nname = "Adá \\"L\\" K"\nemail = ada@example.invalid\n[safe]\ndirectory = /a\ndirectory = /b\n'
    put(scratch_user, ".gitconfig", own + more[hidden])
    assert_passes(
        cli,
        workspace,
        commit="cd $(mktemp -d); git init; git commit --allow-empty -m a; git log | grep 'Adá \"L\" K'",
        safe='test "$(git config --get-all safe.directory | xargs)" = "/a /b"',
        secret=f"! git config --list | grep {SECRET}",
    )


def test_stand_ins_keep_settings_and_no_secret(cli, workspace, confine, mechanism, scratch_user):
    confine(mechanism)
    put(scratch_user, ".aws/config", f"[profile dev]\r\nregion = eu-west-1\r\nsso_account = {SECRET}\r\n")
    put(scratch_user, ".config/pip/pip.conf", f"[global]\nindex-url = https://ada:{SECRET}@a.invalid/simple\n")
    put(scratch_user, ".config/pypoetry/auth.toml", f'[pypi-token]\npypi = "{SECRET}"')
    put(scratch_user, ".config/pypoetry/config.toml", "[virtualenvs]\nin-project = true\n")
    assert_passes(
        cli,
        workspace,
        aws='grep "profile dev" "$AWS_CONFIG_FILE"; grep eu-west-1 "$AWS_CONFIG_FILE"',
        pip='grep https://a.invalid/simple "${XDG_CONFIG_DIRS%%:*}/pip/pip.conf"',
        poetry='grep in-project "$POETRY_CONFIG_DIR/config.toml"; test ! -e "$POETRY_CONFIG_DIR/auth.toml"',
        secret=f'cd "$TMPDIR"/.settings-*; ! grep -qr {SECRET} .',
    )


def test_no_stand_in_has_a_secret_that_nothing_marks_as_one(cli, workspace, confine, mechanism, scratch_user):
    """Each file is hidden for one plain secret, and has others in places where people do put them."""
    confine(mechanism)
    login, in_path = f"https://ada:{SECRET}@a.invalid/simple", "https://a.invalid/UnmarkedAbCdEfGh/simple"
    files = {
        ".gitconfig": f"""
            [github]\ntoken = {SECRET}
            [user]\npassword = $Unmarked
            [alias]\ndeploy = !curl -u ada:Unmarked https://a.invalid
            [core]\nsshCommand = sshpass -p Unmarked ssh
            [filter "crypt"]\nsmudge = openssl enc -d -k Unmarked
            [diff "crypt"]\ntextconv = openssl enc -d -k Unmarked -in""",
        ".npmrc": f"registry=https://a.invalid/ ; ada, Unmarked\n@shop:registry={in_path}",
        ".yarnrc": f'registry "https://a.invalid/" # ada, Unmarked\n_authToken "{SECRET}"',
        ".aws/config": "[default]\nregion = eu-west-1 # ada, Unmarked",
        ".config/pip/pip.conf": f"[global]\nindex-url = {login}\nextra-index-url =\n  {in_path}",
        ".config/uv/uv.toml": f'index-url = "{login}"\n[extra-build-variables]\nshop = {{ LICENCE = "Unmarked" }}',
        ".config/pypoetry/auth.toml": f'[pypi-token]\npypi = "{SECRET}"',
        ".config/pypoetry/config.toml": f'# Unmarked\n[repositories.shop]\nurl = "{in_path}"',
        ".m2/settings.xml": f"<settings><mirrors><mirror><password>{SECRET}</password></mirror></mirrors></settings>",
    }
    for path, text in files.items():
        put(scratch_user, path, text)
    put(workspace, "yarn.lock", "")
    assert_passes(cli, workspace, a='cp -r "$TMPDIR"/.settings-* seen')
    seen = {file.name: file.read_text() for file in (workspace / "seen").rglob("*") if file.is_file()}
    assert len(seen) == len(files)
    assert [name for name, text in seen.items() if SECRET in text or "Unmarked" in text] == []


def test_a_login_shell_finds_the_toolchains_of_a_hidden_profile(
    cli, workspace, confine, mechanism, scratch_user, monkeypatch
):
    confine(mechanism)
    put(scratch_user, ".profile", f'PATH="$HOME/my tools:$PATH"\nexport SHOP_TOKEN={SECRET}\n')
    put(scratch_user, "my tools/shop-tool", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{scratch_user}/my tools:{os.environ['PATH']}")
    assert_passes(cli, workspace, login="bash -lc shop-tool", plain="PATH=/bin bash -c 'test $PATH = /bin'")


def test_what_the_user_installs_and_removes_is_followed(cli, workspace, confine, mechanism, scratch_user):
    confine(mechanism)
    browsers = "$XDG_CACHE_HOME/ms-playwright"
    first = put(scratch_user, ".cache/ms-playwright/one/chrome", "")
    put(scratch_user, ".cache/ms-playwright/.links/project", "")
    put(scratch_user, ".cargo/registry/src/a", "")
    put(scratch_user, ".gradle/gradle.properties", f"password={SECRET}")
    assert_passes(
        cli,
        workspace,
        a=f'cat "{browsers}/one/chrome"; mkdir "{browsers}/own"; ! touch "{browsers}/one/planted"',
        bookkeeping=f'mkdir -p "{browsers}/.links"; echo >"{browsers}/.links/project"',
        cargo='cat "$CARGO_HOME/registry/src/a"; ! touch "$CARGO_HOME/planted"',
        gradle='test ! -L "$GRADLE_USER_HOME/gradle.properties"',
    )
    first.parent.rename(first.parent.with_name("two"))
    make_suite(workspace, {"a": f'test "$(ls "{browsers}" | xargs)" = "own two"'})
    assert cli("run", "--json").json["green"]


@pytest.mark.parametrize("place", ["xdg", "xdg/pre-commit", "xdg/pre-commit/db.db", "xdg/ms-playwright", "npm-offline"])
def test_no_link_that_an_eval_leaves_is_written_through(cli, workspace, confine, mechanism, scratch_user, place):
    confine(mechanism)
    for path in (".cache/pre-commit/db.db", ".cache/ms-playwright/one/chrome", ".npm/_npx/a/package.json"):
        put(scratch_user, path, "downloaded")
    own = put(scratch_user, "own/file", "the user's")
    target = own if place.endswith(".db") else own.parent
    assert_passes(cli, workspace, a=f'cd "$XDG_CACHE_HOME/.."; rm -r {place}; ln -s "{target}" {place}')
    os.utime(scratch_user / ".cache/pre-commit/db.db")
    before = own.parent.stat().st_mtime_ns
    assert_passes(cli, workspace, a="true")
    assert (os.listdir(own.parent), own.read_text(), own.parent.stat().st_mtime_ns) == (["file"], "the user's", before)
