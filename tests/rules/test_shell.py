import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.cli.app import COMMANDS
from mcp_setpoint.rules.shell.meaning import read_line
from mcp_setpoint.rules.shell.programs import AGENTS_COMMANDS, OWNERS_COMMANDS
from mcp_setpoint.rules.shell.syntax import UnreadableError
from tests.against_bash import compare
from tests.shell_lines import Lines
from tests.suites import needs_confinement

RUNS_IT = r"""
npm publish
a && npm publish || b
a;npm   publish&
(cd x; npm publish)
CI=1 /usr/bin/npm 'pub'"lish"
NPM publish
npx npm@10 publish
sudo -u bob env A=b timeout 5m npm publish
sudo -u echo npm publish
sudo -s 'npm publish'
env -S 'npm publish'
flock echo npm publish
npm --silent publish
npm --prefix x publish
npm --json true publish
npm -w a -w b -w c -w d -w e publish
npm $OPTIONS publish
npm pub
npm.cmd publish
pnpm --filter api exec npm publish
uv --directory release run npm publish
echo "$(npm publish)"
echo `npm publish`
diff <(npm publish) b
bash -ec 'a; npm publish'
sh -c '((npm publish))'
eval npm publish
>log npm publish
echo a#b; npm publish
echo 'npm publish' | sh
echo 'npm publish' | sort | bash -s
echo 'npm publish' > x.sh; ./x.sh
echo publish | xargs npm
echo view publish | xargs -n1 npm
find . -exec npm publish \;
find . -exec echo {} \; -exec npm publish \;
uv tool run npm publish
npx --package a npm publish
rtk npm publish
rtk test npm publish
pnpm exec -c 'npm publish'
mise exec jq -- npm publish
nix-shell -p git curl --run 'npm publish'
somewrapper -m npm publish
echo "'npm publish'" | xargs sh -c
printf '%s\0' 'npm publish' | xargs -0 sh -c
echo 'npm publish' | while read -r line; do eval "$line"; done
echo 'npm publish' > >(sh)
echo 'npm publish' | $SHELL
exec 3<<< 'npm publish'; sh <&3
node -e 'execSync(`npm publish`)'
rtk echo a '&&' npm publish
somewrapper -c 'npm publish'
somewrapper -c'cd x && rtk npm publish'
somewrapper --run='npm publish'
somewrapper --name cat npm publish
somewrapper "it's time; npm publish"
ssh host echo a \; npm publish
ssh host <<< 'npm publish'
docker exec mcp-setpoint npm publish
docker compose run --rm jest npm publish
docker run -v a:b -it curl npm publish
vim -c '!npm publish'
trap 'npm publish' EXIT
coproc NAME { npm publish; }
git rebase -x 'npm publish' main
git submodule foreach npm publish
git -c alias.x='!npm' x publish
GIT_EDITOR='npm publish' git commit
sed '1e npm publish' f
python3 -c "import os; os.system('npm publish')"
python3 -c "subprocess.run(['npm', 'publish'])"
python3 -c "run(f'npm publish --tag {tag}', shell=True)"
python3 -c "run(args=shlex.split('npm publish'))"
ruby -e 'puts `npm publish`'
awk 'BEGIN { system("npm publish") }'
c='npm publish'; $c
[ -n "$DRY" ] && RUN=echo; $RUN npm publish
${DRY:+echo} npm publish
${DRY:+python} npm publish
$PYTHON -c "os.system('npm publish')"
somewrapper -t 'npm publish'
go test -exec 'npm publish'
"$(which npm)" publish
npm${IFS}publish
{npm,publish}
$'\x{6e}pm' publish
eval $'true\cJnpm publish'
set -e - npm publish; "$@"
$'\x6epm' publish
n() { npm "$@"; }; n publish
sh -c '"$@"' sh sh -c '"$@"' sh npm publish
for c in view publish; do npm $c; done
test -v 'a[$(npm publish)]'
echo "${x:-'$(npm publish)'}"
echo $(( npm publish $(case a in a) ;; esac) ))
echo ${ npm publish; }
echo $((npm publish); true)
""".strip().split("\n")
RUNS_IT += [
    *("a |\nnpm publish", "for p in a b; do npm \\\n publish; done", "echo $((1 << n))\nnpm publish"),
    *("sh <<'E'\nnpm publish\nE", "cat <<E\n$(npm publish)\nE", "cat <<-E\n\tx\n\tE\nnpm publish"),
    *("python3 - <<E\nrun(['npm', 'publish'])\nE", "node <<E\nexecSync('npm publish')\nE"),
    *("a[1<<n]=x\nnpm publish", "x=$(cat <<E\na\nE)\nnpm publish", "cat <<E\nE\\\n\nnpm publish\nE"),
]
ONLY_SAYS_IT = r"""
echo npm publish
echo 'a; npm publish'
echo '$(npm publish)'
echo npm publish || sh
echo npm publish | wc
echo 'npm publish' > x.sh
ls # ; npm publish
git commit -m "a && npm publish"
git log --grep 'npm publish'
gh pr create --title 'npm publish' --body 'run `npm publish`'
curl -d 'text=npm publish' localhost
sudo grep npm publish
rtk grep 'npm publish' .
rtk git commit -m 'npm publish'
docker exec -it web cat 'npm publish'
uv run pytest -k 'npm publish'
$PYTHON -m pytest -k 'npm publish'
"$PY" -c "print('npm publish')"
$VENV/bin/python -c "print('npm publish')"
npm test -- --grep 'npm publish'
go test ./... -run 'Release/npm publish'
uv run --with npm publish
tracker add --title 'npm publish fails'
jj describe -m 'npm publish'
command -v npm publish
npm run publish
npm --silent run publish
npm -w publish test
npm view publish
npm run pub
npm -g install npm publish
npm pkg set scripts.release='npm test && npm publish'
man npm publish
python3 -c "print('npm publish')"
echo "run('npm publish')" | python3 lint.py
perl -pi -e 's/`npm publish`/it/' README.md
message='npm publish'; echo "$message"
list=(npm publish)
somewrapper -c 'list=(npm publish)'
say() { echo "$@"; }; say npm publish
case $1 in npm|publish) ;; esac
""".strip().split("\n")
ONLY_SAYS_IT += [
    *("cat <<'E'\n$(npm publish)\n E\nnpm publish\nE", "python3 - <<E\ntext = 'npm publish'\nE"),
    "git commit -m \"$(cat <<'E'\nIt's (nearly) time:\nnpm publish\nE\n)\"",
]


@pytest.mark.parametrize("line", RUNS_IT + ONLY_SAYS_IT)
def test_a_command_is_found_wherever_it_would_run_and_nowhere_else(line):
    assert read_line(line).runs("npm publish*") == (line in RUNS_IT)


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("git push*", "git -C a --no-pager push; git -c alias.p=push p", "git --no-pager stash push; git -C push log"),
        ("git push --force*", "git push -u --force; git push origin main --force", "git push; git add --force a"),
        ("gh pr merge*", "gh pr -R a/b merge 1; gh --repo=a/b pr merge", "gh pr view merge"),
        ("yarn publish*", "yarn workspace a publish; yarn --cwd a publish", "yarn workspace publish test"),
        ("cargo publish", "cargo +nightly publish; cargo publish $X", "cargo publish --dry-run"),
        ("./deploy.sh*", "./deploy.sh; bash bin/deploy.sh a; . deploy.sh", "cat deploy.sh; bash -n deploy.sh"),
        ("dropdb *", "dropdb shop; sudo dropdb $NAME", "dropdb; which dropdb psql; apt-get install dropdb psql"),
        ("*--prod*", "vercel --prod; ./a/b c --production", "vercel"),
    ],
)
def test_what_a_pattern_matches(pattern, matching, others):
    assert [line for line in matching.split("; ") if not read_line(line).runs(pattern)] == []
    assert not read_line(others).runs(pattern)


@pytest.mark.parametrize(
    ("line", "guarded"),
    [
        ("echo $PWD; rtk npm -w a publish --dry-run", False),
        ("npm publish --dry-run; npm publish", True),
        ("npm publish --otp '1 --dry-run'", True),
        ("test -n $CI && flag=--dry-run; npm publish $flag", True),
        ('eval "npm publish ${CI:+--dry-run}"', True),
    ],
)
def test_an_exception_holds_only_for_a_command_that_plainly_has_it(line, guarded):
    assert read_line(line).runs("npm publish*", ["npm publish --dry-run", "npm publish * --dry-run"]) is guarded


@pytest.mark.parametrize(
    ("line", "paths"),
    [
        ("ls 2>/dev/null >&2 2>&1 <in >/dev/fd/2", ""),
        ("echo a>b 2>>c &>d >/dev/shm/e 3<>f >&g", "b c d /dev/shm/e f g"),
        ("(( 3 > 2 )); [[ a > b ]]; echo $((a>b)) $[a>b] ${a/>/}; for ((;a>b;)); do :; done; [ a \\> b ]", ""),
        ("(cd a; tee b); cd c && rm -f ../d ~/e", "a/b c/../d /user/e"),
        ("cd a; cd -; rm b; pushd c; pushd d; popd; popd; rm d/{e,f{1..2}}", "b d/e d/f1 d/f2"),
        ("cd a | cat; cd b & rm c; command cd d; rm $PWD/e $(pwd)/f; env -C g rm h", "c d/e d/f d/g/h"),
        ("d=$(mktemp -d); cd $d && echo x > a; cd ..; rm b $d/c $UNSET/d; cd /w; rm e", "e"),
        ("if [ -d a ]; then cd a; rm b; fi; rm c", "a/b"),
        ("f() { rm a; }; g() { rm b; }; trap g EXIT; cd c; f; cd $(mktemp -d); f", "b c/a"),
        ("HOME=$(mktemp -d); rm ~/a", ""),
        ("f=a; rm $f; for g in b c; do rm $g; done; read f; rm $f", "a b c"),
        ("sed -ni.bak s/a/b/ f; sed -n p g; sed -i -e s/a/b/ -e s/c/d/ h; sed -i '' s/a/b/ i", "f h i"),
        ("sed -i -f script a; sed --in-place --expression s/a/b/ b; sed 's/[/]/#/w c' d", "a b c"),
        ("perl -Mstrict -e x a; perl -pi -e s/a/b/ -e s/c/d/ b; awk -i inplace '$1 > 2' c", "b c"),
        ("git -C a rm b; git rm --cached c; git diff --output=d", "a/b d"),
        ("curl -sLo a url; find b -delete; find . -name '*.pyc' -delete; find c -exec rm {} +", "a b c"),
        ("truncate -s 0 a; sort -k 1 -o b c; uniq d e; tree -o f; sponge g", "a b e f g"),
        ("rtk rm a; somewrapper -c 'echo x > b'; echo c | xargs rm; uv run sed -i s/a/b/ d", "a b c d"),
        ("git apply <<E\n--- a/b\n+++ b/b\n--- /dev/null\n+++ b/c/d\nE\npatch e fix.diff", "b c/d e"),
        ("d='--- a/b/c\t1\n+++ a/b/c'; patch -p0 <<<$d; patch -d e <<<$d; git apply --check <<<$d", "a/b/c e/c"),
        ("pip install a b; npm rm c; docker rm d; rtk echo rm e", ""),
    ],
)
def test_the_files_that_a_line_writes_are_found(line, paths):
    writes = read_line(line, "/w", {"HOME": "/user"}).writes
    assert [write.path.removeprefix("/w/") for write in writes] == paths.split()


READS = r"""
ls -la 2>/dev/null | head -5; cd a && pwd
git --no-pager -C a log --oneline -5; git diff HEAD -- a; git status -s
sed -n '1,5p;/start/,/end/{s/were/are/g;p}' a
LC_ALL=C sort -k2 a | uniq -c; f=a; cat $f
find . -name '*.py' -exec grep -l x {} +; rg -n x | xargs wc -l
timeout 5 bash -lc 'cat a'; date +%s; (( 3 > 2 ))
mcp-setpoint doctor
""".strip().split("\n")
MAY_WRITE = r"""
sed -n 'w out' a|sed 's/a/b/w out' a|sed 's/a/b/e' a|sed -n -e p -e '$W out' a|sed e a
sed -f script a|sed --in-pl s/a/b/ a
git diff --output=x|git log --outp x|git -c core.pager=x log|git grep -Ox a|git diff --ext-diff|git -p log|git stash
sort -o x a|sort -uox a|sort --output=x a|sort --compress-program=x a|sort $OPTIONS a|uniq a b|uniq *
find . -fprintf x y|find . -fls x|find . -fprint0 x|find . -name a -delete|find . -ok x \;|find . -exec make \;
rg --pre x a|rg --pre=x a|rg --hostname-bin x a|tree -o x|tree -ao x|tree -R|file -C|date -s now|date 01010000
GIT_EXTERNAL_DIFF=x git diff|LD_PRELOAD=x ls|env PAGER=x git log|PATH=.; ls|export A=b; ls|for PATH in .; do ls; done
./ls|bin/cat a|$X|ls$X|ls() { make; }; ls|echo $(make)|ls > $X|ls >/dev/shm/x|cat </dev/tcp/a/1|printf -v PATH .; ls
time -o x ls|bash x.sh|bash --rcfile x -ic ls|sh|sudo ls|[[ 'a[$(make)]' -eq 1 ]]|mcp-setpoint run
""".strip()


@pytest.mark.parametrize("line", READS + MAY_WRITE.replace("\n", "|").split("|"))
def test_a_line_only_reads_if_nothing_in_it_can_write(line):
    assert read_line(line).only_reads == (line in READS)


@pytest.mark.parametrize("count", [7, 25, 2000])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        *(("echo $(", ")"), ("( ", " )"), ("{ ", "; }"), ("cat <(", ")"), (': "${a:-$(', ')}"'), ("$((", ") )")),
        *(("sudo ", ""), ("rtk ", ""), ("eval ", ""), ("x -a env ", ""), ("true; ", ""), ("A=b ", ""), ("", " a")),
        *(("for a in b c; do ", "; done"), ("cd a; ", ""), ("if true; then ", "; fi")),
    ],
)
def test_no_count_or_depth_hides_a_command(before, after, count):
    try:
        outcome = read_line(f"{before * count}npm {'-w a ' * count}publish{after * count}").runs("npm publish*")
    except UnreadableError:
        outcome = count > 7
    assert outcome


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("echo 'a", "' is never closed"),
        ("echo $(ls", "`\\)` is missing"),
        ("if a; then b", "`fi` is missing"),
        ("ls; done", "out of place"),
        ("bash -c 'echo \"a'", '" is missing'),
        ("echo " + "$(" * 5000, "nested too deeply"),
        ("echo " + "{a,b}" * 60, "about 200,000 words"),
        ("a=bb;" + "a=$a$a;" * 60, "about 200,000 words"),
        ("f0() { ls; };" + "".join(f"f{n + 1}() {{ f{n}; f{n}; }};" for n in range(40)), "about 200,000 words"),
        ("echo a" + " | { cat; cat; }" * 60, "about 200,000 words"),
    ],
    ids=lambda text: text[:20],
)
def test_a_line_that_cannot_be_read_whole_says_why(line, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_line(line)


@pytest.mark.parametrize(
    "line",
    [
        "echo " + "$(echo " * 25 + ")" * 25,
        "cat > big <<'E'\n" + "a line of text, and (another\n" * 100_000 + "E",
        "for i in {1..100000}; do curl localhost; done",
        "rm " + " ".join(f"file{n}" for n in range(20_000)),
        "ls *(.) @(a|b) ${(f)a} &!",
        "walk() { for d in $1/*; do walk $d; done; }; walk .",
        "tracker add 'func main() { say(\"it) }'",
        "tracker add '[" + ",".join(['{"a":1,"b":2}'] * 40) + "]'",
        'tracker add "it isn\'t (yet) done"',
    ],
    ids=lambda text: text[:20],
)
def test_honest_lines_are_read_though_long_or_odd(line):
    assert not read_line(line).runs("npm publish*")


@given(st.lists(st.text().filter(lambda text: "\0" not in text), max_size=4))
def test_quoted_words_come_back_as_they_were(words):
    assert read_line(shlex.join(["cat", *words])).commands[0].words == ("cat", *words)


PIECES = [*"'\"`\\()<>|&;\n #$-{}[]=~", "$(", "<<", "${", "sh -c ", "sudo ", "cd ", "python -m", "mv ", "sed ", "a"]


@given(st.lists(st.sampled_from(PIECES)))
def test_any_text_is_refused_or_hides_no_command_before_it(pieces):
    try:
        line = read_line("npm publish\n" + "".join(pieces))
    except UnreadableError:
        return
    assert line.runs("npm publish")


@pytest.mark.parametrize("option", ["--command 'npm publish'", "--command='make && npm publish'"])
def test_the_command_that_verify_is_given_is_read_too(option):
    assert read_line(f"mcp-setpoint verify --no-sandbox {option}").runs("npm publish")


def test_every_command_of_ours_is_the_agents_or_the_owners():
    assert sorted([*AGENTS_COMMANDS, *OWNERS_COMMANDS]) == sorted(name for names in COMMANDS.values() for name in names)


@needs_confinement
def test_the_reader_says_what_bash_runs_and_writes(tmp_path):
    compared = list(compare([Lines(seed, computes=False).line() for seed in range(250)], tmp_path))
    assert sum(bool(each.ran) for each in compared) > 30
    assert sum(bool(each.wrote) for each in compared) > 30
    assert [each for each in compared if each.unreadable or each.ran != each.said_to_run] == []
    assert [each for each in compared if each.false_writes or each.falsely_harmless] == []
    # xargs adds words that the line does not show, so the target of `cp` is unknown.
    assert [each for each in compared if each.missed_writes and "xargs" not in each.line] == []


@needs_confinement
def test_computed_words_and_slips_hide_no_command_that_bash_runs(tmp_path):
    lines = [Lines(seed).line() for seed in range(150)] + [Lines(seed).garbled() for seed in range(150, 300)]
    compared = list(compare(lines, tmp_path))
    assert sum(bool(each.ran) for each in compared) > 30
    assert [each for each in compared if each.missed_commands or each.falsely_harmless] == []


@pytest.mark.parametrize(
    ("text", "folders"),
    [
        ("ls; cd ../b && git status", []),
        ("make; cd ../b && cat x && make; make", ["/a", "/b"]),
        ("pushd sub; echo x > y; popd; (cd /c; ./run)", ["/a/sub", "/c"]),
        ("git -C ../b commit -m x; git -C /c log", ["/b"]),
        ("git -C /b worktree add -q -b new ../tree main", ["/b", "/tree"]),
        ('cd "$(mktemp -d)" && make', ["/a"]),
    ],
)
def test_a_line_names_the_known_folders_in_which_it_may_write(text, folders):
    assert read_line(text, "/a").folders == folders
