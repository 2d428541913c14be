"""A prediction's life, as one table. It knows nothing of who may make a move, or when."""

from enum import StrEnum

from mcp_setpoint.errors import SetpointError


class State(StrEnum):
    REFUSED = "refused"
    PENDING = "pending"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CLEARED = "cleared"
    OPEN = "open"
    TAKEN = "taken"
    FAILED = "failed"
    UNKNOWN = "unknown"
    OVERTAKEN = "overtaken"
    GRADED = "graded"
    DISPUTED = "disputed"
    VOID = "void"


class Move(StrEnum):
    """Each is also the name of the event that records it."""

    APPROVE = "approved"
    REJECT = "rejected"
    WITHDRAW = "withdrawn"  # a clearance, which the owner makes void
    REFER = "referred"  # a clearance from autonomy, which goes to the owner after all
    LAPSE = "lapsed"
    START = "started"
    TAKE = "taken"
    FAIL = "failed"
    LOSE = "lost"  # sight of it: its actuator timed out, or the process that ran it died
    REPORT = "reported"  # by its actuator, after the owner had settled it
    READ = "read"  # a reading that changes something, short of a grade
    MISREAD = "misread"
    DOUBT = "doubted"  # another action may touch its subject
    OVERTAKE = "overtaken"
    RESUME = "resumed"  # the action that overtook it has failed
    GRADE = "graded"
    CONFIRM = "confirmed"
    DISPUTE = "disputed"
    VOID = "voided"


# An action is unknown from the moment it starts, so a crash in mid-action needs no further write.
LIFE: dict[State, dict[Move, State]] = {
    State.PENDING: {Move.APPROVE: State.CLEARED, Move.REJECT: State.REJECTED, Move.LAPSE: State.EXPIRED},
    State.CLEARED: {
        Move.START: State.UNKNOWN,
        Move.TAKE: State.TAKEN,
        Move.REJECT: State.REJECTED,
        Move.WITHDRAW: State.VOID,
        Move.REFER: State.PENDING,
        Move.LAPSE: State.EXPIRED,
    },
    State.UNKNOWN: {
        Move.TAKE: State.TAKEN,
        Move.FAIL: State.FAILED,
        Move.LOSE: State.UNKNOWN,
        Move.DOUBT: State.UNKNOWN,
    },
    State.TAKEN: {
        Move.GRADE: State.GRADED,
        Move.OVERTAKE: State.OVERTAKEN,
        Move.VOID: State.VOID,
        **dict.fromkeys((Move.READ, Move.MISREAD, Move.DOUBT, Move.REPORT), State.TAKEN),
    },
    State.OPEN: {Move.GRADE: State.GRADED, Move.VOID: State.VOID, Move.READ: State.OPEN, Move.MISREAD: State.OPEN},
    State.OVERTAKEN: {
        Move.GRADE: State.GRADED,
        Move.RESUME: State.TAKEN,
        Move.VOID: State.VOID,
        **dict.fromkeys((Move.CONFIRM, Move.READ, Move.MISREAD, Move.DOUBT, Move.REPORT), State.OVERTAKEN),
    },
    State.GRADED: {
        Move.GRADE: State.GRADED,
        Move.CONFIRM: State.GRADED,
        Move.DISPUTE: State.DISPUTED,
        Move.VOID: State.VOID,
        Move.REPORT: State.GRADED,
    },
    State.DISPUTED: {Move.GRADE: State.GRADED, Move.VOID: State.VOID, Move.REPORT: State.DISPUTED},
    # An actuator that reports late overrules the owner's word that nothing happened.
    State.FAILED: {Move.TAKE: State.TAKEN, Move.LOSE: State.UNKNOWN, Move.REPORT: State.FAILED},
    State.VOID: {Move.REPORT: State.VOID},
    State.REFUSED: {},
    State.REJECTED: {},
    State.EXPIRED: {},
}


def after(state: State, move: Move, prediction_id: str) -> State:
    if move not in LIFE[state]:
        allowed = " or ".join(start for start, moves in LIFE.items() if move in moves)
        raise SetpointError(
            f"Prediction {prediction_id} is {state}, so it cannot be {move}; nothing was changed.",
            f"Choose one that is {allowed}.",
        )
    return LIFE[state][move]
