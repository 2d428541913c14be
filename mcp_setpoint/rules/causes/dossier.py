"""The evidence worth keeping while a log streams past: a bounded amount, however long the log is."""

from collections import defaultdict, deque

from mcp_setpoint.rules.causes.evidence import Evidence, Line
from mcp_setpoint.rules.causes.kinds import Role

_KEPT = 12  # of each kind


class Shelves:
    """When a kind's shelf is full its middle goes, so that a flood hides neither its start nor its end."""

    def __init__(self) -> None:
        self._shelves: defaultdict[tuple[str, bool], list[Evidence]] = defaultdict(list)

    def add(self, evidence: Evidence) -> None:
        shelf = self._shelves[evidence.kind.name, evidence.weight < evidence.kind.weight]
        shelf.append(evidence)
        if len(shelf) > _KEPT:
            del shelf[_KEPT // 3]

    def in_order(self) -> list[Evidence]:
        found = (evidence for shelf in self._shelves.values() for evidence in shelf)
        return sorted(found, key=lambda evidence: evidence.number)


class Dossier:
    """In a CI log, only what the failed steps printed counts."""

    def __init__(self) -> None:
        self.death: Evidence | None = None
        self._open = Shelves()
        self._failed = Shelves()
        self._commands: deque[Line] = deque(maxlen=_KEPT)

    def add(self, evidence: Evidence) -> None:
        match evidence.kind.role:
            case Role.STEP_STARTED:
                self._commands.append(evidence.scene.line)
            case Role.STEP_PASSED:
                self._open = Shelves()
            case Role.STEP_FAILED:
                self._close_failed_step(evidence)
            case Role.DEATH:
                self.death = evidence
            case _:
                self._open.add(evidence)

    def evidence(self) -> list[Evidence]:
        """In the order of the log."""
        return self._failed.in_order() or self._open.in_order()

    def _close_failed_step(self, verdict: Evidence) -> None:
        starts = [command.number for command in self._commands if _opened(command, verdict.scene.line)]
        for evidence in [*self._open.in_order(), verdict]:
            if evidence.number > max(starts, default=0):
                self._failed.add(evidence)
        self._open = Shelves()


def _opened(command: Line, verdict: Line) -> bool:
    """Tools echo `$ command` too, so a prompt opens a step only if the verdict quotes it."""
    return not command.message.startswith("$ ") or f'"{command.message[2:40]}' in verdict.message
