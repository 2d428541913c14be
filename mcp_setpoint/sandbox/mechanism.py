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
from mcp_setpoint.sandbox.limits import Confinement, Limits
from mcp_setpoint.sandbox.seccomp import SocketControl
from mcp_setpoint.wording import Wording

OFF = "off"
_BEST_FIRST = {"bubblewrap": bubblewrap, "landlock": landlock, "sandbox-exec": seatbelt}


@functools.cache
def choose(wanted: str = "auto") -> str | None:
    """The mechanism that the policy's `sandbox` asks for, or None if it does not work on this machine."""
    if wanted == OFF:
        return OFF
    for name, mechanism in _BEST_FIRST.items():
        if wanted in ("auto", name) and mechanism.works():
            return name
    return None


def can_confine() -> bool:
    return choose("auto") not in (None, OFF)


@functools.cache
def socket_control() -> SocketControl:
    """Of whichever mechanism works here. macOS's profile speaks of addresses itself."""
    return SocketControl.FULL if sys.platform == "darwin" else seccomp.control()


def mechanism_for(policy: EvalPolicy) -> str:
    """One that can hold evals to the policy. There is no falling back to less."""
    mechanism = choose(policy.sandbox)
    if mechanism is None:
        raise SetpointError(
            f"Evals cannot be confined here (sandbox = {policy.sandbox!r}), so none is run.",
            Wording(
                agent="The owner installs bubblewrap 0.5 or later, "
                'or sets sandbox = "off" under [evals] in policies/code.toml. '
                "On a machine that is thrown away, as in CI, use `mcp-setpoint run --no-sandbox`.",
                person='Install bubblewrap 0.5 or later, or set sandbox = "off" under [evals] in policies/code.toml. '
                "On a machine that is thrown away, as in CI, use `mcp-setpoint run --no-sandbox`.",
            ),
        )
    if mechanism != OFF and not policy.network and socket_control() is SocketControl.NONE:
        raise SetpointError(
            "The network cannot be closed on this machine, for want of seccomp filters, so no eval is run.",
            Wording(
                agent="To run them with it open, the owner adds `network = true` under [evals] in policies/code.toml.",
                person="To run them with it open, add `network = true` under [evals] in policies/code.toml.",
            ),
        )
    return mechanism


def build_confinement(mechanism: str, limits: Limits) -> Confinement:
    return Confinement() if mechanism == OFF else _BEST_FIRST[mechanism].confinement_for(limits)


def run_confined(
    command: Sequence[str], limits: Limits, timeout: float, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """For a command that needs no socket. On Linux it gets none."""
    confinement = build_confinement(choose("auto") or OFF, limits)
    is_filtered = confinement.socket_folders is not None and socket_control() is not SocketControl.NONE
    no_sockets = seccomp.rules_for(SocketControl.ALL_OR_NOTHING, network=False) if is_filtered else []

    def run(opened: contextlib.ExitStack) -> subprocess.CompletedProcess[bytes]:
        argv, passed = [*confinement.around_supervisor], []
        if confinement.ruleset is not None:
            opened.callback(os.close, confinement.ruleset)
            kernel.drop_privileges(confinement.capabilities)
            kernel.enter_landlock(confinement.ruleset)
            if no_sockets:
                seccomp.install(no_sockets)
        elif no_sockets:  # bubblewrap installs the filter itself: it may be setuid, which ours would undo
            passed.append(_readable(seccomp.compiled(no_sockets), opened))
            argv += ["--seccomp", str(passed[0])]
        return _run([*argv, *confinement.around_command, *command], limits, passed, timeout, stdin)

    with contextlib.ExitStack() as opened, ThreadPoolExecutor(1) as thread:  # Landlock binds a thread for good
        return thread.submit(run, opened).result()


def _readable(content: bytes, opened: contextlib.ExitStack) -> int:
    read, write = os.pipe()
    opened.callback(os.close, read)
    with open(write, "wb") as pipe:
        pipe.write(content)
    return read


def _run(
    argv: list[str], limits: Limits, passed: list[int], timeout: float, stdin: bytes
) -> subprocess.CompletedProcess[bytes]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, cwd=limits.workspace, stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=passed, start_new_session=True
    ) as process:
        try:
            out, err = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, 9)
            raise
    return subprocess.CompletedProcess(argv, process.returncode, out, err)
