"""2,000 trivial evals on two jobs: the whole `run` command beside whichever other runners are installed."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import PRODUCT, command, medians, print_ratios

EVALS = 2000
PYTEST = """import pathlib, subprocess, pytest
@pytest.mark.parametrize("script", sorted(map(str, pathlib.Path("setpoint-evals").rglob("test.sh"))))
def test_eval(script): subprocess.run(["bash", script], check=True)
"""


def make_workspace(root: Path) -> list[str]:
    scripts = [f"setpoint-evals/many/{n:04}-case/test.sh" for n in range(EVALS)]
    for script in scripts:
        (root / script).parent.mkdir(parents=True)
        (root / script).write_text("#!/usr/bin/env bash\necho 1..1\necho ok\n")  # TAP, for prove
        (root / script).with_name("README.md").write_text(
            "# A case\n\n**Timeout**: 60s · **Isolation**: parallel-safe\n"
        )
    (root / "test_all.py").write_text(PYTEST)
    for half in (0, 1):
        (root / f"{half}.bats").write_text("".join(f'@test "{s}" {{\n  bash {s}\n}}\n' for s in scripts[half::2]))
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    return scripts


def with_mechanism(scratch: Path, mechanism: str) -> list[str]:
    home = scratch / mechanism
    (home / "policies").mkdir(parents=True)
    (home / "policies/code.toml").write_text(f'[evals]\nsandbox = "{mechanism}"\n')
    command([PRODUCT, "init", "--passphrase-stdin", "--home", str(home)], scratch, b"a passphrase\n")()
    return [PRODUCT, "run", "--jobs", "2", "--home", str(home)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--alone", action="store_true", help="leave out the slow rivals")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, root = Path(folder), Path(folder, "workspace")
        scripts = make_workspace(root)
        listed = "\n".join(scripts).encode()
        rivals = {"xargs -P2 -n1 bash": command(["xargs", "-P2", "-n1", "bash"], root, listed)}
        for mechanism in ("bubblewrap", "landlock"):
            run = with_mechanism(scratch, mechanism)
            rivals[f"mcp-setpoint, {mechanism}"] = command(run, root, XDG_CACHE_HOME=str(scratch / "cache"))
        others = {
            "prove": ["prove", "-j2", "--exec", "bash", *scripts],
            "GNU parallel": ["parallel", "-j2", "bash", ":::", *scripts],
            "pytest-xdist": [sys.executable, "-m", "pytest", "-q", "-n2", "-p", "no:cacheprovider", "test_all.py"],
            "bats": ["bats", "--jobs", "2", "--no-parallelize-within-files", "0.bats", "1.bats"],
        }
        seconds = medians(rivals, options.rounds)
        if not options.alone:
            seconds |= medians({name: command(argv, root) for name, argv in others.items() if shutil.which(argv[0])}, 1)
        print_ratios(seconds)


if __name__ == "__main__":
    main()
