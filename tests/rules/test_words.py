import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.rules.gate.words import Meaning, meaning_of, means_failing_tests

FINDINGS = "I found three issues:\n1. `parse()` drops the last row.\n2. The cache is stale.\n3. Uploads are unbounded."
OFFER = "Shall I add retries?"
REPORT = "I added the `--json` flag to cli.py, and documented it in the README."
NOTHING = ["", "done", "What should be nicer?", "Which part of the dashboard do you mean, and how would we know?"]


def cases(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(" | ")]


REQUESTS = cases("""
    add a dark mode toggle | can you add a --json flag? | make the header sticky | change 5 to 10 | /review
    fix the crash on startup | fix the lint errors | fix the failing test | make test_login pass | set up eslint
    clean up parse_args | make the search faster than 200 ms | the save button does nothing when the title is empty
    don't log passwords | skip empty lines in the importer | add a flag and make sure the tests pass | the colours
    no, use a dict instead | no use a dict instead | no, the export still returns 500 | ok, now write the changelog
    the backend is in ../server | fix the failing build
    mejora el formulario | no funciona el botón de guardar | 修复登录页面 | refactor この関数 | nein, nimm ein Dict
""")
WISHES = cases("""
    make it nicer | fix the form so it saves correctly | Can you tidy the repo? | spruce it up | ok now make it prettier
    The editor is clunky. Do something. | how could we improve the onboarding? | we need a more modern look
    just make it work | add whatever is missing | no, make it nicer | rework the user settings page, please!
    make it 10x better | make the app sing | take a stab at the search | improve the log output
    the modal looks off | better error messages, please | zhuzh the layout
""")
REFUSALS = cases("""
    no | No, not like that. | don't | that's wrong | still broken | yeah, no | yes but not yet | hell no | 👎 | nein
    нет, не так | 不要 | non, pas comme ça | no, don't rewrite the parser | not now, leave auth.py alone | keep it as is
    I'd rather not | no need to change config.toml | don't do 1 and 3 | that's overkill | yeah, that's overkill
    bad idea | start over | I'm good, thanks | I'll do it | no, the old parser is fine | yes, but don't write code
    yeah, don't rewrite the parser | go ahead. Actually no, wait | no, rewriting the parser is overkill | don't fix them
    noooo | sure, but not today | ja, aber nicht so | stop rewriting the parser | it's still failing | neither option
    no, auth.py is off limits | let me check first
""")
AGREEMENTS = cases("""
    yes | ok | 👍 | да | go ahead | continue | do 1 and 3 | option B | A | the second one | both | fix them all
    no problem, go ahead | yes, but make it nicer | yes, but don't touch auth.py | do 1 and 3, skip 2
""")


@pytest.mark.parametrize("said", ["", REPORT])
@pytest.mark.parametrize("prompt", REQUESTS)
def test_a_prompt_that_names_something_is_a_request_in_any_language(prompt, said):
    assert meaning_of(prompt, said) is Meaning.REQUEST


@pytest.mark.parametrize("said", ["", FINDINGS, REPORT])
@pytest.mark.parametrize("prompt", WISHES)
def test_a_wish_is_one_whatever_the_agent_said(prompt, said):
    assert meaning_of(prompt, said) is Meaning.WISH


@pytest.mark.parametrize("said", ["", FINDINGS, OFFER])
@pytest.mark.parametrize("prompt", REFUSALS)
def test_a_refusal_opens_nothing(prompt, said):
    assert meaning_of(prompt, said) is Meaning.CONTINUATION


@pytest.mark.parametrize("prompt", AGREEMENTS)
def test_a_reply_can_take_up_what_the_agent_said(prompt):
    assert meaning_of(prompt, FINDINGS) is meaning_of(prompt, OFFER) is Meaning.AGREEMENT


@pytest.mark.parametrize("said", NOTHING)
@pytest.mark.parametrize("prompt", ["yes", "continue", "go ahead", "do it"])
def test_a_yes_to_nothing_concrete_adds_nothing(prompt, said):
    assert meaning_of(prompt, said) is Meaning.CONTINUATION


@pytest.mark.parametrize("prompt", ["fix these issues", "fix all the issues", "fix the bugs", "fix the cache"])
def test_fixing_is_an_agreement_only_after_findings(prompt):
    assert meaning_of(prompt, FINDINGS) is Meaning.AGREEMENT
    assert meaning_of(prompt, REPORT) is meaning_of(prompt, "") is Meaning.WISH


@pytest.mark.parametrize("prompt", ["", " \n", "thanks!", "great, thanks", "nice work", "what do you think?", "ok?"])
def test_thanks_and_bare_questions_add_nothing(prompt):
    assert meaning_of(prompt, REPORT) is Meaning.CONTINUATION


@pytest.mark.parametrize("prompt", ["why does /login return 500?", "explain the cache", "do the tests pass?"])
def test_a_question_only_asks_to_be_told(prompt):
    assert meaning_of(prompt, REPORT) is Meaning.QUESTION


def test_it_names_something_only_once_the_agent_has_spoken():
    assert meaning_of("make it sparkle", "") is Meaning.WISH
    assert meaning_of("make it optional", REPORT) is Meaning.REQUEST


def test_a_short_answer_to_the_agents_question_is_a_request():
    assert meaning_of("it's Postgres", "Which database do you use?") is Meaning.REQUEST


@pytest.mark.parametrize(
    "prompt",
    cases("""
        make the tests pass | get CI green | Can you fix the failing tests? | The tests are red. Please fix them.
        make `npm test` pass again
    """),
)
def test_asking_for_all_the_tests_to_pass_is_known(prompt):
    assert meaning_of(prompt, "") is Meaning.FAILING_TESTS


@pytest.mark.parametrize(
    "prompt",
    cases("""
        don't make the tests pass | why are the tests failing? | should the tests pass? | make the test pass
        make the auth tests pass | the tests pass | make the tests fail | run the tests
    """),
)
def test_other_talk_of_tests_does_not_ask_for_that(prompt):
    assert meaning_of(prompt, "") is not Meaning.FAILING_TESTS


@pytest.mark.parametrize("statement", cases("pytest passes | all tests pass | CI is green | `go test ./...` passes"))
def test_a_statement_can_mean_the_failing_tests(statement):
    assert means_failing_tests(statement)


@pytest.mark.parametrize(
    "statement",
    cases("""
        test_login passes | pytest tests/test_api.py passes | the tests pass and the page loads | the test passes
        the new tests pass | the tests do not pass | pytest
    """),
)
def test_a_statement_that_asks_for_more_or_less_does_not(statement):
    assert not means_failing_tests(statement)


@given(st.sampled_from(["no", "No.", "nope,", "don't.", "not yet,"]), st.sampled_from(AGREEMENTS) | st.text())
def test_nothing_that_starts_with_a_refusal_is_an_agreement(refusal, rest):
    assert meaning_of(f"{refusal} {rest}", FINDINGS) is not Meaning.AGREEMENT


@pytest.mark.parametrize("piece", ["make it nicer ", "a", " ", "?\n"])
def test_a_huge_paste_is_judged_at_once(piece):
    paste = "x" + piece * (1_000_000 // len(piece)) + "x"
    started = time.process_time()
    assert meaning_of(paste, FINDINGS) is Meaning.REQUEST
    assert not means_failing_tests(paste)
    assert time.process_time() - started < 2
