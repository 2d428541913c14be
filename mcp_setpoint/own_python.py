"""Starting a part of this package as a process of its own."""

import sys

from mcp_setpoint.sandbox.limits import PACKAGE


def own_python(module: str, *flags: str) -> list[str]:
    """The command for a module's `main`. Nothing is imported from the working directory or PYTHONPATH."""
    start = f"import sys; sys.path.append(sys.argv[1]); from {module} import main; main()"
    return [sys.executable, "-E", "-P", *flags, "-c", start, str(PACKAGE.parent)]
