"""A run with --no-sandbox could have written the journal, so it proves nothing for an agent."""

from tests.gate.test_lineage import SETPOINT, client  # noqa: F401 - fixtures
from tests.suites import make_suite, put, set_policy


def test_it_is_never_done_for_a_conversation_and_ends_no_lock(chat, cli):
    chat.says("make shop pass")
    chat.writes("state", "green\n")
    report = cli("run", "--no-sandbox", "--json").json
    assert (report["green"], report["done"], chat.calls("get_report")["done"]) == (True, False, False)
    assert "--no-sandbox" in chat.stops().block
    assert "locked" in chat.writes("setpoint-evals/shop/02-easy/test.sh")
    assert chat.calls("run_evals")["done"]


def test_for_the_users_own_setpoint_it_counts_only_from_the_user(client, cli, workspace):  # noqa: F811
    make_suite(workspace, {"a": "true"})
    cli("gate", "--suite", "shop")
    client.says("carry on")
    assert "NOT DONE setpoint-evals/shop: 1/1 passed" in client.runs_script(f"{SETPOINT} run --no-sandbox")
    assert cli("report", "--json").json["done"] is False
    assert cli("run", "--no-sandbox", "--json").json["done"]


def test_where_the_owner_has_turned_confinement_off_it_counts(chat, cli):
    set_policy(cli, chat.places.home.root, code='[evals]\nsandbox = "off"')
    chat.says("make shop pass")
    put(chat.root, "state", "green\n")
    cli("run", "--no-sandbox")
    assert chat.calls("get_report")["done"]
