"""How a type stands after an owner's act on it."""

from mcp_setpoint.autonomy.views.inbox import record_text
from mcp_setpoint.autonomy.views.status import standing_view
from mcp_setpoint.cli.output import say, show
from mcp_setpoint.rules.autonomy.status import Status
from mcp_setpoint.wording import Reader


def show_standing(status: Status, as_json: bool) -> None:
    view = standing_view(status.policy, status.standings[0])
    if as_json:
        show(view, as_json)
    else:
        say("\n  ".join([record_text(view), *view.concerns(Reader.PERSON)]))
    if status.policy.unapplied:
        say(status.policy.unapplied, err=True)
