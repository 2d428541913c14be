"""What each applied policy changed. The ledger has the settings of each, and the home that applied it the files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mcp_setpoint.home.applying import copies, sound_copies
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.owner_files import differing
from mcp_setpoint.home.policy_files import CheckedFiles, changed_lines, difference_in, settings_in
from mcp_setpoint.home.resolved import autonomy_policy
from mcp_setpoint.ledger.chain import Event
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import snapshot_after
from mcp_setpoint.rules.autonomy.policy import Promotion
from mcp_setpoint.text import some_of

_MOST_BYTES = 1_000_000  # of the files that are compared, old and new together
_NO_POLICY: dict[str, Any] = {"files": {}, "policy": {}}


@dataclass(frozen=True)
class PolicyChange:
    before: dict[str, Any]  # the two snapshots
    after: dict[str, Any]

    @property
    def is_first(self) -> bool:
        return self.before is _NO_POLICY

    @property
    def files(self) -> list[str]:
        return differing(self.before["files"], self.after["files"])

    def sentences(self) -> list[str]:
        """It reads no file."""
        moves = list(self._moves())
        files = self.files
        if self.is_first:
            return ["The first policy.", *moves]
        if not files:
            return [*moves, "The same files were applied again, and their settings were read differently."]
        if moves and self._only_promotions_differ():
            return moves
        return [*moves, f"Changed {some_of(files, most=3)}."]

    def difference(self, home: Home) -> list[str]:
        """The lines of a diff, with a heading for each file."""
        if not self.files:
            return self._of_all_settings()
        old = {} if self.is_first else sound_copies(home, self.before)
        new = sound_copies(home, self.after)
        sides = ((self.before, old), (self.after, new))
        lines, room = [], _MOST_BYTES
        for name in self.files:
            size = sum(len(kept[name].content) for kept in (old, new) if name in kept)
            if any(name in snapshot["files"] and name not in kept for snapshot, kept in sides):
                lines += self._without_copies(name)
            elif size > room:
                folders = [str(copies(home, snapshot["digest"])) for snapshot, kept in sides if name in kept]
                lines.append(f"{name}: {self._fate(name)} (too much to compare here; see {' and '.join(folders)})")
            else:
                room -= size
                lines += difference_in(name, self.before, old, CheckedFiles(new, self.after["policy"], []))
        return lines

    def _moves(self) -> Iterator[str]:
        was = {} if self.is_first else autonomy_policy(self.before["policy"]).promoted
        now = autonomy_policy(self.after["policy"]).promoted
        for name in differing(was, now):
            if name not in was:
                yield f"Promoted {name}: {_terms(now[name])}."
            elif name not in now:
                yield f"Demoted {name}, which had {_terms(was[name])}."
            else:
                yield f"Changed the promotion of {name} from {_terms(was[name])} to {_terms(now[name])}."

    def _only_promotions_differ(self) -> bool:
        settings = differing(self.before["policy"]["autonomy"], self.after["policy"]["autonomy"])
        return self.files == ["policies/autonomy.toml"] and settings == ["promoted"]

    def _without_copies(self, name: str) -> list[str]:
        heading = f"{name}: {self._fate(name)}"
        stem = name.removeprefix("policies/").removesuffix(".toml")
        if stem not in self.after["policy"]:
            return [f"{heading} (this home has no copy to compare)"]
        settings = self._of_settings(stem)
        shown = "these are its settings in the ledger" if settings else "its settings in the ledger are the same"
        return [f"{heading} (this home has no copy to compare; {shown})", *settings]

    def _of_all_settings(self) -> list[str]:
        lines = []
        for stem in differing(self.before["policy"], self.after["policy"]):
            lines += [f"policies/{stem}.toml: its settings", *self._of_settings(stem)]
        return lines

    def _of_settings(self, stem: str) -> list[str]:
        return changed_lines(settings_in(self.before["policy"].get(stem)), settings_in(self.after["policy"].get(stem)))

    def _fate(self, name: str) -> str:
        if name not in self.before["files"]:
            return "added"
        return "changed" if name in self.after["files"] else "removed"


async def policy_changes(ledger: Ledger, events: Sequence[Event]) -> dict[int, PolicyChange]:
    """For those of the events that applied a policy, by their places in the chain."""
    changes = {}
    async with ledger.reading() as connection:
        for event in events:
            if event.kind == "policy.applied" and (after := await snapshot_after(connection, event.seq)):
                before = await snapshot_after(connection, event.seq - 1)
                changes[event.seq] = PolicyChange(before or _NO_POLICY, after)
    return changes


def _terms(promotion: Promotion) -> str:
    whom = "every agent" if promotion.agents is None else some_of(promotion.agents)
    return f"{promotion.daily_cap} a day for {whom}"
