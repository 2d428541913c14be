import time

import pytest
import time_machine
from mcp import Client
from mcp.types import ElicitResult

from mcp_setpoint.server.app import build_server
from mcp_setpoint.server.backend import Backend
from tests.suites import make_suite, put, set_policy

PLAN = "## Acceptance criteria\n- Saving an empty form shows an error\n"
STATEMENT = "saving an empty form shows an error"


def test_a_closed_gate_denies_code_but_not_plans_evals_prose_tests_or_other_folders(chat, tmp_path):
    assert "closed" in chat.says("Hello").context
    assert "the user's yes will open it" in chat.writes("src/form.py")
    for path in ("plans/run.sh", "requirements.txt", "docs/conf.py", "docs/requirements.txt", "src/license.py"):
        assert chat.writes(path)
    prose = ("README.md", "LICENSE", "docs/a.txt", "src/a.rst", "plan.md", ".opencode/plans/a.md")
    tests = ("tests/helpers.py", "src/test_a.py", "src/a.spec.ts", "a_test.go")
    for path in ("plans/form.md", "setpoint-evals/form/01/test.sh", tmp_path / "elsewhere.txt", *prose, *tests):
        assert not chat.writes(path)


def test_a_link_into_the_workspace_and_a_cd_out_of_it_open_nothing(chat, tmp_path):
    chat.says("Hello")
    (tmp_path / "link").symlink_to(chat.root)
    (chat.root / "tests").symlink_to(".")
    assert chat.writes(tmp_path / "link/a.py")
    assert chat.writes("tests/b.py")
    assert chat.writes("a.py", cwd=str(tmp_path / "user"))


@pytest.mark.parametrize("prompt", [f"done = {STATEMENT}", "make shop pass", "setpoint: shop", "setpoint: plans/p.md"])
def test_the_users_order_opens_the_gate_for_that_conversation_only(chat, prompt):
    put(chat.root, "plans/p.md", PLAN)
    assert "open" in chat.says(prompt).context
    assert not chat.writes("a.py")
    assert chat.calls("check_gate")["setpoint"]["source"] == "user"
    other = chat.another()
    other.says("Hello")
    assert other.writes("a.py")
    assert not other.calls("check_gate")["open"]


def test_an_order_that_cannot_be_followed_is_answered(chat):
    assert "Did you mean 'shop'" in chat.says("setpoint: shpo").notice
    assert "Did you mean 'shop'" in chat.says("make shpo pass").notice
    assert "No setpoint was adopted" in chat.says("done = it works").notice
    assert chat.writes("a.py")
    assert chat.says("make the build pass").notice is None


def test_the_user_can_suspend_the_gate_but_not_the_guards(chat):
    chat.says("setpoint: off")
    chat.says("Hello")
    assert (chat.writes("a.py"), chat.calls("check_gate")["open"]) == (None, True)
    assert chat.writes(".claude/settings.json")
    chat.says("setpoint: on")
    assert chat.writes("a.py")


def test_with_explicit_words_a_request_allows_only_a_small_change_that_quotes_it(chat, cli):
    set_policy(cli, chat.places.home.root, code='gate.words = "explicit"')
    put(chat.root, "a.py", "teh\n" + "line\n" * 500)
    chat.says("Please fix the typo in a.py.")
    chat.hook("PostToolUse", tool_name="ExitPlanMode", tool_input={"plan": PLAN}, tool_response={"plan": PLAN})
    assert all(way in chat.writes("a.py") for way in ("check_gate", "done =", "plans/"))
    assert chat.calls("check_gate", done_when="fix the typo")["setpoint"]["kind"] == "small_change"
    assert not chat.writes("a.py", "the\n" + "line\n" * 500)
    assert not chat.writes("b.py", "x\n" * 19)
    assert "more than a small change" in chat.writes("b.py", "x\n" * 20)
    assert chat.stops() == (None, None, None)
    chat.says("Thanks. And the form?")
    assert "closed" in chat.writes("a.py")


def test_a_small_change_cannot_be_renewed_into_a_large_one(chat, cli):
    set_policy(cli, chat.places.home.root, code='gate.words = "explicit"')
    chat.says("Make sure that saving an empty form shows an error")
    for name in "ab":
        chat.calls("check_gate", done_when=STATEMENT)
        assert not chat.writes(name)
    chat.calls("check_gate", done_when=STATEMENT)
    assert chat.writes("c")
    assert chat.calls("check_gate", done_when=STATEMENT)["draft"]
    assert chat.writes("c")
    chat.says("yes")
    assert chat.calls("check_gate", done_when=STATEMENT)["setpoint"]["kind"] == "statement"
    assert not chat.writes("c")


def test_a_statement_that_the_user_never_typed_waits_for_their_turn(chat):
    chat.says("Hello")
    for _ in range(2):
        assert not chat.calls("check_gate", done_when=STATEMENT)["open"]
    assert chat.writes("a.py")
    chat.says("ok")
    assert chat.calls("check_gate", done_when=STATEMENT)["open"]


@pytest.mark.parametrize("through_shell", [False, True])
def test_a_plan_written_in_this_turn_is_a_draft_until_named_again_unchanged(chat, through_shell):
    chat.says("Hello")
    chat.runs("./write-plan")
    (put if through_shell else lambda _, *both: chat.writes(*both))(chat.root, "plans/p.md", PLAN)
    assert "wrote it" in chat.calls("check_gate", plan="plans/p.md")["draft"]["why"]
    chat.says("ok")
    chat.writes("plans/p.md", PLAN.replace("an error", "a page"))
    assert not chat.calls("check_gate", plan="plans/p.md")["open"]
    chat.says("ok")
    assert chat.calls("check_gate", plan="plans/p.md")["open"]


def test_a_green_suite_is_a_draft_unless_the_user_named_it(chat):
    make_suite(chat.root, {"01": "true"}, suite="old")
    chat.says("Hello")
    chat.calls("run_evals", suite="old")
    assert "green" in chat.calls("check_gate", suite="old")["draft"]["why"]
    assert chat.calls("check_gate", suite="shop")["open"]
    other = chat.another()
    other.says("Refactor, and keep the old suite as it is")
    assert other.calls("check_gate", suite="old")["open"]


def test_the_command_line_is_no_way_round_a_draft(chat, cli):
    chat.says("Hello")
    assert not chat.runs(f"mcp-setpoint gate --done-when '{STATEMENT}'")
    assert cli("gate", "--done-when", STATEMENT).status == 1
    assert chat.writes("a.py")
    assert cli("gate", "--done-when", STATEMENT).status == 0  # in the user's own terminal, where no hook fires
    assert not chat.writes("a.py")


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("agrees", [True, False])
async def test_the_user_can_confirm_a_draft_through_the_client(chat, mode, agrees):
    async def answer(_, request):
        assert STATEMENT in request.message
        return ElicitResult(action="accept", content={"confirm": agrees})

    chat.says("Hello")
    chat.uses("mcp__setpoint__check_gate", {"done_when": STATEMENT})
    async with Client(build_server(Backend(chat.places), {"code"}), mode=mode, elicitation_callback=answer) as client:
        gate = (await client.call_tool("check_gate", {"done_when": STATEMENT})).structured_content
    assert (gate["open"], not chat.writes("a.py")) == (agrees, agrees)
    assert chat.another().writes("a.py")


def test_the_policy_can_allow_drafts(chat, cli):
    set_policy(cli, chat.places.home.root, code='gate.drafts = "allow"')
    chat.says("Hello")
    assert chat.calls("check_gate", done_when=STATEMENT)["open"]


@pytest.mark.parametrize(("mode", "told"), [("warn", True), ("off", False)])
def test_the_policy_can_soften_the_gate(chat, cli, mode, told):
    set_policy(cli, chat.places.home.root, code=f'gate.mode = "{mode}"')
    chat.says("Hello")
    assert not chat.writes("a.py")
    assert ("a.py" in (chat.stops().notice or "")) == told


def test_the_briefing_holds_every_part_within_its_size(chat, cli):
    set_policy(cli, chat.places.home.root, code=f"rules = {[f'rule{n} ' + 'x' * 400 for n in range(6)]}")
    for n in range(5):
        chat.calls("note_lesson", text=f"lesson{n} " + "y" * 200)
    chat.says("make shop pass")
    for n in range(3):
        chat.writes("attempt", str(n))
        chat.calls("run_evals")
    context = chat.says("go on").context
    assert len(context) <= 1200
    assert all(part in context for part in ("open", "shop", "1/2 passed", "stalled", "rule0", "rule5", "lesson4"))


def test_a_hook_that_fires_twice_counts_an_edit_once(chat):
    chat.says("Tidy it up")
    chat.calls("check_gate", done_when="Tidy it up")
    edit = {"file_path": "a.py", "content": "x\n" * 15}
    assert [chat.uses("Write", edit, tool_use_id="same") for _ in range(2)] == [None, None]
    assert chat.uses("Write", edit)


def test_a_second_gate_command_in_a_line_cannot_pass_for_the_users(chat):
    assert "of its own" in chat.runs(f"mcp-setpoint gate; mcp-setpoint gate --done-when '{STATEMENT}'")


@pytest.mark.parametrize(("speaks_again", "status"), [(False, 1), (True, 0)])
def test_a_call_that_the_user_is_slow_to_allow_is_still_the_agents(chat, cli, speaks_again, status):
    chat.says("Hello")
    chat.runs(f"mcp-setpoint gate --done-when '{STATEMENT}'")
    with time_machine.travel(time.time() + 3600):
        if speaks_again:  # so they refused the call, and the next is their own
            chat.says("No, I will do that")
        assert cli("gate", "--done-when", STATEMENT).status == status


def test_an_order_is_followed_behind_any_number_that_name_nothing(chat):
    assert "open" in chat.says("".join(f"make job{n} pass\n" for n in range(30)) + "make shop pass").context


@pytest.mark.parametrize(
    "prompt",
    [f"done = {STATEMENT} {'and a hint ' * 300}", "done when:\n" + f"- {STATEMENT}\n" * 500],
    ids=["a long line", "a long list"],
)
def test_a_statement_is_never_adopted_in_part(chat, prompt):
    assert "too long" in chat.says(prompt).notice
    assert chat.writes("a.py")


def test_a_plan_keeps_every_criterion(chat):
    put(chat.root, "plans/p.md", PLAN + "".join(f"- Saving form {n} shows an error\n" for n in range(250)))
    chat.says("setpoint: plans/p.md")
    assert chat.calls("check_gate")["setpoint"]["criteria_total"] == 251


def test_rules_that_do_not_fit_in_the_briefing_are_counted(chat, cli):
    set_policy(cli, chat.places.home.root, code=f"rules = {[f'rule{n}' for n in range(15)]}")
    assert "3 more rules" in chat.says("Hello").context


def test_a_plan_too_large_to_be_read_whole_is_not_adopted_in_part(chat):
    put(chat.root, "plans/p.md", f"{PLAN}\n{'x' * 5_000_000}\n\n{PLAN}")
    assert "4 MB or more" in chat.says("setpoint: plans/p.md").notice
    assert chat.writes("a.py")


def test_the_user_hears_of_a_lock_that_matches_nothing(chat):
    put(chat.root, "setpoint-evals/shop/suite.toml", 'lock = ["chekcs/**"]')
    assert "lock nothing: chekcs/**" in chat.says("make shop pass").notice


def test_lines_that_cannot_be_counted_are_no_small_change(chat):
    put(chat.root, "big.py", f"first = 1\n# {'x' * (4 << 20)}\n" + "teh\n" * 50)
    chat.says("make it nicer")
    edit = {"file_path": str(chat.root / "big.py"), "new_string": "the"}
    assert not chat.uses("Edit", edit | {"old_string": "first"})
    assert "big.py is 4 MB or more" in chat.uses("Edit", edit | {"old_string": "teh", "replace_all": True})


@pytest.mark.parametrize("padding", ["a line\n" * 201, "a word " * 300], ids=["many lines", "a long line"])
def test_an_order_in_the_part_of_a_prompt_that_is_not_read_is_not_dropped_in_silence(chat, padding):
    assert chat.says(f"{padding}. Nothing here. {padding}").notice is None
    assert "was not followed" in chat.says(f"{padding}. Make shop pass. {padding}").notice
