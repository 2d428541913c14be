"""Making a home that hooks rely on. Only `init` and `connect` do."""

from mcp_setpoint.home.home import Home
from mcp_setpoint.journal.journal import Journal


def set_up_home(home: Home) -> None:
    """Also closes one that was left open to other users, and replaces a journal that is lost."""
    home.make_folder()
    with Journal(home, anew_if_lost=True):
        home.mark_set_up()
