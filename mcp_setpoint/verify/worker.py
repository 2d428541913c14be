"""The process that owns a verification. It holds the workspace's lock for them, and ends with its starter."""

import gc
import os
import pickle
import signal
import time

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.crashes import keep_traceback
from mcp_setpoint.rules.verify.verdict import unknown
from mcp_setpoint.runner.worker_process import receive_input, starter_is_gone
from mcp_setpoint.sandbox.descendants import end_descendants
from mcp_setpoint.sandbox.kernel import adopt_orphans
from mcp_setpoint.verify.comparison import Outcomes, compare
from mcp_setpoint.verify.measuring import StoppedError
from mcp_setpoint.verify.memory import Memory
from mcp_setpoint.verify.report import full_report
from mcp_setpoint.verify.terms import PROGRESS, Terms


def main() -> None:
    adopt_orphans()
    gc.set_threshold(50_000)
    terms = receive_input()
    if not isinstance(terms, Terms):
        return
    memory = Memory(terms.store, terms.workspace)
    began = time.monotonic()
    try:
        outcomes = _outcomes(terms, memory)
    except StoppedError:
        os._exit(0)
    report = full_report(outcomes, terms.base.name, terms.sandbox, time.monotonic() - began)
    memory.write(f"outcomes/{terms.key}.unread", b"")
    memory.write(f"outcomes/{terms.key}", pickle.dumps(report))
    memory.prune()
    os._exit(0)


def _outcomes(terms: Terms, memory: Memory) -> Outcomes:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))

    def watch(stage: str, ended: int) -> None:
        if signals or starter_is_gone():
            raise StoppedError
        memory.save(PROGRESS, [stage, ended])

    try:
        return compare(terms, watch)
    except StoppedError:
        raise
    except SetpointError as error:
        return Outcomes(unknown(error.problem, error.remedy))
    except OSError as error:
        return Outcomes(unknown(f"The tests could not be run: {error}.", "Check the path, and the free space."))
    except Exception as error:
        keep_traceback(terms.store, "the worker of a verification", error)
        return Outcomes(unknown(f"It broke off: {error!r}.", "This is a bug; `mcp-setpoint doctor` shows where."))
    finally:
        end_descendants()
        memory.forget(PROGRESS)
