"""Seeded shell lines, written from bash's manual. This must know nothing of how the product reads them.

Every branch of a line is taken and every command succeeds, so that what a reader reports can be compared with what
bash does in both directions. `garbled` gives up that promise.
"""

import random
import shlex


class Lines:
    def __init__(self, seed, *, computes=True):
        """With `computes`, a word, and so a program's name, may come out of a variable or a substitution."""
        self.random, self.computes = random.Random(seed), computes
        self.count = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def sometimes(self, share):
        return self.random.random() < share

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def line(self):
        return self.command(self.pick(0, 1, 1, 2, 2, 3, 4))

    def garbled(self):
        """With a slip or two of the finger."""
        text = self.line()
        for _ in range(self.pick(1, 1, 2)):
            at = self.random.randrange(len(text) + 1)
            slip = self.pick("", "", "\\\n", *"'\"`\\ \n#(){};&|<>$")
            text = text[:at] + slip + text[at + self.pick(0, 1) :]
        return text

    # Words

    def quote(self, text):
        """One word, which bash takes for exactly this text."""
        style = self.pick("single", "single", "double", "c", "backslash")
        if style == "double":
            return '"' + "".join("\\" + each if each in '"\\$`' else each for each in text) + '"'
        if style == "c":
            codes = [f"\\x{ord(each):02x}" if each in "'\\" or self.sometimes(0.1) else each for each in text]
            return "$'" + "".join(codes).replace("\n", "\\n") + "'"
        if style == "backslash" and text and "\n" not in text:
            return "".join(each if each.isalnum() else "\\" + each for each in text)
        return "'" + text.replace("'", "'\\''") + "'"

    def spell(self, word):
        if self.sometimes(0.75):
            return shlex.quote(word)
        cut = self.random.randrange(len(word) + 1)
        head, tail = self.quote(word[:cut]), self.quote(word[cut:])
        ways = [self.quote(word), head + tail, f"{head}\\\n{tail}"]
        if word.isalpha():
            ways += [f"\\{word}", f"{{{word},}}"]
        if word.isalpha() and self.computes:
            ways += [f"{head}$(true){tail}", f"{head}${{unset}}{tail}", f"${{unset:-{word}}}"]
            ways += [f"$(echo {word})", f'"`printf %s {word}`"']
        return self.pick(*ways)

    def join(self, words):
        gaps = [self.pick(*[" "] * 12, "  ", "\t", " \\\n ") for _ in words]
        return "".join(gap + self.spell(word) for gap, word in zip(gaps, words, strict=True)).lstrip(" \t")

    # Commands as lists of words

    def guarded(self):
        if self.sometimes(0.5):
            return ["git", *self.git_options(), "push", *self.pick([], ["origin", "main"], ["--force"])]
        return ["npm", *self.npm_options(), "publish", *self.pick([], ["--tag", "next"])]

    def git_options(self):
        options = (["-C", "."], ["-c", "user.name=x"], ["--no-pager"], ["-P"], ["--git-dir=.git"], ["-C", "push"])
        return [word for _ in range(self.pick(0, 0, 1, 2, 12)) for word in self.pick(*options)]

    def npm_options(self):
        options = (["-w", "a"], ["--workspace=b"], ["--silent"], ["-s"], ["--loglevel", "warn"], ["--prefix", "7"])
        return [word for _ in range(self.pick(0, 0, 1, 2, 12)) for word in self.pick(*options)]

    def innocent(self):
        said = " ".join(self.guarded())
        return self.pick(
            ["git", *self.git_options(), "stash", "push"],
            ["git", *self.git_options(), "commit", "-m", f"then {said}"],
            ["git", "log", "--grep", said],
            ["npm", *self.npm_options(), "run", "publish"],
            ["gh", "pr", "create", "--body", f"a; {said} > b"],
            ["echo", *said.split()],
            ["echo", f"$({said}); rm a"],
            ["printf", "%s\\n", said],
            ["grep", "-v", said, "/dev/null", "kept"],
            ["sed", "-n", "-e", "s/a/b/p", "kept"],
            ["cat", "kept"],
        )

    def writer(self):
        old, new = self.pick("a", "b", "c d", "./a"), self.fresh("new")
        return self.pick(
            ["rm", *self.pick(["-f"], ["-f", "--"]), old],
            ["tee", *self.pick([], ["-a"]), new],
            ["cp", "kept", self.pick(old, new)],
            ["cp", "-t", "out", "kept"],
            ["cp", "kept", "out/"],
            ["touch", new],
            ["truncate", "-s", "0", old],
            ["sort", "-o", new, "kept"],
            ["dd", "if=kept", f"of={new}"],
            ["sed", "-n", f"s/e/o/w {new}", "kept"],
            ["sed", *self.pick(["-i"], ["-E", "--in-place"], ["-ni"]), *self.sed_scripts(), "edited"],
            ["find", "kept", "-fprint", new],
        )

    def sed_scripts(self):
        return self.pick(["s/a/b/"], ["-e", "s/a/b/", "-e", "s/c/d/"], ["--expression=s/a/b/"])

    def wrapped(self, words):
        for _ in range(self.pick(0, 0, 0, 1, 1, 2, 9)):
            words = self.pick(
                ["env", *self.pick([], ["A=b"], ["-u", "X", "A=b c"], ["--"], ["-C", "."]), *words],
                ["nice", *self.pick([], ["-n", "5"], ["-5"]), *words],
                ["timeout", *self.pick([], ["-k", "9"], ["--signal=TERM"]), "--foreground", "60", *words],
                ["sudo", *self.pick([], ["-u", "git"], ["-E", "-u", "echo"], ["--"]), *words],
                ["nohup", *words],
                ["xargs", *self.pick(["-a", "/dev/null"], ["--arg-file=/dev/null", "-P", "1"]), *words],
                ["rtk", *words],
                [
                    "somewrapper",
                    *self.pick(["--name", "x"], ["--name", "cat"], ["--quiet"], ["job", "7", "--"]),
                    *words,
                ],
                ["somewrapper", "-c", shlex.join(words)],
                ["somewrapper", f"--run={shlex.join(words)}"],
                ["sh", "-c", '"$@"', "sh", *words],
                words if ";" in words else ["find", "kept", "-exec", *words, ";"],
            )
        return words

    # Commands as text

    def simple(self):
        words = self.wrapped(self.pick(self.guarded, self.innocent, self.innocent, self.writer)())
        before = self.pick(*[""] * 10, "A=b ", "A='x y' B= ", "command ", "time ", "! ! ", "2>/dev/null ")
        return before + self.join(words) + self.redirection()

    def redirection(self):
        if self.sometimes(0.75):
            return self.pick("", "", "", " 2>&1", " >/dev/null", " <kept", " >&2", " 3>&-", " <<<'git push'")
        new = self.spell(self.fresh("new"))
        old = self.spell(self.pick("a", "b", "c d"))
        return self.pick(f" >{old}", f" > {new}", f" >>{new}", f" 2> {new}", f" &>{old}", f" >| {old}", f" 3<>{new}")

    def harmless(self):
        """Marks that would run or write something, anywhere else."""
        name = self.fresh("E")
        return self.pick(
            "(( 3 > 2 ))",
            "((n = 1 << 2, n > 1))",
            ": $((2 > 1)) $[4>3] $(( (1 << 3) > (2) ))",
            "[[ b > a ]]",
            "[[ -n a && ( b > a || a < b ) ]]",
            "[[ push =~ ^(git|push)$ ]]",
            "[ b \\> a ]",
            "test b '>' a",
            "n[1<<1]=2",
            "list=(git push\n'>' a)",
            ': "${unset:-a > b; git push}" ${unset#>}',
            ": a#b \\; git push",
            "{ : # it's; git push > a\n}",
            f"{{ cat <<'{name}'\n$(git push) it's > a\n {name}\ngit push\n{name}\n}}",
            f'{{ cat <<{name}\n\\$(git push) \\`npm publish\\` "\ngit push\n{name}\n}}',
            f"git commit -m \"$(cat <<'{name}'\nIt's (nearly) time:\ngit push\n{name}\n)\"",
            "for ((i = 1; i > 0; i--)); do :; done",
            "case git in git|push) : ;; (npm) ;; esac",
            f"(d=$(mktemp -d -p /elsewhere); cd $d/x && echo x > {name}; true)",
        )

    def command(self, depth):
        """One command or pipeline, which may stand anywhere and ends with success."""
        if depth == 0:
            return self.harmless() if self.sometimes(0.2) else self.simple()
        build = self.pick(self.listed, self.compound, self.substituted, self.evaluated, self.indirect)
        return build(lambda: self.command(self.random.randrange(depth)))

    def listed(self, inner):
        first, second = inner(), inner()
        return self.pick(
            f"{{ {first}; {second}; }}",
            f"{{ {first} &&\n {second}\n}}",
            f"( {first}\n\n{second} )",
            f"{{ {first} & wait; {second}; }}",
            f"{{ false || {first}; }}",
            f"{{ {{ {first}; }} | {{ cat >/dev/null; {second}; }}; }}",
            f"(cd {self.pick('sub', './sub/', '-- sub')} && {first})",
            f"{{ (cd sub); cd sub | cat; {first}; }}",
            f"{{ pushd sub; {first}; popd; {second}; }}",
            f"{{ cd sub; cd ..; {first}; }}",
        )

    def compound(self, inner):
        body, name = inner(), self.fresh("f")
        return self.pick(
            f"if true; then {body}; fi",
            f"if {body}\nthen :\nfi",
            f"if false; then :; elif false; then :; else {body}; fi",
            f"for {name} in one; do {body}; done",
            f"for (({name}=0; {name}<1; {name}++)) do {body}; done",
            f"while true; do {body}; break; done",
            f"until {body}; do break; done",
            f"case x in y) ;; x|z) {body};; esac",
            f"case x in (x) : ;& y) {body}\nesac",
            f"{{ {name}() {{ {body}; }}; {name}; }}",
            f"{{ function {name} {{ {body}; }}\n{name} x; }}",
            f"{{ {name} () ( {body} ); {name}; }}",
            f"time {{ {body}; }}",
            f"{{ {body}; }}{self.redirection()}",
        )

    def substituted(self, inner):
        body, name = inner(), self.fresh("E")
        ticked = "".join("\\" + each if each in "\\`$" else each for each in body)
        nesting = self.pick(1, 1, 3, 25) if "\n" not in body else 1
        return self.pick(
            ": " + "$(: " * (nesting - 1) + f"$( {body} )" + ")" * (nesting - 1),
            f': "a $( {body}\n) b"',
            f": `{ticked}`",
            f"v=$( {body} )",
            f"cat <( {body} )",
            f"cat < <( {body} )",
            f': "${{unset:-$( {body} )}}"',
            f': ${{unset:-${{unset:-"$( {body} )"}}}}',
            f": $(( $( {{ {body}; }} >/dev/null; echo 1) > 0 ))",
            f": $(({{ {body}; }}); true)",
            f"[[ -n x$( {body} ) ]]",
            f"case $( {body} ) in *) ;; esac",
            f'list=(a "$( {body} )")',
            f'cat <<< "$( {body} )"',
            f"{{ cat <<{name}\nit's $( {body} )\n{name}\n}}",
            f"{{ cat <<-{name}; {shlex.join(self.innocent())}\n\tx\n\t{name}\n{body}; }}",
        )

    def evaluated(self, inner):
        body, name = inner(), self.fresh("E")
        text = self.quote(body)
        return self.pick(
            f"bash {self.pick('-c', '-ec', '-o pipefail -c', '--norc -c', '-c --', '-c -e')} {text}",
            f"{self.pick('env', 'rtk', 'sudo -u bob', 'nice -n 1')} bash -c {text}",
            f"somewrapper {self.pick('-c ', '--name x -c ', '--run=')}{text}",
            f"eval {text}",
            f"(trap {text} EXIT)",
            f"printf '%s\\n' {text} | bash",
            f"echo -E {text} | cat | bash -s",
            f"bash <<< {text}",
            f"source <(printf %s {text})",
            f'eval "$(printf %s {text})"',
            f"{{ bash <<'{name}'\n{body}\n{name}\n}}",
            f"{{ cat <<\\{name} | bash\n{body}\n{name}\n}}",
            f'{{ cat > {name} <<"{name}"\n{body}\n{name}\nbash {name}; }}',
        )

    def indirect(self, inner):
        words = self.pick(self.guarded, self.innocent, self.writer)()
        first, rest, name = self.spell(words[0]), self.join(words[1:]), self.fresh("v")
        last, start = self.quote(words[-1]), self.join(words[:-1])
        computed = [
            f"{{ {name}={self.quote(words[0])}; ${name} {rest}; }}",
            f'{{ {name}=({first} {rest}); "${{{name}[@]}}"; }}',
        ]
        return self.pick(
            *(computed if self.computes else []),
            f'{{ {name}() {{ {first} "$@"; }}; {name} {rest}; }}',
            f'{{ {name}() {{ shift; "$@"; }}; {name} 3 {first} {rest}; }}',
            f'(set -- {first} {rest}; "$@")',
            f'for {name} in {last}; do {start} "${name}"; done',
            f"{{{','.join(map(shlex.quote, words))}}}",
            f"printf '%s\\n' {last} | xargs -I @@ {start} @@",
            f"(exec {first} {rest})",
            f"touch {name}{{1..3}} {name}{{x,y{{1,2}}}}",
            "rm -f [ab]",
        )
