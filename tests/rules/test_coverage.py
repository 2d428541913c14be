import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_setpoint.rules.evals.metadata import Covers, Metadata
from mcp_setpoint.rules.evals.readme import read_metadata
from mcp_setpoint.rules.plans.coverage import coverage
from mcp_setpoint.rules.plans.plan import read_plan
from mcp_setpoint.rules.plans.stubs import stubs_for

PLAN = """\
## Acceptance criteria
- [ ] **AC-1**: A draft is visible to staff and only to its author.
- [ ] AC-2: `GET /posts` returns "no posts" for an empty_blog
- [ ] [AC-10] A post is not shown to guests
- SC-001 The list loads in < 1.5 s
- FR-2.1 — 草稿は保存される
- AC-4: The editor is intuitive
- UTF-8 titles are kept

### AC-3: Card payments
- **WHEN** I pay
- **THEN** the receipt prints

## Verification
| ID | Criterion | How to verify | Status |
|-|-|-|-|
| V1 | The feed lists ten posts | `curl /feed` | open |

1. `blog -v` prints the log
2. `blog -V` prints the log
3. The feed is valid XML

## Definition of done
1. The feed is valid XML
- [ ] #7 The sitemap lists every post
"""


def covered(plan_text, readme):
    """The lines of the criteria that the README covers, and why any of its lines is a stray."""
    plan = read_plan(plan_text)
    found = coverage(plan.criteria, {"eval": read_metadata(readme).covers}, plan.rejected)
    return [criterion.line for criterion, evals in found.evals.items() if evals], [each.why for each in found.strays]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("a DRAFT is  *visible* to staff and only to its author", [2]),
        ("- [x] “A draft is visible to staff and only to its author.”", [2]),
        ("4. GET /posts returns ‘no posts’ for an `empty_blog`", [3]),
        ("A draft is visible to staff\nand only to its author", [2]),
        ("AC-1\nIt signs in twice.", [2]),
        *((label, [2]) for label in ("AC-1", "ac1", "**AC-1**:", "[AC-1]", "`AC-01`", "AC 1")),
        *((labels, [2, 4]) for labels in ("AC-1, AC-10", "AC-1 and AC-10", "AC-1 AC-10", "**AC-1** · **AC-10**")),
        ("SC-001", [5]),
        ("The list loads in <1.5s", [5]),
        ("FR-2.1", [6]),
        ("草稿は保存される。", [6]),
        ("AC-2: returns no posts", [3]),
        *((text, [11]) for text in ("AC-3", "AC-3: Card payments", "When I pay, then the receipt prints")),
        *((text, [17]) for text in ("V1", "The feed lists ten posts", "V1: The feed lists ten posts")),
        *((text, [20]) for text in ("2", "#2", "criterion 2", "`blog -V` prints the log")),
        *((text, [21, 24]) for text in ("The feed is valid XML", "3")),
        *((text, [25]) for text in ("#7", "#7 The sitemap lists every post", "AC-9: The sitemap lists every post")),
    ],
)
def test_a_criterion_is_named_by_its_words_or_its_label(text, lines):
    assert covered(PLAN, f"**Covers**: {text}") == (lines, [])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("A draft is visible to staff", 'nearest is "AC-1: A draft is visible to staff and only'),
        ("AC-1: A draft is visible to staff", "not what the plan says under AC-1"),
        ("AC-10: shown to guests", "not what the plan says"),
        ("AC-1 (partly)", "not what the plan says"),
        ("AC-2: A post is not shown to guests", "line 4 of the plan, which is not AC-2"),
        ("AC-11: A post is not shown to guests", "which is not AC-11"),
        *((text, "matches no criterion") for text in ("The list loads in > 1.5 s", "The list loads in < 15 s")),
        *((text, "matches no criterion") for text in ("titles are kept", "UTF-16 titles are kept", "UTF-8")),
        *((text, "one of the plan's labels: AC-1") for text in ("AC-100", "FR-21", "FR-2", "4")),
        *((text, "several criteria") for text in ("1", "blog -v prints the log")),
        *((text, "is a wish") for text in ("AC-4", "The editor is intuitive")),
        ("", "names nothing"),
    ],
)
def test_a_line_that_leaves_doubt_covers_nothing_and_says_why(text, said):
    lines, [why] = covered(PLAN, f"**Covers**: {text}")
    assert lines == []
    assert said in why
    assert text in why


def test_one_unknown_label_in_a_list_leaves_the_others():
    lines, [why] = covered(PLAN, "**Covers**: AC-1, AC-77")
    assert (lines, "AC-77" in why) == ([2], True)


def test_a_heading_above_several_criteria_names_none_of_them():
    lines, [why] = covered(
        "## Acceptance criteria\n### AC-1: Pay\n- Cards are charged\n- Cash is refused", "Covers: AC-1"
    )
    assert (lines, "several" in why) == ([], True)


def test_a_row_is_not_covered_without_its_target():
    plan = "| Criterion | Target |\n|-|-|\n| The feed loads | in 2 s |"
    assert covered(plan, "Covers: The feed loads")[0] == []
    assert covered(plan, "Covers: The feed loads | in 2 s") == ([3], [])


@pytest.mark.parametrize(
    ("readme", "covers"),
    [
        *((f"{key} AC-1", [(1, "AC-1")]) for key in ("**Covers:**", "Covers:", "- __covers__:", "> 1. *Covers*:")),
        ("# Title\r\n\r\n| **Covers** | a | b |\r\n", [(3, "a | b")]),
        (
            "**Area**: x · **Covers**: a: `b` · **Covers**: c **d**: e · **Owner**: y",
            [(1, "a: `b`"), (1, "c **d**: e")],
        ),
        ("**Covers**:\n\n- a\n* b\n\nProse\n- c", [(3, "a"), (4, "b")]),
        ("- **Covers**:\n  - a\n- Needs a database", [(2, "a")]),
        ("## Covers\n1. a\n## Steps\n1. b", [(2, "a")]),
        (
            "<!--\n**Covers**: a\n-->\n  ~~~\nCovers: b\n  ~~~\nCovers: `<!--` is kept <!-- c -->",
            [(7, "`<!--` is kept")],
        ),
        ("Write `**Covers**: AC-1` here.\nThis eval covers: login\n**Not covered**: AC-2", []),
    ],
)
def test_covers_is_read_as_people_write_it(readme, covers):
    assert [(each.line, each.text) for each in read_metadata(readme).covers] == covers


def test_the_text_of_covers_sets_no_key_and_hides_none():
    metadata = read_metadata("# Slow calls #\n**Covers**: the **Timeout**: field is shown **Timeout**: 5s")
    assert metadata == Metadata(5, covers=(Covers(2, "the **Timeout**: field is shown"),), title="Slow calls")


PIECES = ["AC-1:", "1.", "`", "**", "__Optional__: yes", "`**Timeout**: x`", "<!--", "-->", "|", "·", "Covers:", "\x1b"]
PIECES += ["posts", "Posts", "appear", "-v", "#2", "(manual)", "\\", "*", "_", "[a](b)", "検索", "\n-", "\n- P95:", "."]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_stubs_cover_every_criterion_whatever_it_holds_and_set_no_key(pieces):
    plan = read_plan("## Acceptance criteria\n- The feed lists " + " ".join(pieces))
    covers = {}
    for stub in stubs_for(coverage(plan.criteria, {}), []):
        metadata = read_metadata(f"# {stub.heading}\n\n**Covers**: {stub.covers}\n\n**Timeout**: 9s")
        assert metadata._replace(covers=(), title="") == Metadata(9)
        covers[stub.name] = metadata.covers
    found = coverage(plan.criteria, covers)
    assert found.strays == []
    assert all(evals or criterion.manual for criterion, evals in found.evals.items())


@pytest.mark.parametrize("mark", ["", "b) "])
def test_a_lettered_criterion_is_named_with_or_without_its_letter(mark):
    plan = "## Acceptance criteria\na) A search finds posts\nb) Drafts are left out"
    assert covered(plan, f"**Covers**: {mark}Drafts are left out") == ([3], [])
