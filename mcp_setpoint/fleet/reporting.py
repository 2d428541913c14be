"""An agent reports an item. Only what is measured of it is kept."""

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.fleet.declared import require_fleet
from mcp_setpoint.ledger import fleet as store
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.rules.fleet.fleet import Fleet, Item

AGENTS_PER_REPORTER = 200  # an agent's name is its own word, so one caller's reports are limited in all too


async def report_activity(
    ledger: Ledger, reporter: str, agent: str, channel: str, text: str, self_referential: bool | None, error: bool
) -> tuple[Fleet, Item]:
    for what, name in {"agent": agent, "channel": channel}.items():
        if not name.strip() or not name.isprintable() or len(name) > 200:
            raise SetpointError(f"{name[:40]!r} cannot name the {what}.", "Give one line of up to 200 characters.")
    if not text.strip() and self_referential is None:
        raise SetpointError("The text is empty.", "Give the item's text, or say whether it is self_referential.")
    async with ledger.reading() as connection:
        fleet = await require_fleet(connection)
    item = Item(ledger.clock(), agent.strip(), channel, text, self_referential, error)
    item = item._replace(self_referential=fleet.is_self_referential(item))
    async with ledger.writing() as writing:
        own, all_told = await store.reports_in_last_minute(writing, reporter, item.agent)
        if own >= fleet.reports_per_minute or all_told >= AGENTS_PER_REPORTER * fleet.reports_per_minute:
            problem = f"This report was not counted: the limit is {fleet.reports_per_minute} a minute for each agent."
            raise SetpointError(problem, "Report each finished item once, and wait a minute.")
        await store.add_report(writing, reporter, item)
    return fleet, item
