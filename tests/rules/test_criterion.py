import pytest

from mcp_setpoint.rules.plans.criterion import DUMMY, EMPTY, PLACEHOLDER, PROMPT, WISH, why_not_checkable

CHECKABLE = [
    "tests pass",
    "the form saves",
    "CI is green",
    "it compiles",
    "lint is clean",
    "login works",
    "no errors",
    "the response is 200",
    "p95 < 200 ms and throughput > 50/s",
    "`make check`",
    "`show <id>` prints `[ok]`",
    "- [x] The page matches [the mock-up](mock.png)",
    "sorting [3, 1] gives [1, 3]",
    "GET /orders/{id} returns {id, total}",
    "app/[slug]/page.tsx exists",
    "the error names <file> and its line number on stderr",
    "no TODO comments remain in src",
    "the todo list shows newest first",
    "Improve start-up to under 2 s",
    "an expired token is correctly rejected",
    "List view shows archived orders",
    "die Tests laufen durch",
    "форма сохраняется",
    "测试通过",
    "फ़ॉर्म सहेजा जाता है",
]
FAULTS = {
    EMPTY: ["", " \n", "...", "- [ ]", "**AC-1**:"],
    PLACEHOLDER: [
        "TBD",
        "todo",
        "To be added later",
        "No acceptance criteria defined",
        "TODO: write these",
        "Latency stays under TBD",
        "[expected outcome]",
        "[期待される結果]",
        "The exporter SHALL write every invoice row to {OUTPUT_PLACE}",
        "Invoices are kept for [NEEDS CLARIFICATION: how long]",
        "Criterion 1: <a falsifiable condition>",
        '[A metric, e.g., "cut [X] by 50%"]',
        "`[test command]` passes",
        "Errors fall by X%",
    ],
    PROMPT: ["How do we know it is done?", "Describe how you will verify this", "Add your criteria here"],
    DUMMY: ["Criterion 1", "First criterion", "N/A", "None", "done", "All acceptance criteria met", "Speed"],
    WISH: [
        "it works",
        "make it better",
        "Everything works as expected",
        "Search works correctly",
        "Improve the error messages",
        "The UI is fast and intuitive",
        "Better onboarding for teams, guests, admins and partners",
    ],
}


@pytest.mark.parametrize("text", CHECKABLE)
def test_a_real_criterion_passes_however_short_and_in_any_language(text):
    assert why_not_checkable(text) is None


@pytest.mark.parametrize(("text", "why"), [(text, why) for why, texts in FAULTS.items() for text in texts])
def test_anything_else_is_refused_with_its_fault(text, why):
    assert why_not_checkable(text) == why
