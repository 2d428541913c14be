"""What hooks remember of a conversation and its current turn."""

from collections.abc import Iterable
from typing import NamedTuple

_WRITING_TURNS = 40  # that are remembered apart


class WritingTurn(NamedTuple):
    """A past turn in which the agent may have written a plan or an eval."""

    began_at: float
    ended_at: float
    agreed: bool  # the user's reply to it was a yes


class Unconfirmed(NamedTuple):
    """A draft that has not been adopted since."""

    name: str
    turn: int  # in which it was first named


class Conversation(NamedTuple):
    """What is remembered between hooks. From `began_at` on, the fields are about the current turn."""

    client: str = ""
    turn: int = 0
    prompts: tuple[str, ...] = ()  # the user's last few
    suspended: bool = False
    draft: str | None = None  # the digest of the last setpoint that was put to the user
    draft_turn: int = 0
    agreed: bool = False  # the user has just said yes to it
    unconfirmed: tuple[Unconfirmed, ...] = ()
    writing_turns: tuple[WritingTurn, ...] = ()
    ended_at: float = 0.0  # of the last turn that ended
    last_edited: tuple[str, ...] = ()  # in that turn
    ungated: tuple[str, ...] = ()  # files changed while the gate was closed, until the user is told
    overrun: tuple[str, ...] = ()  # likewise the files of a small change that the shell made too large
    overrun_lines: int | None = None  # None where they could not be counted
    left: tuple[str, ...] = ()  # likewise unmet setpoints that the agent gave up for another
    hook_settings: tuple[tuple[str, int], ...] = ()  # each file that started us when the turn began, and how often
    began_at: float = 0.0
    ran_commands: bool = False
    adopted: bool = False
    drafted: tuple[str, ...] = ()  # plans and evals
    edited: tuple[str, ...] = ()  # other files
    small_files: tuple[str, ...] = ()
    small_lines: int = 0
    counted: str | None = None  # the last call in `small_lines`, as its hook may fire twice
    outgrown: bool = False  # an edit was too much for a small change
    shell_since: float | None = None  # from here on, what commands wrote has yet to be judged
    sent_back: str | None = None  # how the last blocked stop began, until the turn ends
    blocks: int = 0  # since the last progress
    best: int = -1  # the most evals seen passing at a stop

    def next_turn(self, prompt: str, now: float, *, is_yes: bool) -> "Conversation":
        """A yes is for the draft that was named in the turn before it, or else for what was written in that turn."""
        lasting = Conversation(**dict(list(self._asdict().items())[: self._fields.index("began_at")]))
        return lasting._replace(
            turn=self.turn + 1,
            prompts=(*self.prompts[-2:], prompt[:4000] + prompt[4000:][-4000:]),
            agreed=is_yes and (self.shows_draft or self.agreed),  # a hook can fire twice for one prompt
            writing_turns=self._writing_turns(now, agreed=is_yes and not self.shows_draft),
            began_at=now,
        )

    def _writing_turns(self, now: float, *, agreed: bool) -> tuple[WritingTurn, ...]:
        if not self.may_have_drafted:
            return self.writing_turns
        has_stopped = self.has_ended and self.shell_since is None
        turns = [*self.writing_turns, WritingTurn(self.began_at, self.ended_at if has_stopped else now, agreed)]
        if len(turns) > _WRITING_TURNS:
            oldest, next_oldest = turns[:2]
            turns[:2] = [WritingTurn(oldest.began_at, next_oldest.ended_at, oldest.agreed and next_oldest.agreed)]
        return tuple(turns)

    def ended(self, now: float) -> "Conversation":
        """The agent may be woken without a prompt, and is then judged only on what it does from there."""
        told = self._replace(ungated=(), overrun=(), overrun_lines=None, left=())
        settled = told._replace(adopted=False, edited=(), shell_since=None, sent_back=None, blocks=0, best=-1)
        return settled._replace(ended_at=now, last_edited=self.edited)

    def with_draft(self, name: str, digest: str) -> "Conversation":
        unconfirmed = self.unconfirmed
        if not self.is_unconfirmed(name):
            unconfirmed = (*unconfirmed, Unconfirmed(name, self.turn))
        return self._replace(draft=digest, draft_turn=self.turn, agreed=False, unconfirmed=unconfirmed)

    def with_adopted(self, name: str) -> "Conversation":
        unconfirmed = tuple(each for each in self.unconfirmed if each.name != name)
        return self._replace(adopted=True, draft=None, agreed=False, unconfirmed=unconfirmed)

    def is_unconfirmed(self, name: str) -> bool:
        return any(each.name == name for each in self.unconfirmed)

    def prompts_until(self, turn: int) -> tuple[str, ...]:
        later = self.turn - turn
        return self.prompts[: max(len(self.prompts) - later, 0)]

    @property
    def shows_draft(self) -> bool:
        return self.draft is not None and self.draft_turn == self.turn

    @property
    def may_have_drafted(self) -> bool:
        return self.ran_commands or self.shell_since is not None or bool(self.drafted)

    @property
    def has_ended(self) -> bool:
        return self.ended_at >= self.began_at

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
