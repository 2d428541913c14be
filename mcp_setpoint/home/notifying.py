"""The settings for notifications, from an applied policy."""

from typing import Any

from mcp_setpoint.rules.autonomy.due import parse_duration
from mcp_setpoint.rules.notify import Channel, Kind, Notifying


def notifying_of(snapshot: dict[str, Any] | None) -> Notifying:
    if not snapshot or not (table := snapshot["policy"].get("notify")):
        return Notifying()
    channels = table["channels"].items()
    return Notifying(
        tuple(Channel(name, each["secret"], frozenset(map(Kind, each["kinds"]))) for name, each in channels),
        table["console"],
        parse_duration(table["at_most_every"]) or Notifying.at_most_every,
        parse_duration(table["give_up_after"]) or Notifying.give_up_after,
    )
