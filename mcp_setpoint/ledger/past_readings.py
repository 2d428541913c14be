"""What each check has read, for the owner to look at. Outside the chain, and thinned: no grade rests on them."""

from sqlalchemy import delete, func, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.tables import past_readings
from mcp_setpoint.rules.autonomy.grading import JudgedReading
from mcp_setpoint.rules.autonomy.past_readings import MOST_KEPT, PastReading, to_forget
from mcp_setpoint.rules.autonomy.standing import Grade

column = past_readings.c


async def add(writing: Writing, id: str, judged: JudgedReading, *, counts: bool) -> None:
    connection = writing.connection
    kept, last = (await connection.execute(select(func.count(), func.max(column.number)).where(column.id == id))).one()
    reading = PastReading((last or 0) + 1, judged.at, judged.grade, counts, judged.shown or judged.said)
    await connection.execute(insert(past_readings), {"id": id, **reading._asdict()})
    if kept >= MOST_KEPT:
        surplus = to_forget(await of_prediction(connection, id))
        await connection.execute(delete(past_readings).where(column.id == id, column.number.in_(surplus)))


async def of_prediction(connection: AsyncConnection, id: str) -> list[PastReading]:
    """Oldest first."""
    rows = await connection.execute(select(past_readings).filter_by(id=id).order_by(column.number))
    return [PastReading(row.number, row.at, row.grade and Grade(row.grade), row.counts, row.shown) for row in rows]
