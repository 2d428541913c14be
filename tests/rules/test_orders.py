import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.rules.gate.orders import is_quoted, read_orders

ORDERS = {
    "done = the form saves": ("statement", "the form saves"),
    "Fix it. Done when `pytest` exits 0": ("statement", "`pytest` exits 0"),
    "Add a login page, done when a wrong password shows an error": ("statement", "a wrong password shows an error"),
    "Fix it; it's done when the form saves": ("statement", "the form saves"),
    "**Definition of done:** the form saves\r\nThanks": ("statement", "the form saves"),
    "Definition of done:\n- it saves\n- it loads\n\nThanks": ("statement", "- it saves - it loads"),
    "fix the form done = it saves a draft": ("statement", "it saves a draft"),
    "make checkout pass": ("make_pass", "checkout"),
    "Can you make the `checkout` suite pass?": ("make_pass", "checkout"),
    "Please get setpoint-evals/shop green.": ("make_pass", "setpoint-evals/shop"),
    "Don't touch the evals, just make shop pass": ("make_pass", "shop"),
    "setpoint: plans/login.md": ("adopt", "plans/login.md"),
    "Some text\n  Setpoint : shop  \nmore": ("adopt", "shop"),
    "`setpoint: off`": ("off", ""),
    "Just a typo. setpoint: OFF": ("off", ""),
    "setpoint: unlock shop": ("unlock", "shop"),
    "setpoint: unlock shop and fix the eval": ("unlock", "shop"),
    "setpoint: off for now": ("off", ""),
    "setpoint: shop please": ("adopt", "shop"),
    "setpoint: 01-shop": ("adopt", "01-shop"),
    "setpoint：shop": ("adopt", "shop"),
    "make sure the shop suite passes": ("make_pass", "shop"),
    "Fix the rounding and make the shop tests pass": ("make_pass", "shop"),
    "Implement refunds to get shop to go green": ("make_pass", "shop"),
    "I need you to make shop pass": ("make_pass", "shop"),
    "Make all of setpoint-evals/x/ pass": ("make_pass", "setpoint-evals/x/"),
    "All evals in setpoint-evals/x/ should pass. Currently they all fail.": ("make_pass", "setpoint-evals/x/"),
    "Every eval under `evals/shop` has to pass before you stop": ("make_pass", "evals/shop"),
    "get everything in shop green": ("make_pass", "shop"),
    "make all the evals in the shop suite pass": ("make_pass", "shop"),
    "Add refunds, and the shop evals should all pass": ("make_pass", "shop"),
    "Don't touch the evals; shop needs to pass.": ("make_pass", "shop"),
    "- all 6 evals in shop must be green": ("make_pass", "shop"),
    "I want the shop suite to pass": ("make_pass", "shop"),
    "修复登录。done＝登录页面返回200": ("statement", "登录页面返回200"),
    "## Definition of done\n- it saves": ("statement", "- it saves"),
    "Done when:\nthe form saves": ("statement", "the form saves"),
    "done = `pytest`": ("statement", "`pytest`"),
    "done = parse(x) returns 3": ("statement", "parse(x) returns 3"),
}
MENTIONS = [
    "What does the checkout suite do?",
    "Why does this make checkout pass?",
    "Don't make checkout pass yet",
    "What would it take to make checkout pass?",
    "What does `setpoint: off` do?",
    "What is done when the job fails?",
    "Tell me when you are done",
    "Logging is only done when the flag is set, which is wrong",
    "```python\ndone = the end\nsetpoint: off\n```",
    "> make checkout pass",
    "while not done:\n    done = step(env)\n    done = True",
    "if done == 3 and more",
    *("I tried to make shop pass yesterday", "Later we'll make shop pass", "Can I make shop pass by deleting x?"),
    *("Is it hard to make shop pass?", "Stop trying to make shop pass", 'The ticket says "make shop pass"'),
    *("heater:\n  setpoint: 21.5", "heater, setpoint: off, temp: 3", "2024-01-01 12:00 pid: setpoint: off"),
    *("Job(id=3, done=False, name='x y')", "task id=4 done=yes took 3s", "const done = items.length > 0"),
    *("state: done = true, count = 3", "The upload is done when the callback fires, but it never does"),
    *("Should all evals in shop pass?", "All evals in shop should pass, right?", "Not all evals in shop need to pass"),
    *("The shop evals should not pass", "The shop evals don't have to pass", "No evals in shop should pass yet"),
    *("All evals in shop pass", "The shop evals should pass already", "The ticket says: all evals in shop must pass"),
    *("If I am right, the shop evals should pass", "checkout must pass the cart on", "login should pass"),
    *("All tests must pass", "It has to pass", "No need to pass", "Don't make all of evals/shop pass"),
]


@pytest.mark.parametrize("between", ["\n", "\n\n", ". ", "; "])
def test_an_unlock_and_a_request_in_one_prompt_are_both_orders(between):
    prompt = f"setpoint: unlock x{between}Fix the typo, then make x pass"
    assert read_orders(prompt) == [("unlock", "x"), ("make_pass", "x")]


def test_only_the_ends_of_a_long_paste_are_read():
    log = "a line\n" * 300
    assert read_orders(f"setpoint: on\n{log}setpoint: off\n{log}make shop pass") == [("on", ""), ("make_pass", "shop")]


@pytest.mark.parametrize(("prompt", "order"), ORDERS.items())
def test_an_order_is_read_as_people_type_it(prompt, order):
    assert read_orders(prompt) == [order]


@pytest.mark.parametrize("prompt", MENTIONS)
def test_a_mention_orders_nothing(prompt):
    assert read_orders(prompt) == []


def test_a_quote_is_whole_words_in_their_order():
    assert is_quoted("FIX the  typo", "Please, fix the typo.")
    assert is_quoted("错别字", "请修正错别字吧")
    assert not any(is_quoted(words, "prefix the typo") for words in ("fix the typo", "typo the", "", "..."))


@given(st.lists(st.sampled_from(list(ORDERS)) | st.text().filter(lambda text: "```" not in text)))
def test_nothing_inside_a_code_block_is_an_order(lines):
    assert read_orders("```\n" + "\n".join(lines) + "\n```") == []


@pytest.mark.parametrize(
    ("prompt", "orders"),
    [
        ("make search pass, and keep scheduled passing", [("make_pass", "search"), ("keep", "scheduled")]),
        ("Make search pass while keeping the old evals green", [("make_pass", "search"), ("keep", "old")]),
        ("make search pass. Don't keep scheduled passing", [("make_pass", "search")]),
        ("make both search and tags pass", [("make_pass", "search"), ("make_pass", "tags")]),
    ],
)
def test_a_prompt_may_name_a_second_suite(prompt, orders):
    assert read_orders(prompt) == orders
