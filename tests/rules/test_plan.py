import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_setpoint.rules.plans.criterion import DUMMY, PLACEHOLDER, WISH
from mcp_setpoint.rules.plans.plan import MOST_LINES, Criterion, Plan, Rejected, read_plan

# Each form holds one criterion, whose outcome goes at the @.
FORMS = {
    "heading": "## Acceptance Criteria\n- [ ] #1 @\n## Later\n- Send the newsletter",
    "numbered heading": "### 4.2 ✅ Success criteria *(required)*\n1. **SC-001**: @",
    "underlined heading": "Definition of Done\n---\n* @",
    "subheading": "## Verification\n### By hand\n- @\n### Notes\n- Dana knows the schema",
    "translated heading": "## 受け入れ基準\n- @",
    "heading as item": "## Acceptance criteria\n### AC1: @",
    "heading as title": "## Acceptance criteria\n### AC1: Card payments\n- @",
    "paragraph": "## Validation\n\n_Say what proves the change._\n\n@",
    "introduced list": "## Verification\nThese must hold before release.\n- @",
    "bold label": "**Acceptance Criteria:**\n- @\n\n**Rollout:**\n- Europe goes first",
    "label in a list": "- [ ] Build export\n  - Acceptance:\n    - @\n- [ ] Build import",
    "done when": "- [ ] Build export\n  **Done when:** @\n- [ ] Build import",
    "tag": '<task type="auto">\n  <action>Build export</action>\n  <done>@</done>\n</task>',
    "tagged list": "<success_criteria>\n- @\n</success_criteria>\n<output>Write a summary</output>",
    "nested tag": "<verify>\n\n    <automated>@</automated>\n</verify>",
    "scenario on a line": "1. **Given** a cart, **When** I pay, **Then** @",
    "scenario in lower case": "- Given a cart, when I pay, then @",
    "scenario in bullets": "#### Scenario: Pay\n- **WHEN** I pay\n- **THEN** @",
    "scenario with details": "- **WHEN** I pay\n- **THEN**:\n  - @",
    "bare scenario": "Feature: Pay\n\n  Scenario: Card\n    Given a cart\n    When I pay\n    Then @",
    "fenced scenario": "## Acceptance criteria\n```gherkin\nScenario: Card\n  When I pay\n  Then @\n```",
    "shall": "1. WHEN an order is paid\n   THE shop SHALL ensure @",
    "shall in another language": "1. WHEN支払った時、システムはSHALL @",
    "run": "Run: `pytest`\nExpected: @",
    "fenced run": "Run:\n```bash\npytest\n```\n\nExpected: @",
    "bare command": "```bash\npytest\n```\nExpected: @",
    "label among fields": "**Goal**: Ship\n**Success Criteria** (all true):\n  1. @\n**Plans**: 3 drafted",
    "criterion column": "| # | Criterion | Status |\n|-|-|-|\n| 1 | @ | open |",
    "table in a section": "## Verification\n| ID | Check |\n|-|-|\n| V1 | @ |",
}
REAL = "the receipt lists every item"
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@every_form
def test_each_form_gives_its_one_criterion(form):
    plan = read_plan(form.replace("@", REAL))
    assert [REAL in criterion.text for criterion in plan.criteria] == [True]
    assert plan.rejected == ()


@every_form
@pytest.mark.parametrize(("fake", "why"), [("[the expected outcome]", PLACEHOLDER), ("it works well", WISH)])
def test_each_form_rejects_a_placeholder_or_wish(form, fake, why):
    plan = read_plan(form.replace("@", fake))
    assert plan.criteria == ()
    assert [item.why for item in plan.rejected] == [why]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "## Tasks\n- [ ] Add the export button\n\n**Goal**: Exports finish in 2 s",
        "# Add acceptance criteria to tasks\n- Parse the new field",
        "## Task 3: Validation\n- Add a schema library",
        "## Verification\n<!--\n\n- The receipt prints\n-->",
        "- **WHEN** <!-- trigger -->\n- **THEN** <!-- outcome -->",
        "---\nverification: the receipt prints\n---\n# Title",
        "```markdown\n## Acceptance criteria\n- The receipt prints\n```",
        "When we began, exports were rare.\n\nThen customers grew.",
        "| Criterion | Redis | Postgres |\n|-|-|-|\n| Running cost | high | low |",
        "## Success metrics\n| Metric | Target |\n|-|-|\n| Page load | |",
        "## Verification\n```bash\n# your checks\n[test command]\n```",
        "| Criterion | Test |\n|-|-|\n| AC-1, AC-2, AC-3 | `test_pay.py` |",
        "Run: `make`\n\nThat builds the site.",
    ],
)
def test_text_that_only_resembles_criteria_has_none(text):
    assert read_plan(text).criteria == ()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_items_keep_their_text_and_line_however_the_file_was_saved(mark, line_end):
    text = (
        "---\nid: 7\n---\n## Acceptance criteria\n<!-- two\nlines -->\n"
        "- [ ] The **receipt** keeps `<!--`\n  as typed\n- [ ] Criterion 2\n"
    )
    assert read_plan(mark + text.replace("\n", line_end)) == Plan(
        (Criterion("The receipt keeps `<!--` as typed", 7),), (Rejected("Criterion 2", 9, DUMMY),)
    )


def test_commands_in_a_section_are_a_criterion():
    plan = read_plan("## Verification\n```sh\n# everything\nmake lint\nmake test\n```")
    assert plan.criteria == (Criterion("`make lint`; `make test`", 3),)


@pytest.mark.parametrize("output", ["PASS", "clean.", "0"])
def test_one_word_is_enough_for_the_output_of_a_command(output):
    assert read_plan(f"Run: `make lint`\nExpected: {output}").criteria


@pytest.mark.parametrize(
    ("middle", "said"),
    [
        pytest.param("\n" * MOST_LINES, "more than 20,000 lines", id="long"),
        pytest.param("".join(f"{'  ' * depth}- a\n" for depth in range(31)), "line 33 is nested", id="deep"),
        pytest.param(f"| Criterion {'| a ' * 16}|\n{'|---' * 17}|\n", "line 3 heads a table", id="wide"),
        ("<!-- a note\n", "line 3 opens a comment"),
        ("```python\nx = 1\n", "line 3 opens a comment or a code block"),
    ],
)
def test_a_plan_that_cannot_be_read_to_its_end_says_why(middle, said):
    assert said in read_plan(f"Done when: {REAL}\n\n{middle}\n## Acceptance criteria\n- {REAL}").unread.why


def test_criteria_are_found_below_deep_lists_and_above_what_is_left_open():
    lists = "".join(f"{'  ' * depth}- a\n" for depth in range(30))
    plan = read_plan(f"{lists}\n##\u202fAcceptance\u200b criteria\n- {REAL}\n## Notes\n```\nx = 1")
    assert (plan.criteria, plan.unread) == ((Criterion(REAL, 33),), None)


def test_a_long_scenario_is_read_to_its_last_step():
    [criterion] = read_plan(
        "Given a cart\n" + "And a mug\n" * 30 + "When I pay\nThen I owe 9\nAnd I get 2 mails"
    ).criteria
    assert (criterion.line, criterion.text.endswith("2 mails")) == (1, True)


def test_a_scenario_of_too_many_steps_is_refused_and_not_dropped():
    longest, too_long = (read_plan("Given a cart\n" + "And a mug\n" * mugs + "Then I owe 9") for mugs in (99, 100))
    assert (len(longest.criteria), longest.unread) == (1, None)
    assert too_long.unread.why == "line 1 opens a scenario with more than 100 steps before its Then"


def test_a_parameter_is_a_placeholder_only_without_examples():
    outline = "When I buy <count>\nThen I owe <total>\n"
    assert not read_plan(outline).criteria
    assert read_plan(outline + "Examples:\n| count | total |\n| 2 | 10 |").criteria


FRAGMENTS = sorted({line for form in FORMS.values() for line in form.replace("@", REAL).split("\n")})
plans = st.lists(st.sampled_from(FRAGMENTS) | st.text("ab 1[]{}<>`*|:#-/", max_size=12)).map("\n".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(plans)
def test_any_plan_reads_in_order_the_same_on_windows_and_as_nothing_in_a_comment(text):
    plan = read_plan(text)
    lines = [criterion.line for criterion in plan.criteria]
    assert lines == sorted(lines)
    assert all(1 <= line <= text.count("\n") + 1 for line in lines)
    assert read_plan("\ufeff" + text.replace("\n", "\r\n")) == plan
    assert read_plan(f"<!--\n{text.replace('-->', '')}\n-->") == Plan((), ())


@pytest.mark.parametrize(
    ("text", "manual"),
    [
        *((f"- @ {mark}", [True]) for mark in ("(Manual)", "*(manual)*", "(manual check)", "[manual]")),
        *((f"- {mark} @", [True]) for mark in ("[manual]", "[ ] **Manual:**", "(manual: ask Dana)")),
        ("- The user manual lists @\n- `(manual)` is in @\n- The [manual](m.md) has @", [False] * 3),
        ("- Gears (manual or automatic) are on @\n- Manual entry keeps @", [False] * 2),
        ("### Manual verification\n- @\n#### Safari\n- @\n### Automated verification\n- @", [True, True, False]),
        ("- @\n## Manual testing\n1. @", [False, True]),
        ("**Manual:**\n- @\n\n**Automated:**\n- @", [True, False]),
        ("- @\n**Manual testing:**\n- @\n**Performance:**\n- @", [False, True, False]),
        ("- Manual verification:\n  - @\n- @", [True, False]),
        ("- @ (manual)\n- @", [True, False]),
        ("### Automated and manual verification\n- @\n### User manual\n- @", [False, False]),
        ("### Manual review queue\n- @", [False]),
        ("| Criterion | Verified by |\n|-|-|\n| @ | Manual |\n| @ | eval |", [True, False]),
        ("- **WHEN** I pay\n- **THEN** @ (manual)", [True]),
    ],
)
def test_a_criterion_is_manual_only_where_the_plan_says_so(text, manual):
    plan = read_plan("## Acceptance criteria\n" + text.replace("@", REAL))
    assert [criterion.manual for criterion in plan.criteria] == manual


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("1. **SC-001**: @\n2. @\n- [ ] #3 @\n- S3 holds @", ["SC-001", "2", "#3", None]),
        ("### AC-3: Pay\nGiven a cart\nWhen I pay\nThen @\n### Refunds\n- @", ["AC-3", None]),
        ("**AC-3: Pay**\n- WHEN I pay\n- THEN @", ["AC-3"]),
        ("### Requirement 2\n#### Acceptance criteria\n1. @", ["2.1"]),
        ("AC-1: @\n\n@", ["AC-1", None]),
        ("### M1: Pay\n1. @\n2. @\n### M2: Refund\n1. @", [None, "2", "M2"]),
    ],
)
def test_a_criterion_has_the_plans_own_label(text, labels):
    plan = read_plan("## 4. Acceptance criteria\n" + text.replace("@", REAL))
    assert [criterion.label for criterion in plan.criteria] == labels


STOCK_LINES = "- [ ] All tests pass\n- [ ] No lint errors: `make lint`\n- Code reviewed\n- Documentation updated\n"


@pytest.mark.parametrize(
    ("opening", "kept"),
    [
        ("## Acceptance criteria\n- [ ] [Criterion 1]\n", 0),
        ("# [Feature name]\n## Goal\n[What it does]\n## Definition of done\n", 0),
        ("## Acceptance criteria\n- [ ] Criterion 1\n- [ ] Criterion 2\n", 0),
        (f"## Acceptance criteria\n- [ ] {REAL}\n- [ ] [Criterion 2]\n", 5),
        ("## Acceptance criteria\n- `pytest tests/test_pay.py` passes\n- TBD\n", 5),
        ("# Upgrade Django\nMove the shop to Django 5.\n\nOwner: TBD\n## Definition of done\n", 4),
        ("## Summary\n<!-- what and why -->\n## Definition of done\n", 0),
        ("## Definition of done\n", 4),
    ],
)
def test_stock_lines_count_only_in_a_plan_that_was_filled_in(opening, kept):
    assert len(read_plan(opening + STOCK_LINES).criteria) == kept


FINDS, LEAVES = "A search finds posts by title", "Drafts are left out of results"


@pytest.mark.parametrize("opening", ["## Acceptance criteria\n", "**Done when:**\n", "## Verification\nThese hold.\n"])
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize(
    "marks", ["a) b)", "a. b.", "(1) (2)", "(a) (b)", "i. ii.", "A) B)", "A. B.", "(iv) (v)", "a) c)"]
)
def test_lettered_criteria_are_separate(opening, gap, marks):
    first, second = marks.split()
    plan = read_plan(f"{opening}{first} {FINDS}{gap}{second} {LEAVES}")
    assert [each.text for each in plan.criteria] == [FINDS, LEAVES]


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("- The fee follows clause\n  (b) of the contract", [2]),
        ("- The export holds both\n  (a) the title and\n  (b) the body", [2]),
        ("- The footer says Copyright\n  (c) Acme", [2]),
        ("A. The release is signed by\nJ. Smith\nB. Drafts are left out", [2, 4]),
        ("a) The fee follows clause\n   b) of the contract\nb) Drafts are left out", [2, 4]),
        ("a) A search finds posts\n   - The title is matched\nb) Drafts are left out", [2, 3, 4]),
        ("a. A search finds posts\n   i. by their title\n   ii. by their tags\nb. Drafts are left out", [2, 3, 4, 5]),
        ("```python\na) A search finds posts\nb) Drafts are left out\n```", []),
        ("## Plan\n\nA. Files:\n- search.py\n\nB. Acceptance criteria:\n- Drafts are left out", [8]),
    ],
)
def test_a_mark_starts_a_criterion_only_in_a_list(body, lines):
    assert [each.line for each in read_plan(f"## Acceptance criteria\n{body}").criteria] == lines
