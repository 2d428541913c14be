"""A conversation is named parts in the code, and one flat object in the journal."""

from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.gate.conversation import Conversation, Unconfirmed, WritingTurn
from mcp_setpoint.site import Site

RECORDS = {"unconfirmed": (Unconfirmed("plans/cart.md", 2),), "writing_turns": (WritingTurn(1.0, 2.0, agreed=True),)}


def with_every_field_set(part, prefix=""):
    """Each to a value of its own, so that a field which is dropped, or shares another's key, shows."""
    values = {}
    for field, default in part._asdict().items():
        if hasattr(default, "_asdict"):
            values[field] = with_every_field_set(default, f"{field}.")
        else:
            values[field] = RECORDS.get(field, prefix + field)
    return part._replace(**values)


def test_every_field_comes_back_from_the_journal(tmp_path):
    conversation = with_every_field_set(Conversation())
    with Site(Home(tmp_path / "home"), tmp_path, "one") as site:
        site.remember(conversation)
        assert site.recall() == conversation
