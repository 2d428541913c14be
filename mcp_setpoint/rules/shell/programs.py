"""What well-known programs do with their arguments: read and write files, run other commands, or take them as text.

A program that is not here may run its arguments. So a gap in these tables stops honest work, and lets nothing through.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from mcp_setpoint.rules.calls import Read
from mcp_setpoint.rules.shell.arguments import GIT_VALUED, Options, may_take_value
from mcp_setpoint.rules.shell.expansion import UNKNOWN, Words


class Write(NamedTuple):
    path: str
    # One that `removes` reaches all that a folder holds. One that `creates` leaves a file that exists as it is. One
    # that is `doubtful` stands in text that may be no command at all, as in `psql -c 'select 2 > 1'`.
    how: Literal["writes", "removes", "creates", "doubtful"] = "writes"
    named_after: str = ""  # a file that is copied into the folder `path`


class GitChange(NamedTuple):
    """A git command that takes away whatever its pathspecs match, among some kinds of file."""

    command: str  # `add` and `commit` take nothing away, but change what a later one would
    pathspecs: Words
    untracked: bool = False
    ignored: bool = False
    back_to: Literal["HEAD", "index", None] = None  # what tracked files are put back to
    spares_folders: bool = False  # those that are untracked as a whole
    excludes: Words = ()
    folder: str = ""


class Use(NamedTuple):
    """What one command does. Paths are from `folder`, which is from where the command starts."""

    only_reads: bool = False  # apart from what it runs
    reads: Iterable[Read] = ()
    writes: Iterable[Write] = ()
    runs: Iterable[Words] = ()
    may_run: Words = ()  # words that may hold a command anywhere
    may_evaluate: Words = ()  # texts that may be given to a shell
    folder: str = ""
    git_change: GitChange | None = None
    own: Words | None = None  # the arguments of `mcp-setpoint`, from its command's name on
    worktree: str = ""  # the folder of one that it adds


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def use_of(program: str, arguments: Words, stdin: str) -> Use:
    program = _unversioned(program)
    if program not in _PROGRAMS:
        return Use(may_run=arguments)
    return _PROGRAMS[program](program, arguments, stdin)


def is_known(program: str) -> bool:
    return _unversioned(program) in _PROGRAMS


def _unversioned(program: str) -> str:
    return program.rstrip("0123456789.") if program.startswith(("python", "pip")) else program


def named_in(arguments: Iterable[str], reach: Literal["file", "folder", "tree"] = "folder") -> Iterator[Read]:
    """Any argument may be a path, or hold one: `--file=x`, `if=x`, `@x`, `file://x`, `x:/data`, `-fx`."""
    before = ""
    for word in arguments:
        gives_home = before == "--home" or word.startswith(("--home=", "MCP_SETPOINT_HOME="))
        paths = {word, *re.split(r"[=@:,<]", word)}
        if word.startswith("-"):
            paths.add(word[2:])
        yield from (Read(path, "file" if gives_home else reach) for path in paths if path and path[0] != "-")
        before = word


def _is_plain(arguments: Words) -> bool:
    """A word that is unknown could be an option that writes."""
    return not any(UNKNOWN in word for word in arguments)


# Programs that run nothing

# Each with the options by which it would write or run something after all.
_READERS = {
    **dict.fromkeys(_names("cat head tail wc nl cut tr cmp comm paste rev tac fold column od hexdump strings"), ""),
    **dict.fromkeys(_names("jq md5sum sha1sum sha256sum shasum cksum"), ""),
    "file": "-C --compile",
    "base64": "-o --output",
}
_LOOKERS = _names("ls stat du df test [ realpath readlink")  # at a file, and not into it or below it
_SAYERS = _names(
    ": [[ true false echo printf pwd which type whereis basename dirname seq expr sleep whoami id uname nproc ps pgrep "
    "printenv exit return break continue wait"
)
_TAKE_TEXT = _names(
    "mkdir rmdir mktemp chmod chown chgrp kill pkill killall lsof man help tldr less more bat curl wget gzip gunzip "
    "unzip xxd yq code open shellcheck shfmt pytest jest vitest mocha rspec ruff mypy black eslint prettier tsc "
    "gofmt logger say notify-send"
)
TOOLS = _TAKE_TEXT | _READERS.keys() | _names("tree rsync tar zip")  # each may also name the package that it comes in
# For programs whose other subcommands may run their arguments.
_TEXT_SUBCOMMANDS = _names(
    "install i add remove rm uninstall update upgrade download show info view list ls search why pip pkg "
    "pr issue release api repo gist label workflow logs pull tag inspect"
)
_OUTPUT_OPTIONS = {"curl": "-o --output -D --dump-header", "wget": "-O --output-document -o --output-file"}
_CURL_VALUED = "-H -d -X -u -F -A -e -w -m -T -b -c -x"


def _reader(program: str, arguments: Words, stdin: str) -> Use:
    risky = _READERS[program]
    only_reads = not risky or (_is_plain(arguments) and not Options(arguments).has(risky))
    return Use(only_reads, named_in(arguments))


def _looker(program: str, arguments: Words, stdin: str) -> Use:
    options = Options(arguments)
    if program == "ls" and options.has("-R --recursive"):
        return Use(True, named_in(options.operands or (".",)))
    return Use(True, named_in(arguments, "file"))


def _sayer(program: str, arguments: Words, stdin: str) -> Use:
    return Use(only_reads=True)


def _date(program: str, arguments: Words, stdin: str) -> Use:
    options = Options(arguments, "-d --date -r --reference -f --file -v", attached="-I")
    sets_clock = options.has("-s --set") or any(not word.startswith("+") for word in options.operands)
    return Use(not sets_clock, named_in(options.values("-f --file")))


def _takes_text(program: str, arguments: Words, stdin: str) -> Use:
    outputs = _OUTPUT_OPTIONS.get(program, "")
    paths = Options(arguments, f"{outputs} {_CURL_VALUED if program == 'curl' else ''}").values(outputs)
    return Use(reads=named_in(arguments), writes=[Write(path) for path in paths if path != "-"])


def _has_subcommands(program: str, arguments: Words, stdin: str) -> Use:
    """The first operand may be an option's value, as in `pnpm --filter api exec …`."""
    operands = Options(arguments, "-R --repo", in_order=True).operands
    options = arguments[: len(arguments) - len(operands)]
    may_be_value = bool(options) and may_take_value(options[-1], program)
    if operands and operands[0] in _TEXT_SUBCOMMANDS and not may_be_value:
        return Use(reads=named_in(arguments))
    return Use(may_run=_with_image_marked(arguments) if program in ("docker", "podman") else arguments)


def _with_image_marked(arguments: Words) -> Words:
    """In `docker run jest npm publish`, jest is not the program to which the rest belongs. No path is taken for one."""
    start = next((index for index, word in enumerate(arguments) if word in ("run", "exec")), len(arguments))
    for index in range(start + 1, len(arguments)):
        if not arguments[index].startswith("-") and not may_take_value(arguments[index - 1], "docker"):
            image = f"./{arguments[index]}" if arguments[index] in TOOLS else arguments[index]
            return (*arguments[:index], image, *arguments[index + 1 :])
    return arguments


def _sort(program: str, arguments: Words, stdin: str) -> Use:
    options = Options(arguments, "-o --output -k --key -t --field-separator -T -S --compress-program")
    outputs, helpers = options.values("-o --output"), options.values("--compress-program")
    only_reads = _is_plain(arguments) and not outputs and not helpers
    return Use(only_reads, named_in(arguments), map(Write, outputs), may_evaluate=helpers)


def _uniq(program: str, arguments: Words, stdin: str) -> Use:
    operands = Options(arguments, "-f -s -w --skip-fields --skip-chars --check-chars").operands
    may_be_two = any(mark in word for word in operands for mark in "*?[")
    only_reads = _is_plain(arguments) and len(operands) < 2 and not may_be_two
    return Use(only_reads, named_in(operands), map(Write, operands[1:]))


def _tree(program: str, arguments: Words, stdin: str) -> Use:
    options = Options(arguments, "-o -L -I -P")
    has_output = any(word.startswith("-") and not word.startswith("--") and "o" in word for word in arguments)
    only_reads = _is_plain(arguments) and not has_output and not options.has("-R")
    return Use(only_reads, named_in(options.operands or (".",)), map(Write, options.values("-o")))


def _diff(program: str, arguments: Words, stdin: str) -> Use:
    return Use(True, named_in(arguments, "tree" if Options(arguments).has("-r --recursive") else "folder"))


def _archiver(program: str, arguments: Words, stdin: str) -> Use:
    helpers = "--to-command -I --use-compress-program --checkpoint-action"
    options = Options(arguments, f"-C --directory {helpers}" if program == "tar" else "")
    folders = options.values("-C --directory")
    packed = [posixpath.join(*folders, path) for path in options.operands]
    commands = tuple(each.removeprefix("exec=") for each in options.values(helpers))
    return Use(reads=[*named_in(arguments), *(Read(path, "tree") for path in packed)], may_evaluate=commands)


def _grep(program: str, arguments: Words, stdin: str) -> Use:
    valued = "-e --regexp -f --file -m --max-count -A -B -C -d --directories --include --exclude --exclude-dir"
    options = Options(arguments, valued)
    paths = options.operands if options.has("-e --regexp -f --file") else options.operands[1:]
    reads = [Read(path) for path in options.values("-f --file")]
    if options.has("-r -R --recursive --dereference-recursive") or "recurse" in options.values("-d --directories"):
        reads += [Read(path, "tree", options.values("--include")) for path in paths or (".",)]
    else:
        reads += [Read(path, "folder") for path in paths]
    return Use(True, reads)


def _ripgrep(program: str, arguments: Words, stdin: str) -> Use:
    valued = "-e --regexp -f --file -g --glob --iglob -t --type -T -m --max-count -A -B -C -r --replace -j -M -d"
    options = Options(arguments, f"{valued} --max-depth --pre --hostname-bin --pager")
    lists_files = ("--files", "") in options.given
    paths = options.operands if lists_files or options.has("-e --regexp -f --file") else options.operands[1:]
    only = [glob for glob in options.values("-g --glob --iglob") if not glob.startswith("!")]
    only += [f"*.{kind}" for kind in options.values("-t --type")]
    reads = [Read(path) for path in options.values("-f --file")]
    reads += [Read(path, "folder" if lists_files else "tree", tuple(only)) for path in paths or (".",)]
    helpers = options.values("--pre --hostname-bin --pager")
    return Use(_is_plain(arguments) and not helpers, reads, may_evaluate=helpers)


# Programs that write the files they are given


def _remover(program: str, arguments: Words, stdin: str) -> Use:
    paths = Options(arguments, "-n -s" if program == "shred" else "").operands
    return Use(writes=[Write(path, "removes") for path in paths])


def _writer(program: str, arguments: Words, stdin: str) -> Use:
    paths = Options(arguments, "" if program == "tee" else "-s --size -r --reference -d --date -t").operands
    return Use(writes=[Write(path, "creates" if program == "touch" else "writes") for path in paths])


def _dd(program: str, arguments: Words, stdin: str) -> Use:
    outputs = [Write(word.removeprefix("of=")) for word in arguments if word.startswith("of=")]
    return Use(reads=named_in(arguments), writes=outputs)


def _patch(program: str, arguments: Words, stdin: str) -> Use:
    options = Options(arguments, "-p --strip -i --input -d --directory -o --output -r -B -z -F")
    strip = "".join(options.values("-p --strip")[-1:])
    paths = options.values("-o --output") or options.operands[:1] or _in_diff(stdin, strip)
    writes = [] if options.has("--dry-run") else [Write(path) for path in paths]
    return Use(reads=named_in(arguments), writes=writes, folder=posixpath.join("", *options.values("-d --directory")))


def _in_diff(diff: str, strip: str) -> Words:
    """The files that a unified diff changes, less `strip` folders. With no number, only their names are kept."""
    if "+++ " not in diff:
        return ()
    headers = re.findall(r"(?m)^--- ([^\t\n]+).*\n\+\+\+ ([^\t\n]+)", diff)
    paths = [path for pair in headers for path in pair if path != "/dev/null"]
    folders = int(strip) if re.fullmatch(r"[0-9]{1,9}", strip) else -1
    return tuple(dict.fromkeys(path.split("/", folders)[-1] for path in paths))


_COPIERS = {
    **dict.fromkeys(("cp", "mv", "ln"), "-t --target-directory -S --suffix"),
    "install": "-t --target-directory -S --suffix -m --mode -o --owner -g --group",
    "rsync": "-e --rsh -f --filter --exclude --include --exclude-from --include-from --files-from",
}


def _copier(program: str, arguments: Words, stdin: str) -> Use:
    options = Options(arguments, _COPIERS[program])
    folders = () if program == "rsync" else options.values("-t --target-directory")
    if folders:
        sources, target, writes = options.operands, folders[-1], []
    elif len(options.operands) > 1:
        sources, target, writes = options.operands[:-1], options.operands[-1], [Write(options.operands[-1])]
    else:
        sources, target, writes = options.operands, "." if program == "ln" else UNKNOWN, []
    writes += [Write(target, named_after=source) for source in sources]
    if program == "mv":
        writes += [Write(source, "removes") for source in sources]
    reads = [Read(source, "folder" if program == "ln" else "tree") for source in sources]
    return Use(reads=reads, writes=writes, may_evaluate=options.values("-e --rsh") if program == "rsync" else ())


_SED_BRACKETS = r"\[\^?+\]?+(?>(?:\[:\w+:\]|[^\]])*)\]"
_SED_ADDRESS = rf"[\d$,~+\s!]|/(?>(?:\\.|{_SED_BRACKETS}|[^/\\\[])*)/[IM]*"
_SED_COMMAND = (
    rf"(?s)(?>(?:;|{_SED_ADDRESS})*)(?:"
    rf"s(?P<mark>.)(?>(?:\\.|(?!(?P=mark))(?:{_SED_BRACKETS}|[^\\\[]))*)(?P=mark)(?>(?:\\.|(?!(?P=mark))[^\\])*)(?P=mark)"
    r"[gpiImM\d\s]*?(?=[;}\nw#]|$)"  # its flag `w` is then read as the command of that name
    r"|y/[^/\\]*/[^/\\]*/|(?P<letter>[wWrRe])[ \t]*(?P<operand>[^\n]*)|[aic](?:\\.|[^\n])*|\#[^\n]*"
    r"|[:btT][ \t]*\w*|[{}=dDgGhHlnNpPqQxzF]|$)"
)


def _sed(program: str, arguments: Words, stdin: str) -> Use:
    options = Options(arguments, "-e --expression -f --file -l --line-length", attached="-i -I")
    in_place, paths = options.has("-i -I --in-place"), options.operands
    scripts = options.values("-e --expression")
    suffix = paths[0] if in_place and paths else None
    if suffix == "" or (suffix and suffix.startswith(".") and not scripts):  # BSD's -i takes the next word
        paths = paths[1:]
    if not scripts and not options.has("-f --file"):
        scripts, paths = paths[:1], paths[1:]
    effects = list(_sed_effects("\n".join(scripts)))
    return Use(
        only_reads=_is_plain(arguments) and not (in_place or effects or options.has("-f --file")),
        reads=named_in([*paths, *options.values("-f --file"), *(path for letter, path in effects if letter == "r")]),
        writes=map(Write, [*(paths if in_place else ()), *(path for letter, path in effects if letter == "w")]),
        may_evaluate=tuple(command for letter, command in effects if letter == "e"),
    )


def _sed_effects(script: str) -> Iterator[tuple[str, str]]:
    """The commands that write, read or run something, each with its operand. What is not understood is a `?`."""
    if not any(letter in script for letter in "wWrRe"):
        return
    pattern, at = re.compile(_SED_COMMAND), 0
    while at < len(script):
        command = pattern.match(script, at)
        if not command or command.end() == at:
            yield "?", ""
            return
        if command["letter"]:
            yield command["letter"].lower(), command["operand"]
        at = command.end()


# Programs that run other commands

_WRAPPERS = {  # each with its options that take a value
    "sudo": "-u --user -g --group -p --prompt -C --close-from -D --chdir -R -T -U -r -t",
    "doas": "-u -C",
    "env": "-u --unset -C --chdir -S --split-string -P -a --argv0",
    "nice": "-n --adjustment",
    "time": "-f --format -o --output",
    "timeout": "-s --signal -k --kill-after",
    "flock": "-w --wait --timeout -E --conflict-exit-code",
    "stdbuf": "-i --input -o --output -e --error",
    "exec": "-a",
    **dict.fromkeys(("command", "builtin", "nohup", "setsid"), ""),
}
_READING_WRAPPERS = _names("env nice time timeout stdbuf command builtin")


def _wrapper(program: str, arguments: Words, stdin: str) -> Use:
    options = Options(arguments, _WRAPPERS[program], in_order=True)
    command = options.operands
    if program == "command" and options.has("-v -V"):
        return Use(only_reads=True)
    if program in ("timeout", "flock") or command[:1] == ("-",):  # a duration, a file, or env's short form of -i
        command = command[1:]
    if program == "sudo" and options.has("-s --shell -i --login"):
        return Use(runs=[command], may_evaluate=(" ".join(command) or stdin,))
    if program == "env" and options.has("-S --split-string"):
        return Use(may_evaluate=(" ".join(["env", *options.values("-S --split-string"), *map(quoted, command)]),))
    outputs = options.values("-o --output") if program == "time" else ()
    folders = options.values({"env": "-C --chdir", "sudo": "-D --chdir"}.get(program, ""))
    only_reads = program in _READING_WRAPPERS and not outputs and not options.has("-P")
    return Use(only_reads, writes=map(Write, outputs), runs=[command], folder=folders[-1] if folders else "")


def quoted(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"


def _joiner(program: str, arguments: Words, stdin: str) -> Use:
    """These give a shell their arguments, joined by spaces, or else what they read."""
    return Use(may_run=arguments, may_evaluate=(" ".join(["command-of", *arguments]), stdin))


def _xargs(program: str, arguments: Words, stdin: str) -> Use:
    valued = "-a --arg-file -d --delimiter -E -I -J -L -n --max-args -P --max-procs -s --max-chars"
    options = Options(arguments, valued, attached="-i -e -l", in_order=True)
    command, files = options.operands or ("echo",), options.values("-a --arg-file")
    text, marks = UNKNOWN if files else stdin, options.values("-I -J -i --replace")
    lines = [_xargs_items(line, options) for line in text.split("\n") if line]
    batches = [[item for line in lines for item in line]]
    if options.has("-n --max-args -L -l --max-lines"):
        batches += [*lines, *([item] for item in batches[0])]
    runs = (command + batch for batch in dict.fromkeys(map(tuple, batches)))
    if marks:
        runs = (_filled(command, marks[-1] or "{}", item) for line in lines for item in line)
    return Use(True, named_in(files), runs=runs)


def _xargs_items(line: str, options: Options) -> list[str]:
    if options.has("-0 --null"):
        return [item + UNKNOWN for item in line.removesuffix("\0").split("\0")]  # UNKNOWN is a NUL too
    if delimiters := options.values("-d --delimiter"):
        return line.split(delimiters[-1] or "\n")
    items = re.findall(rf"(?>(?:{_STRING}|\S)+)", line)
    items = [re.sub(r"""(['"])(.*?)\1|\\(.)""", r"\2\3", item) for item in items]
    return [" ".join(items)] if options.has("-I -J -i --replace") else items


def _filled(command: Iterable[str], mark: str, item: str) -> Words:
    return tuple(word.replace(mark, item) for word in command)


def _find(program: str, arguments: Words, stdin: str) -> Use:
    """With a test such as -name, the files that it finds are unknown."""
    roots, tests, commands = _parts_of_find(arguments)
    finds_all = set(tests) <= _names("-delete -depth -print -type f -mindepth 1")
    writes = [Write(path) for test, path in pairwise(tests) if test.startswith(("-fprint", "-fls"))]
    if "-delete" in tests and finds_all:
        writes += [Write(root, "removes") for root in roots]
    only = tuple(name for test, name in pairwise(tests) if test in ("-name", "-iname"))
    if not _names("! -not -o -or").isdisjoint(tests):
        only = ()
    return Use(
        only_reads=_is_plain(arguments) and not writes and "-delete" not in tests,
        reads=[Read(root, "tree" if commands else "folder", only) for root in roots],
        writes=writes,
        runs=(_filled(command, "{}", found) for command in commands for found in (roots if finds_all else [UNKNOWN])),
    )


def _parts_of_find(arguments: Words) -> tuple[list[str], list[str], list[list[str]]]:
    roots: list[str] = []
    tests: list[str] = []
    commands: list[list[str]] = []
    rest = iter(arguments)
    for word in rest:
        if word in ("-exec", "-ok", "-execdir", "-okdir"):
            command = ["env", "-C", UNKNOWN] if word.endswith("dir") else []
            for each in rest:
                if each == ";" or (each == "+" and command[-1:] == ["{}"]):
                    break
                command.append(each)
            commands.append(command)
        elif tests or commands or word.startswith(("-", "(", "!")):
            tests += [] if word in ("-H", "-L", "-P", "-E") else [word]
        else:
            roots.append(word)
    return roots or ["."], tests, commands


_INTERPRETERS = {  # the options that give code, and the others that take a value
    "python": ("-c", "-m -W -X"),
    "node": ("-e --eval -p --print", "-r --require --import"),
    "ruby": ("-e", "-r -I"),
    "perl": ("-e -E", "-I"),
    "php": ("-r", "-d"),
    **dict.fromkeys(("awk", "gawk"), ("-e --source", "-F -v -f --file -i --include")),
}
_STRING = r"""(?:"[^"\n]*+"|'[^'\n]*+'|`[^`\n]*+`)"""
_SPAWNERS = r"system|[pP]open\d?|exec\w*+|spawn\w*+|run|call|check_\w++|shell_exec|get\w*output|create_subprocess_\w++"
_BEFORE_STRING = r"(?>(?:[\s(\[,]|args=|shlex\.split|[rbf]{1,2}(?=['\"]))*)"
_SPAWNING = rf"\b(?:{_SPAWNERS})((?>(?:{_BEFORE_STRING}{_STRING})+))"


def _interpreter(program: str, arguments: Words, stdin: str) -> Use:
    """Code is not understood. Only its strings count: as paths, and as commands where they follow `system(`."""
    for index, word in enumerate(arguments if program == "python" else ()):
        if module := re.fullmatch(r"-[BEIPsuq]*m(.*)", word):
            return Use(runs=[(*filter(None, [module[1]]), *arguments[index + 1 :])])
        if word == "-c" or not (word.startswith("-") or arguments[index - 1] in ("-W", "-X")):
            break
    gives_code, valued = _INTERPRETERS[program]
    options = Options(arguments, f"{gives_code} {valued}", attached="-i -M -m -F -x", in_order=True)
    code, operands, is_awk = options.values(gives_code), options.operands, program.endswith("awk")
    if is_awk and not code and not options.has("-f --file"):
        code, operands = operands[:1], operands[1:]
    in_place = "inplace" in options.values("-i") if is_awk else program in ("perl", "ruby") and options.has("-i")
    edited = operands if code or is_awk else operands[1:]
    is_piped = not code and not is_awk and operands[:1] in ((), ("-",))
    source = stdin if is_piped else "\n".join(code)
    return Use(
        reads=named_in([*operands, *(text for text in _strings("\n".join([*code, stdin])) if len(text) > 1)]),
        writes=map(Write, edited if in_place else ()),
        may_run=() if is_awk or in_place else operands,
        may_evaluate=_spawned(source, backticks=program in ("perl", "ruby", "php") and not in_place),
    )


def _spawned(code: str, *, backticks: bool) -> Words:
    """In some languages backticks run a command, though in a one-line edit of a file they are likelier Markdown."""
    if not code.strip(UNKNOWN):
        return ()
    commands = [" ".join(_strings(call)) for call in re.findall(_SPAWNING, code)]
    if backticks:
        commands += [string[1:-1] for string in re.findall(_STRING, code) if string.startswith("`")]
    return tuple(commands)


def _strings(code: str) -> list[str]:
    return [string[1:-1] for string in re.findall(_STRING, code)] if code.strip(UNKNOWN) else []


# git

_GIT_READERS = _names("status diff log show blame grep ls-files ls-tree rev-parse rev-list merge-base shortlog")
_GIT_TEXT = _GIT_READERS | _names(
    "add am apply archive branch cat-file check-ignore checkout cherry-pick clean clone commit commit-tree config "
    "describe fetch for-each-ref format-patch help init ls-remote merge mv notes pull push reflog remote reset restore "
    "revert rm stash switch tag update-ref worktree"
)
_GIT_RUNNING = "--exec --upload-pack --receive-pack --open-files-in-pager"


def _git(program: str, arguments: Words, stdin: str) -> Use:
    general = Options(arguments, GIT_VALUED, in_order=True)
    command, rest = "".join(general.operands[:1]), general.operands[1:]
    folder = posixpath.join("", *general.values("-C"))
    runs, texts = [], []
    for key, _, value in (setting.partition("=") for setting in general.values("-c")):
        if key.casefold() != f"alias.{command}".casefold():
            texts.append(value)
        elif value.startswith("!"):
            texts.append(" ".join([value[1:], *map(quoted, rest)]))
        else:
            runs.append(("git", *value.split(), *rest))
    if command not in _GIT_TEXT:
        return Use(runs=runs, may_run=general.operands, may_evaluate=tuple(texts), folder=folder)
    options = Options(rest, "--output --upload-pack --receive-pack", attached="-O -S -G -m")
    helpers = options.values(f"{_GIT_RUNNING} -O" if command == "grep" else _GIT_RUNNING)
    writes = [Write(path) for path in options.values("--output")]
    if command in ("rm", "mv") and not options.has("--cached -n --dry-run"):
        writes += use_of(command, rest, stdin).writes
    if command == "apply" and (options.has("--apply") or not options.has("--check --stat --numstat --cached")):
        writes += map(Write, _in_diff(stdin, "".join(Options(rest, "-p").values("-p")[-1:]) or "1"))
    is_configured = general.has("-c --config-env --exec-path -p --paginate") or options.has("--ext-diff --textconv")
    only_reads = command in _GIT_READERS and _is_plain(arguments) and not (writes or helpers or is_configured)
    reads = named_in([*rest, "."] if command == "grep" else rest)
    use = Use(only_reads, reads, writes, may_evaluate=(*texts, *helpers), folder=folder)
    return use._replace(git_change=_git_change(command, rest), worktree=_added_worktree(command, rest))


def _added_worktree(command: str, arguments: Words) -> str:
    if command != "worktree" or arguments[:1] != ("add",):
        return ""
    return "".join(Options(arguments[1:], "-b -B --reason").operands[:1])


def _git_change(command: str, arguments: Words) -> GitChange | None:
    options = Options(arguments, "-m --message -e --exclude -s --source -b -B --pathspec-from-file")
    paths = options.operands
    if command == "stash":
        return _stash(options, arguments)
    if command == "clean" and not options.has("-n --dry-run"):
        return GitChange(
            command,
            paths or (".",),
            untracked=not options.has("-X"),
            ignored=options.has("-x -X"),
            spares_folders=not paths and not options.has("-d"),
            excludes=options.values("-e --exclude"),
        )
    if command == "reset" and options.has("--hard"):
        return GitChange(command, (":/",), back_to="HEAD")
    if command in ("checkout", "switch") and options.has("-f --force --discard-changes") and "--" not in arguments:
        return GitChange(command, (":/",), back_to="HEAD")
    if command == "checkout" and paths and not options.has("-b -B"):
        return GitChange(command, paths, back_to="HEAD" if "HEAD" in paths else "index")
    if command == "restore" and (options.has("-W --worktree") or not options.has("-S --staged")):
        return GitChange(command, paths, back_to="HEAD" if options.has("-s --source -S --staged") else "index")
    if command == "add" and (paths or options.has("-A --all")) and not options.has("-u --update -n --dry-run"):
        return GitChange(command, paths or (":/",), untracked=True, ignored=options.has("-f --force"))
    return GitChange(command, ()) if command == "commit" else None


def _stash(options: Options, arguments: Words) -> GitChange | None:
    is_bare = not arguments or arguments[0].startswith("-")
    if not is_bare and arguments[0] not in ("push", "save"):
        return None
    paths = options.operands if is_bare else options.operands[1:]
    if not paths or arguments[0] == "save":  # which takes a message, and no paths
        paths = (":/",)
    untracked, ignored = options.has("-u --include-untracked -a --all"), options.has("-a --all")
    return GitChange("stash", paths, untracked, ignored, back_to="index" if options.has("-k --keep-index") else "HEAD")


# mcp-setpoint

AGENTS_COMMANDS = _names(
    "verify history new list check gate run report log cancel compact status inbox doctor demo serve audit summary"
)
OWNERS_COMMANDS = _names(
    "init connect hook accept console approve reject review void settle promote demote reset fleet policy passphrase "
    "token notify ledger hide unhide retire work"
)


def _own(program: str, arguments: Words, stdin: str) -> Use:
    index = 0
    while index < len(arguments) and arguments[index].partition("=")[0] in ("--home", "--workspace", "--"):
        index += 2 if arguments[index] in ("--home", "--workspace") else 1
    own = arguments[index:]
    command = "".join(own[:1])
    may_be_another_thing = command not in AGENTS_COMMANDS | OWNERS_COMMANDS  # `docker exec mcp-setpoint git push`
    only_reads = command in ("", "doctor", "--help", "--version")  # the way to find out why a hook fails
    use = Use(only_reads, named_in(arguments), may_run=own if may_be_another_thing else (), own=own)
    if command == "verify":
        return use._replace(may_evaluate=Options(own[1:], "--command").values("--command"))
    return use


_PROGRAMS: dict[str, Callable[[str, Words, str], Use]] = {
    **dict.fromkeys(_READERS, _reader),
    **dict.fromkeys(_LOOKERS, _looker),
    **dict.fromkeys(_SAYERS, _sayer),
    **dict.fromkeys(_TAKE_TEXT, _takes_text),
    **dict.fromkeys(
        _names("pip pipx uv poetry conda npm pnpm yarn bun cargo go gem brew apt apt-get"), _has_subcommands
    ),
    **dict.fromkeys(_names("gh glab docker podman"), _has_subcommands),
    **dict.fromkeys(_names("grep egrep fgrep"), _grep),
    **dict.fromkeys(_names("rg ag ack"), _ripgrep),
    **dict.fromkeys(_names("tar zip"), _archiver),
    **dict.fromkeys(_names("rm unlink shred"), _remover),
    **dict.fromkeys(_names("tee sponge truncate touch"), _writer),
    **dict.fromkeys(_COPIERS, _copier),
    **dict.fromkeys(_WRAPPERS, _wrapper),
    **dict.fromkeys(_names("ssh su watch parallel at batch fish csh tcsh pwsh"), _joiner),
    **dict.fromkeys(_INTERPRETERS, _interpreter),
    **dict.fromkeys(_names("mcp-setpoint mcp_setpoint"), _own),
    **dict.fromkeys(_names("sed gsed"), _sed),
    "date": _date,
    "dd": _dd,
    "diff": _diff,
    "find": _find,
    "git": _git,
    "patch": _patch,
    "sort": _sort,
    "tree": _tree,
    "uniq": _uniq,
    "xargs": _xargs,
}
