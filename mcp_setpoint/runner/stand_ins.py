"""Stand-ins for settings files that are hidden because they hold a secret.

Some tools stop at a file that they cannot read, and the rest lose what else it says: who commits, or which registry the
downloaded packages came from. A stand-in has only settings of kinds that are known to be harmless.
"""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

from mcp_setpoint.package import PACKAGE
from mcp_setpoint.rules.secrets import may_be_shown, without_logins
from mcp_setpoint.runner.caches import in_workspace
from mcp_setpoint.sandbox.limits import Limits, is_within, real
from mcp_setpoint.workspace.git import Setting, read_settings

# The lines that are kept of each kind of file.
_SECTION = r"\[.*\]"
_NPM = r"(?:(?:@[\w.-]+:)?registry|prefix|node-linker|[\w-]*hoist-pattern\[\]) *=.*|[\w-]+ *= *(?:true|false)"
_YARN = r"(?:nodeLinker|globalFolder|enableGlobalCache|npmRegistryServer): .*|registry .*"
_PIP = rf"{_SECTION}|(?:(?:extra-)?index[-_]url|trusted[-_]host|find[-_]links|cert) *[=:].*|\s+https?://\S+"
_AWS = rf"{_SECTION}|(?:region|output|endpoint_url) *=.*"
# Of git's, as key=value. No command is among them but those of Git LFS, since a command can be given a password.
_GIT = (
    r"(?:(?:user|author|committer)\.(?:name|email)|safe\.directory|core\.(?:(?:excludes|attributes)file|hookspath))=.*"
    r"|(?:init|safe|core|protocol|pull|push|merge|rebase|diff|advice|filter\.lfs)\.[\w.]+=[\w/-]*"
    r"|filter\.lfs\.\w+=git-lfs .*"
)
# Of TOML files, by dotted key.
_UV = (
    r"(?:pip\.)?(?:index|(?:extra-)?index-url|index-strategy|find-links|no-index|resolution|prerelease|fork-strategy"
    r"|exclude-newer|python-preference|python-downloads)"
)
_POETRY = r"virtualenvs\..*|cache-dir|data-dir"
_MAVEN_TAGS = (
    r"localRepository|offline|mirror(?:s|Of)?|(?:activeP|p)rofiles?|activation|activeByDefault|jdk|pluginGroups?"
    r"|(?:pluginR|r)epositor(?:y|ies)|id|url|layout|blocked|releases|snapshots|enabled|updatePolicy"
)
_STARTUP_FILES = (".profile", ".bash_profile", ".bash_login", ".bashrc")
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin:/run/current-system/sw/bin"


class StandIns:
    """Each tool's method makes what it needs, and returns the variables that lead the tool there."""

    def __init__(self, env: dict[str, str], limits: Limits) -> None:
        self._env, self._limits = env, limits
        self._config = Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config")

    def variables(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for tool in (self._git, self._npm, self._yarn, self._python, self._poetry, self._maven, self._aws, self._bash):
            with contextlib.suppress(OSError):  # the tool will name the file, and a hint the line that shows it
                found |= tool()
        return found

    def _is_hidden(self, file: Path) -> bool:
        return is_within(real(file), self._limits.credentials) and os.path.isfile(file)

    @functools.cached_property
    def _folder(self) -> Path:
        """It is new, so no eval has had a hand in it."""
        return Path(tempfile.mkdtemp(prefix=".settings-", dir=self._limits.scratch))

    def _write(self, name: str, text: str) -> Path:
        """Returns its path as evals see it."""
        file = self._folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8", errors="surrogateescape")
        return Path(self._env["TMPDIR"], self._folder.name, name)

    def _git(self) -> dict[str, str]:
        """git is asked, since its settings can include others. Nor can it sign commits, with the keys hidden."""
        entries = _git_settings(self._env)
        signs = any(key.endswith(".gpgsign") for _, key, _ in entries)
        if not signs and not any(self._is_hidden(file) for file, _, _ in entries):
            return {}
        lines = []
        for _, key, value in entries:
            if re.fullmatch(_GIT, f"{key}={value}") and may_be_shown(f"{key} = {value}"):
                section, _, name = key.rpartition(".")
                section, _, subsection = section.partition(".")
                heading = f"{section} {_quoted(subsection)}" if subsection else section
                lines.append(f"[{heading}]\n{name} = {_quoted(value)}\n")
        return {"GIT_CONFIG_GLOBAL": str(self._write("gitconfig", "".join(lines)))}

    def _npm(self) -> dict[str, str]:
        moved = self._env.get("npm_config_userconfig") or self._env.get("NPM_CONFIG_USERCONFIG")
        file = Path(moved or Path.home() / ".npmrc")
        if not self._is_hidden(file):
            return {}
        stand_in = str(self._write("npmrc", _lines_of(file, _NPM)))
        return {"npm_config_userconfig": stand_in, "NPM_CONFIG_USERCONFIG": stand_in}

    def _yarn(self) -> dict[str, str]:
        """It reads these in each folder above the project, and no variable turns that off."""
        kinds = {".npmrc": _NPM, ".yarnrc": _YARN, ".yarnrc.yml": _YARN}
        files = [Path.home() / name for name in kinds if self._is_hidden(Path.home() / name)]
        if not files or not in_workspace(self._limits.workspace, "yarn.lock"):
            return {}
        instead: dict[str, str] = {}
        for file in files:
            stand_in = str(self._write(f"yarn/{file.name}", _lines_of(file, kinds[file.name])))
            instead |= {str(file): stand_in, str(real(file.parent) / file.name): stand_in}
        preload = f"--require {_quoted(str(PACKAGE / 'runner' / 'stand_ins.cjs'))}"
        return {"SETPOINT_STAND_INS": json.dumps(instead), "NODE_OPTIONS": self._with("NODE_OPTIONS", preload)}

    def _python(self) -> dict[str, str]:
        """pip and uv pass over the user's file, and take these for the machine's. uv.lock names the index."""
        made = None
        for file in (Path.home() / ".pip/pip.conf", self._config / "pip/pip.conf"):
            if self._is_hidden(file):
                made = self._write("xdg/pip/pip.conf", _lines_of(file, _PIP))
        if self._is_hidden(uv := self._config / "uv/uv.toml"):
            made = self._write("xdg/uv/uv.toml", _keys_of(uv, _UV))
        if made is None:
            return {}
        return {"XDG_CONFIG_DIRS": f"{made.parent.parent}:{self._env.get('XDG_CONFIG_DIRS') or '/etc/xdg'}"}

    def _poetry(self) -> dict[str, str]:
        usual = (self._config / "pypoetry", Path.home() / "Library/Application Support/pypoetry")
        moved = self._env.get("POETRY_CONFIG_DIR")
        for folder in [Path(moved)] if moved else usual:
            settings = folder / "config.toml"
            if self._is_hidden(folder / "auth.toml") or self._is_hidden(settings):
                stand_in = self._write("poetry/config.toml", _keys_of(settings, _POETRY))
                return {"POETRY_CONFIG_DIR": str(stand_in.parent)}
        return {}

    def _maven(self) -> dict[str, str]:
        """It remembers which mirror each package came from. Before 3.9, only a new home moves its settings."""
        users = Path.home() / ".m2"
        if not self._is_hidden(users / "settings.xml"):
            return {}
        stand_in = self._write("maven/.m2/settings.xml", _maven_settings(users))
        for entry in users.iterdir():
            if entry.name != stand_in.name and not self._is_hidden(entry):
                (self._folder / "maven/.m2" / entry.name).symlink_to(entry)
        return {"MAVEN_OPTS": self._with("MAVEN_OPTS", f"-Duser.home={stand_in.parent.parent}")}

    def _aws(self) -> dict[str, str]:
        """Even against a mock, its libraries need a region, and the profile that $AWS_PROFILE names."""
        settings = Path(self._env.get("AWS_CONFIG_FILE") or Path.home() / ".aws/config")
        if not self._is_hidden(settings):
            return {}
        return {"AWS_CONFIG_FILE": str(self._write("aws", _lines_of(settings, _AWS)))}

    def _bash(self) -> dict[str, str]:
        """/etc/profile resets PATH in `bash -l`, and a hidden file cannot add the toolchains again."""
        if not any(self._is_hidden(Path.home() / name) for name in _STARTUP_FILES):
            return {}
        script = f"if shopt -q login_shell; then PATH={shlex.quote(self._env.get('PATH', ''))}:$PATH; fi\n"
        return {"SETPOINT_BASH_ENV": str(self._write("after-login.sh", script))}

    def _with(self, variable: str, option: str) -> str:
        return f"{self._env.get(variable, '')} {option}".strip()


def _text_without_logins(file: Path) -> str:
    return without_logins(file.read_text(encoding="utf-8-sig", errors="surrogateescape"))


def _lines_of(file: Path, kept: str) -> str:
    lines = [re.sub(r"\s[#;].*", "", line).rstrip() for line in _text_without_logins(file).splitlines()]
    return "".join(f"{line}\n" for line in lines if re.fullmatch(kept, line) and may_be_shown(line))


def _keys_of(file: Path, kept: str) -> str:
    import tomlkit  # most runs have no such file

    try:
        return tomlkit.dumps(_pruned(tomllib.loads(_text_without_logins(file)), kept))
    except (FileNotFoundError, tomllib.TOMLDecodeError, RecursionError):
        return ""


def _pruned(table: dict[str, object], kept: str, above: str = "") -> dict[str, object]:
    pruned: dict[str, object] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            if inner := _pruned(value, kept, f"{above}{key}."):
                pruned[key] = inner
        elif re.fullmatch(kept, above + key) and may_be_shown(f"{key} = {value}"):
            pruned[key] = value
    return pruned


def _quoted(text: str) -> str:
    """As both git and Node read it."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _git_settings(env: dict[str, str]) -> list[Setting]:
    """The user's. PATH may lead into the workspace, so this is the system's git."""
    git = shutil.which("git", path=_SYSTEM_PATH)
    if git is None:
        return []
    needed = {name: env[name] for name in ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL") if name in env}
    command = [git, "config", "--list", "--show-origin", "--null"]
    listed = subprocess.run(command, cwd="/", env=needed | {"GIT_CONFIG_NOSYSTEM": "1"}, capture_output=True)
    return read_settings(os.fsdecode(listed.stdout).split("\0"))


def _maven_settings(users: Path) -> str:
    from xml.etree import ElementTree  # most runs have no such file

    try:
        settings = ElementTree.parse(users / "settings.xml").getroot()
    except ElementTree.ParseError:
        settings = ElementTree.Element("settings")
    for element in settings.iter():
        element.tag, element.attrib = element.tag.rpartition("}")[2], {}
    for element in list(settings.iter()):
        element[:] = [child for child in element if re.fullmatch(_MAVEN_TAGS, child.tag)]
        if element.tag == "url":
            address = without_logins(element.text or "")
            element.text = address if may_be_shown(address) else "https://withheld.invalid/"
    if settings.find("localRepository") is None:
        ElementTree.SubElement(settings, "localRepository").text = str(users / "repository")
    return ElementTree.tostring(settings, encoding="unicode")
