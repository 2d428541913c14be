import os
import pkgutil
import re
import runpy
import subprocess
from datetime import timedelta
from pathlib import Path

from tests.doors import PROGRAM
from tests.limits import LIMITS
from tests.suites import PASSPHRASE

ROOT = Path(__file__).parent.parent


def test_the_reference_is_not_stale():
    maker = runpy.run_path(ROOT / "docs/make_reference.py")
    assert maker["reference"]() == maker["REFERENCE"].read_text(), "Run docs/make_reference.py."


def test_every_link_leads_somewhere_and_every_page_is_in_the_readme():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    broken = []
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor and target.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken + [page.name for page in pages[1:] if f"docs/{page.name}" not in pages[0].read_text()] == []


def spellings(limit):
    """The numbers that stand for it in any unit of size or time."""
    amount = limit.total_seconds() if isinstance(limit, timedelta) else limit
    units = (1, 1 << 10, 1 << 20, 1 << 30, 10**6, 60, 3600, 86_400)
    return {f"{int(amount // unit):,}" for unit in units if amount % unit == 0}


def test_the_manual_has_the_limits_that_the_code_has():
    rows = (ROOT / "docs/limits.md").read_text().splitlines()
    adrift = []
    for opening, constants in LIMITS.items():
        [row] = [row for row in rows if row.startswith(f"| {opening}")]
        numbers = re.findall(r"\d+(?:,\d{3})*", row)
        for constant in constants.split():
            if spellings(pkgutil.resolve_name(f"mcp_setpoint.{constant}")).isdisjoint(numbers):
                adrift.append(constant)
    assert adrift == []


def test_the_tutorial_does_what_it_says(tmp_path):
    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", (ROOT / "docs/tutorial.md").read_text())
    as_script = {
        "sh": lambda code: code.replace("mcp-setpoint init", "owner init"),
        "toml": lambda text: (
            f"cat >> $MCP_SETPOINT_HOME/policies/actions.toml <<'EOF'\n{text}EOF\nowner policy apply\n"
        ),
        "text": lambda _: "echo ---\n",
    }
    prelude = f'mcp-setpoint() {{ "{PROGRAM[0]}" -m mcp_setpoint "$@"; }}\n'
    prelude += 'owner() { mcp-setpoint "$@" --passphrase-stdin <<<"$PASSPHRASE"; }\n'
    script = prelude + "".join(as_script[kind](text) for kind, text in blocks)
    env = os.environ | {"PASSPHRASE": PASSPHRASE}
    ran = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True, input="")
    assert "error" not in ran.stderr
    expected = [text.splitlines() for kind, text in blocks if kind == "text"]
    for lines, printed in zip(expected, ran.stdout.split("\n---\n")[:-1], strict=True):
        assert [line for line in lines if line not in printed] == [], printed
