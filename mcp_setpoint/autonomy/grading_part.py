"""The agent's own grades, and what any grade or dispute does to the breaker."""

from mcp_setpoint.autonomy.in_force import policy_in_force
from mcp_setpoint.autonomy.lapses import writing_after_lapses
from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger import breakers, predictions
from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.standings import standing_of
from mcp_setpoint.rules.autonomy.breaker import trips_on_judgement
from mcp_setpoint.rules.autonomy.grading import self_graded
from mcp_setpoint.rules.autonomy.life import Move, State
from mcp_setpoint.rules.autonomy.policy import Policy
from mcp_setpoint.rules.autonomy.prediction import Prediction
from mcp_setpoint.rules.autonomy.request import plain_text
from mcp_setpoint.rules.autonomy.scores import Grade


async def grade_prediction(ledger: Ledger, home: Home, agent: str, id: str, grade: str, evidence: str) -> Prediction:
    if (word := grade.strip().casefold()) not in list(Grade):
        raise unknown("grade", grade, Grade)
    evidence = plain_text(evidence, "evidence", "Say what you saw, and where: the owner reviews it.")
    async with writing_after_lapses(ledger) as writing:
        before = await predictions.find(writing.connection, id)
        if before.filer.agent != agent:
            raise SetpointError(f"Prediction {before.id} is {before.filer.agent}'s.", "Grade only your own.")
        graded = self_graded(before, Grade(word), evidence, writing.now)
        policy = await policy_in_force(writing.connection, home)
        await record_judgement(writing, policy, before, graded, before.filer.actor)
        return graded


async def record_judgement(writing: Writing, policy: Policy, before: Prediction, after: Prediction, actor: str) -> None:
    """A grade or a dispute, in one transaction with the trip that it causes."""
    name, move = after.request.action_type, Move.DISPUTE if after.state is State.DISPUTED else Move.GRADE
    # A regrade tells the owner nothing new if they reset the breaker knowing of the dispute.
    seen = before.state is State.DISPUTED and not await breakers.is_unseen_fault(writing.connection, name, before.id)
    await predictions.record_move(writing, move, before, after, actor)
    if seen or name not in policy.promoted:
        return
    record = (await standing_of(writing.connection, name, policy, writing.now)).record
    if trips_on_judgement(after, record, policy.eligibility):
        await breakers.trip(writing, name, after.id)
