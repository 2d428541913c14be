"""Where evals are kept. Every hook asks, so this stands apart from what they are."""

from mcp_setpoint.rules.globs import is_under


def evals_root(path: str) -> str | None:
    """The `evals` or `setpoint-evals` folder that a path is in."""
    if is_under(path, "evals"):
        return "evals"
    before, marker, _ = f"/{path}/".partition("/setpoint-evals/")
    return (before + marker).strip("/") if marker else None
