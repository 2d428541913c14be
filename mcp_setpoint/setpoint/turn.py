"""What hooks remember of a conversation and its current turn."""

from collections.abc import Iterable
from typing import NamedTuple


class Conversation(NamedTuple):
    """What is remembered between hooks. From `began_at` on, the fields are about the current turn."""

    client: str = ""
    turn: int = 0
    prompts: tuple[str, ...] = ()  # the user's last few
    suspended: bool = False
    draft: str | None = None  # the digest of a setpoint that awaits the user
    draft_turn: int = 0
    ended_at: float = 0.0  # of the last turn that ended
    last_edited: tuple[str, ...] = ()  # in that turn
    ungated: tuple[str, ...] = ()  # files changed while the gate was closed, until the user is told
    began_at: float = 0.0
    adopted: bool = False
    drafted: tuple[str, ...] = ()  # plans and evals
    edited: tuple[str, ...] = ()  # other files
    small_files: tuple[str, ...] = ()
    small_lines: int = 0
    counted: str | None = None  # the last call in `small_lines`, as its hook may fire twice
    outgrown: bool = False  # an edit was too much for a small change
    shell_since: float | None = None  # the first command that may have written, since the gate last opened
    left: tuple[str, ...] = ()  # unmet setpoints that the agent gave up for another
    sent_back: str | None = None  # how the last blocked stop began, until the turn ends
    blocks: int = 0  # since the last progress
    best: int = -1  # the most evals seen passing at a stop

    def next_turn(self, prompt: str, now: float) -> "Conversation":
        prompts = (*self.prompts[-2:], prompt[:4000] + prompt[4000:][-4000:])
        lasting = Conversation(**dict(list(self._asdict().items())[: self._fields.index("began_at")]))
        return lasting._replace(turn=self.turn + 1, prompts=prompts, began_at=now)

    def ended(self, now: float) -> "Conversation":
        """The agent may be woken without a prompt, and is then judged only on what it does from there."""
        settled = self._replace(adopted=False, edited=(), ungated=(), left=(), sent_back=None, blocks=0, best=-1)
        return settled._replace(ended_at=now, last_edited=self.edited)

    @property
    def awake_since(self) -> float:
        return max(self.began_at, self.ended_at)

    @property
    def has_worked(self) -> bool:
        """Unlike a turn that only answers a question."""
        return self.adopted or bool(self.edited)

    def is_echo(self, prompt: str) -> bool:
        """Some clients hand a blocked stop's reason back as if the user had typed it."""
        return self.sent_back is not None and self.sent_back in prompt

    def sent_back_again(self, passing: int) -> "Conversation":
        return self._replace(blocks=1 if passing > self.best else self.blocks + 1, best=max(self.best, passing))


MOST_BLOCKS = 3  # without progress


def joined(known: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*known, *more)))
