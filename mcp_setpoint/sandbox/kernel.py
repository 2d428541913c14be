"""The few Linux calls that Python does not wrap. The supervisor imports this, and must start fast."""

import ctypes
import os
import sys

SET_DUMPABLE, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 4, 36, 38
_CAPABILITY_VERSION_3 = 0x20080522
OVER_FILES = {"CAP_DAC_OVERRIDE": 1 << 1, "CAP_FOWNER": 1 << 3}  # neither gets past a mount or a Landlock rule
# These have one number on every architecture.
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_LANDLOCK_ASK_VERSION = _LANDLOCK_PATH_BENEATH = 1

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(number: int, *arguments: int | bytes | None) -> int:
    passed = [ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments)]
    return checked(libc.syscall(*passed))


def address_of(data: bytes) -> int:
    """For a structure that points at `data`, which the caller keeps alive."""
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        checked(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def adopt_orphans() -> None:
    """Descendants that lose their parent become our children, so that `setsid` hides none of them."""
    _prctl(_SET_CHILD_SUBREAPER, 1)


def refuse_inspection() -> None:
    """No process of the same user can then open our descriptors or memory through /proc."""
    _prctl(SET_DUMPABLE, 0)


def capabilities() -> int:
    """The first 32 of those that this thread has in effect, as bits."""
    if sys.platform != "linux":
        return 0
    sets = (ctypes.c_uint32 * 6)()
    checked(libc.capget((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), sets))
    return int(sets[0])


def drop_privileges(kept: int = 0) -> None:
    """For this thread and all that it starts, for good. Root loses its capabilities too, but for those `kept`."""
    _prctl(_SET_NO_NEW_PRIVS, 1)
    checked(libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)(kept, kept)))


def capabilities_for(workspace: os.PathLike[str]) -> int:
    """What root needs to work in a folder of another user's, as in a CI container. Anywhere else, none."""
    if os.geteuid() != 0 or os.stat(workspace).st_uid == 0:
        return 0
    return capabilities() & sum(OVER_FILES.values())


def copy_descriptor(pid: int, descriptor: int) -> int:
    """Our own descriptor for a file that another process has open."""
    process = syscall(_PIDFD_OPEN, pid, 0)  # some builds of Python lack os.pidfd_open
    try:
        return syscall(_PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


def landlock_version() -> int:
    """0 where there is no Landlock."""
    try:
        return syscall(_LANDLOCK_CREATE_RULESET, None, 0, _LANDLOCK_ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def landlock_ruleset(attributes: bytes) -> int:
    return syscall(_LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)


def landlock_allow(ruleset: int, rule: bytes) -> None:
    syscall(_LANDLOCK_ADD_RULE, ruleset, _LANDLOCK_PATH_BENEATH, rule, 0)


def enter_landlock(ruleset: int) -> None:
    """Confine this thread and all that it starts. Its privileges must have been dropped."""
    syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0)
