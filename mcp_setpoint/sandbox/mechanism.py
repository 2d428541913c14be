"""Choosing a way to confine what the workspace controls, and running one command in it."""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.code_policy import EvalPolicy
from mcp_setpoint.sandbox import bubblewrap, kernel, landlock, seatbelt, seccomp
from mcp_setpoint.sandbox.limits import Jail, Limits
from mcp_setpoint.sandbox.seccomp import Control

OFF = "off"
_BEST_FIRST = {"bubblewrap": bubblewrap, "landlock": landlock, "sandbox-exec": seatbelt}


@functools.cache
def choose(wanted: str = "auto") -> str | None:
    """The mechanism that the policy's `sandbox` asks for, or None if it does not work on this machine."""
    if wanted == OFF:
        return OFF
    return next((name for name, way in _BEST_FIRST.items() if wanted in ("auto", name) and way.works()), None)


@functools.cache
def socket_control() -> Control:
    """Of whichever mechanism works here. macOS's profile speaks of addresses itself."""
    return Control.FULL if sys.platform == "darwin" else seccomp.control()


def mechanism_for(policy: EvalPolicy) -> str:
    """One that can hold evals to the policy. There is no falling back to less."""
    mechanism = choose(policy.sandbox)
    if mechanism is None:
        raise SetpointError(
            f"Evals cannot be confined here (sandbox = {policy.sandbox!r}), so none is run.",
            'The owner installs bubblewrap, or sets sandbox = "off" under [evals] in policies/code.toml. '
            "On a machine that is thrown away, as in CI, use `mcp-setpoint run --no-sandbox`.",
        )
    if mechanism != OFF and not policy.network and socket_control() is Control.NONE:
        raise SetpointError(
            "The network cannot be closed on this machine, for want of seccomp filters, so no eval is run.",
            "To run them with it open, the owner adds `network = true` under [evals] in policies/code.toml.",
        )
    return mechanism


def build_jail(mechanism: str, limits: Limits) -> Jail:
    return Jail() if mechanism == OFF else _BEST_FIRST[mechanism].jail(limits)


def run_confined(command: Sequence[str], limits: Limits, timeout: float) -> subprocess.CompletedProcess[bytes]:
    """For a command that needs no socket. On Linux it gets none."""
    jail = build_jail(choose("auto") or OFF, limits)
    is_filtered = jail.socket_folders is not None and socket_control() is not Control.NONE
    no_sockets = seccomp.rules_for(Control.ALL_OR_NOTHING, network=False) if is_filtered else []

    def run(opened: contextlib.ExitStack) -> subprocess.CompletedProcess[bytes]:
        argv, passed = [*jail.around_supervisor], []
        if jail.ruleset is not None:
            opened.callback(os.close, jail.ruleset)
            kernel.drop_privileges()
            kernel.enter_landlock(jail.ruleset)
            if no_sockets:
                seccomp.install(no_sockets)
        elif no_sockets:  # bubblewrap installs the filter itself: it may be setuid, which ours would undo
            passed.append(_readable(seccomp.compiled(no_sockets), opened))
            argv += ["--seccomp", str(passed[0])]
        return _run([*argv, *jail.around_command, *command], limits, passed, timeout)

    with contextlib.ExitStack() as opened, ThreadPoolExecutor(1) as thread:  # Landlock binds a thread for good
        return thread.submit(run, opened).result()


def _readable(content: bytes, opened: contextlib.ExitStack) -> int:
    read, write = os.pipe()
    opened.callback(os.close, read)
    with open(write, "wb") as pipe:
        pipe.write(content)
    return read


def _run(argv: list[str], limits: Limits, passed: list[int], timeout: float) -> subprocess.CompletedProcess[bytes]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, cwd=limits.workspace, stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=passed, start_new_session=True
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, 9)
            raise
    return subprocess.CompletedProcess(argv, process.returncode, out, err)
