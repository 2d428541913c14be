"""The `mcp-setpoint` command."""

import gc
import sys


def main() -> None:
    gc.set_threshold(50_000)  # by default, collecting takes a tenth of a short command and finds next to nothing
    if sys.argv[1:2] == ["hook"]:
        try:
            from mcp_setpoint.hooks.main import run_if_plain
        except Exception as error:
            _exit_as_broken_hook(error)
        run_if_plain(sys.argv[2:])
    from mcp_setpoint.runner.worker_process import start_ahead

    if sys.argv[1:2] == ["run"]:
        start_ahead("evals")
    if sys.argv[1:2] == ["verify"]:
        start_ahead("verify")

    from mcp_setpoint.cli.app import run

    try:
        run(sys.argv[1:])
    finally:
        gc.freeze()  # nor is there any point in collecting on the way out


def _exit_as_broken_hook(error: Exception) -> None:
    """For when hooks/failing.py itself cannot be loaded. Status 2 denies, and 1 only shows the message."""
    may_be_a_tool = True
    try:
        sys.stderr.write(f"The mcp-setpoint hook cannot be loaded, so nothing was checked: {error!r}. Reinstall it.\n")
        payload = sys.stdin.buffer.read().rstrip()
        may_be_a_tool = b'"tool_name"' in payload or b'"tool"' in payload or not payload.endswith(b"}")
    finally:
        sys.exit(2 if may_be_a_tool else 1)


if __name__ == "__main__":
    main()
