"""Has pytest load `injected/setpoint_pytest.py`.

pytest finds it as an entry point on PYTHONPATH. Were it named with `-p`, a command that sets its own PYTHONPATH would
fail. When measuring, shims give such a command the folder back, and one that passes them by still writes JUnit XML.
"""

import shlex

from mcp_setpoint.reporters import injecting
from mcp_setpoint.reporters.run import Reporting

FALLBACK = "pytest-xml"
_STARTERS = ("pytest", "python", "python3", "coverage", "uv", "poetry")


def attach(reporting: Reporting, env: dict[str, str]) -> None:
    injecting.copy(reporting, "setpoint_pytest.py", "python")
    about = "python/setpoint_pytest-1.dist-info"
    injecting.write(reporting, f"{about}/METADATA", "Metadata-Version: 2.1\nName: setpoint-pytest\nVersion: 1\n")
    name = f"setpoint_{reporting.planted or 'pytest'}"  # which `-p no:` cannot know beforehand
    injecting.write(reporting, f"{about}/entry_points.txt", f"[pytest11]\n{name} = setpoint_pytest\n")
    folders = [f"{reporting.folder_as_seen}/python", env.get("PYTHONPATH")]
    env["PYTHONPATH"] = ":".join(filter(None, folders))
    if not reporting.measuring:
        return
    shim_starters(reporting, env)
    fallback = f"--junitxml={reporting.folder_as_seen}/{FALLBACK}/$PWD/report.xml"  # pytest expands the variable
    options = [env.get("PYTEST_ADDOPTS"), "--continue-on-collection-errors --maxfail=0", shlex.quote(fallback)]
    env["PYTEST_ADDOPTS"] = " ".join(filter(None, options))


def shim_starters(reporting: Reporting, env: dict[str, str]) -> None:
    """For a command that sets its own PYTHONPATH, and would so lose the plugin."""
    for program in _STARTERS:
        injecting.shim(reporting, env, program, "python.sh")
