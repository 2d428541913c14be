"""Ending everything that this process started, however it was detached."""

import os
import signal
import time


def _parents() -> dict[int, int]:
    """Each living process and its parent. Empty without /proc (macOS), which leaves only the process group."""
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                parents[int(name)] = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue  # it has just ended
    return parents


def descendants() -> list[int]:
    parents, family = _parents(), [os.getpid()]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return family[1:]


def signal_all(number: signal.Signals, group: int | None = None) -> None:
    """Each gets the signal once: a second TERM would cut short the clean-up that the first began."""
    for pid in descendants() or ([-group] if group else []):
        try:
            os.kill(pid, number)
            os.kill(pid, signal.SIGCONT)  # a stopped process would not act on TERM
        except (ProcessLookupError, PermissionError):
            continue


def end_descendants() -> None:
    """Kill and collect them all. What forks while it is being killed takes several rounds."""
    for _ in range(1000):
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        if not descendants():  # without /proc there is no finding them
            return
        signal_all(signal.SIGKILL)
        time.sleep(0.005)


def group_lives(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True
