import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.rules.evals.metadata import Metadata
from mcp_setpoint.rules.evals.readme import read_metadata


def settings(text):
    return read_metadata(text)._replace(title="")


@pytest.mark.parametrize(
    "text",
    [
        *(f"{key} 5m" for key in ("**Timeout:**", "__TIMEOUT__:", "*Timeout*:", "***Timeout***:", "**Time-out**：")),
        *(f"{key} 5m" for key in ("<b>Timeout</b>:", "**Timeout** —", "**Timeout**", "Timeout =", "### Timeout:")),
        *(f"{opening}**Timeout**: 5m" for opening in ("- ", "* ", "> 1. ", "⏱️ ", "It is slow. ", "Area: x | ")),
        *(f"**Timeout**: {value}" for value in ("~5 min", "about 5 minutes", "`300`", "**5m**", "5m max", "5 (min)")),
        *(f"**Timeout**: 5m{remark}" for remark in (".", " (2-3 minutes is usual)", " — slow", " because it builds")),
        *(f"**Timeout{unit}**: 300" for unit in (" (seconds)", " [s]", " in seconds", "_seconds")),
        *(f"Timeout\n{line * 7}\n{gap}300s" for line in "-=" for gap in ("", "\n")),
        *(f"**Timeout**: 300 {remark}" for remark in ("(5 minutes)", "(= 5 min)", "(about 5 minutes, to build)")),
        "# Timeout\n\n5m",
        "- [x] **Timeout**: 300s",
        "**Timeout** is 5m",
        "# Login (Timeout: 5m)",
        "Login (Timeout: 5m)\n=====",
        "Runs alone, **Timeout**: 300s",
        "Checks the login\nTimeout: 5m",
        "Purpose: checks the login\nTimeout: 5m",
        "See https://example.invalid/login\nTimeout: 5m",
        "Settings:\n- Timeout: 5m",
        "This eval has:\n\n- Needs: Docker\n- Timeout: 5m",
        "- retries: 3\n- **Timeout**: 5m",
        "| Item | Detail |\n|-|-|\n| Category | shop |\n| Timeout | 300s |",
        "**Timeout**: 5m\n\nThe service has:\n- retries: 3\n- timeout: 2s",
        "**Timeout (minutes)**: 5",
        "**Timeout (ms):** 300,000",
        "**Timeout: 5m**",
        "**Timeout** (seconds): 300",
        "**Timeout, minutes**: 5",
        "Timeout - 5 min",
        "Area: shop, Timeout: 5m",
        "**Timeout** | 5m",
        "<tr><td>Timeout</td><td>5m</td></tr>",
        "**Time\u200bout**:\xa05\u202fmin",
        "**Timeout**:\n5m",
        "## Timeout\n\n5 minutes",
        "---\ntimeout: 300\n---",
        "Slow (**Timeout**: 5m)",
        "**Area**: the shop **Timeout**: 5m",
        "- Settings\n\n    - **Timeout**: 5m",
        "| **Timeout** | 5m |",
        "| Key | Value |\n|---|---|\n| Area | shop |\n| Timeout | 300s |",
        "Key | Value | Why\n--- | --- | ---\nTimeout (seconds) | 300 | 2 builds",
        "| **Area** | **Timeout** |\n|:-:|:-:|\n| shop | 5m |",
        "| **Timeout** | **Area** |\n|---|---|\n| 5m | shop |",
        "**Timeout**: 5m\n**Timeout**: 300s",
        "**Timeout**: ~~60s~~ 5m",
        "**Timeout**: 5m (was **Timeout**: 60s)",
        "- Timeout: the API answers 504 after 30s\n\n**Timeout**: 5m",
        "For example:\n```\n**Timeout**: 1s\n```\n\n**Timeout**: 5m",
        "## Example\n**Timeout**: 1s\n## Settings\n**Timeout**: 5m",
    ],
)
def test_a_timeout_is_read_as_people_write_it(text):
    assert settings(text) == Metadata(300)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "**Duration**: ~20s (the Timeout below is a ceiling) · **Timeout**: 240s · **Isolation**: destructive",
            Metadata(240, False),
        ),
        ("**Timeout:** 5 min\r\n**Isolation:** `parallel-safe` (reads only)\r\n", Metadata(300, True)),
        ("Timeout: 9s, Isolation: Parallel\u2011safe<br>Optional: no", Metadata(9, True)),
        ("| Timeout | Isolation |\n|-|-|\n| 9s | parallel-safe |", Metadata(9, True)),
        (
            "| Timeout | 9s |\n|-|-|\n| Isolation | parallel-safe |\n| Optional | yes |",
            Metadata(9, True, optional=True),
        ),
        ("**Isolation**: non-destructive (scratch copy)", Metadata(None, False)),
        ("- Needs: Docker\n- Timeout: 60s\n- Isolation: destructive", Metadata(60, False)),
        ("| Category | Optional |\n|-|-|\n| shop | yes |", Metadata(optional=True)),
        ("- Needs: Docker\n- **Optional**: yes", Metadata(optional=True)),
        ("| Key | Value |\n|-|-|\n| Optional | yes |", Metadata(optional=True)),
        ("It is slow\nIsolation: destructive.", Metadata(None, False)),
        ("# Pay\nOptional: yes", Metadata(optional=True)),
        ("**Isolation**: not parallel-safe", Metadata(None, False)),
        ("**Isolation**: parallel-safe\n- Isolation: jobs never share rows", Metadata(None, True)),
        ("- Timeout: 45\n- Optional: yes, it needs Docker", Metadata(45, optional=True)),
        ("**Expected outcome:** EXPECTED-FAIL until the queue exists", Metadata(expected_fail=True)),
        ("**Expected-Outcome**: ❌ XFAIL", Metadata(expected_fail=True)),
        ("| Expected outcome | expected_fail |", Metadata(expected_fail=True)),
        ("**Judged by**: its exit status", Metadata(by_tests=False)),
        ("**Judged by**: Tests.", Metadata(by_tests=True)),
    ],
)
def test_each_key_is_read_as_people_write_it(text, expected):
    assert settings(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "**Expected outcome**: expected failure of login is shown",
        "**Expected outcome**: expected fail message appears",
        "**Expected outcome**: Expected failure: login is rejected",
        "**Expected outcome**: expected fail, then the retry succeeds",
        "- [ ] Timeout: 30s elapses and the job fails",
        "**Expected outcome:** PASS (was EXPECTED-FAIL)",
        "**Expected outcome**:\n- the order ships",
        "**Optional**: install jq for a nicer log",
        "**Optional**: true positives are logged",
        "- Timeout: the job is retried",
        "To let it skip, write **Optional**: yes",
        "**Note**: never write **Expected outcome**: EXPECTED-FAIL",
        "Slow evals have a limit, e.g. **Timeout**: 5m",
        "`**Isolation**: parallel-safe` would be wrong here",
        "**ACK timeout**: 30s\n**Payload**: retries: 3, timeout: 30\n- `timeout`: 30",
        "<!-- **Optional**: yes -->\n```\n**Timeout**: 1s\n```",
        "````md\n```\n**Timeout**: 1s\n```\n````",
        "> ```\n> **Timeout**: 1s\n> ```",
        "Like this\n\n    **Timeout**: 1s",
        "<pre>\n**Timeout**: 1s\n</pre>",
        "For example:\n\n> **Timeout**: 1s\n> **Optional**: yes",
        "# Timeout: 30s\n## Isolation\nEach job has its own rows.\n## Timeout\n30 seconds later the job is retried",
        "| Case | Status |\n|-|-|\n| timeout | 504 |\n| Timeout | FAILED |",
        "| Step | Timeout |\n|-|-|\n| pay | 5s |\n| ship | 9s |",
        "| Param | Type | Optional |\n|--|--|--|\n| limit | int | yes |",
        "| **Param** | **Type** | **Optional** |\n|--|--|--|\n| limit | int | yes |",
        "| Param | Category | Optional |\n|--|--|--|\n| limit | paging | yes |",
        "| Param | Timeout | Optional |\n|--|--|--|\n| limit | 5 | yes |",
        "| Field | Optional |\n|--|--|\n| limit | yes |",
        "| Optional | Param |\n|--|--|\n| yes | limit |",
        "| Case | Expected outcome |\n|--|--|\n| bad login | XFAIL |",
        "- Name: limit\n- Type: int\n- Optional: yes",
        "- `limit`\n  - Optional: yes",
        "The service is configured with:\n- retries: 3\n- timeout: 2s",
        "The service is configured with:\n\n- timeout: 2s",
        "- retries: 3\n\n- timeout: 2s\n\n- optional: true",
        "| Option | Default |\n|-|-|\n| timeout | 5 |",
        "## Cases\n- Success: 200\n- Timeout: 504",
        "## Cases\n- 200: success\n- Not found: 404\n- Timeout: 504",
        "Timeout: the server should answer 504 after the upstream hangs.",
        "Timeout: the server should answer 504 after 30 seconds.",
        "**Timeout**: the server should answer 504 after the upstream hangs.",
        "**Timeout** is what the client reports after 5s.",
        "The old client failed with the message\nTimeout: 5000ms exceeded.",
        "The old client failed with:\nTimeout: 5000ms exceeded.",
        "Timeout: 504 is returned after the upstream hangs.",
        "- Retries: 3\n- Parallel: yes\n- Timeout: 2s",
        "The eval starts a service with:\n- priority: 3\n- timeout: 2s",
        "For example, **Timeout**: 5m",
        "# Timeout\n\n1. Start the server",
        "# Timeout\n\n504 is returned.",
        "# A slow call is cut off (Timeout: 2s)\n\n**Covers**: A slow call is cut off (Timeout: 2s)",
        "# AC-1: A call is cut off (Timeout: 2s)\n\n**Covers**: A call is cut off (Timeout: 2s)",
        "# Paging (Optional: yes)",
        "```\nan open block that hides no setting",
    ],
)
def test_prose_and_examples_set_nothing(text):
    assert settings(text)._replace(covers=()) == Metadata()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# Pay\n\n**Timeout**: 2-3 minutes", "line 3: Timeout cannot be '2-3 minutes'"),
        ("| Timeout | 1:30 |", "cannot be '1:30'"),
        ("| Timeout | two minutes |", "not a duration"),
        ("**Timeout**: 5m on CI, 1m here", "remark in brackets"),
        ("**Timeout**: 90s; 300s on CI", "not a duration"),
        *((f"**Timeout**: {value}", "cannot be") for value in ("2, maybe 3 minutes", "5 - minutes", "9s, or 5m", "5'")),
        ("**Timeout**: 5 (5 minutes)", "cannot be"),
        ("**Timeout**: it should get about 5 minutes", "cannot be"),
        ("**Timeout** is 5m on CI.", "line 1: Timeout cannot be"),
        ("Runs alone, **Timeout**: 2-3 minutes", "line 1: Timeout cannot be"),
        ("# Login (Timeout: 2-3 minutes)", "line 1: Timeout cannot be"),
        ("- Category: shop\n- Needs: Docker\n- Optional: yes", "line 3: Optional loosens"),
        ("Without Docker, **Optional**: yes", "Optional loosens"),
        ("- [ ] **Optional**: yes", "Optional loosens"),
        ("**Expected outcome** is EXPECTED-FAIL", "Expected outcome loosens"),
        ("**Timeout**:", "cannot be ''"),
        ("**Timeout**: 60s\n\n| Timeout | 5m |", "line 3: Timeout differs from what line 1 gives"),
        ("**Isolation**: parallel-safe\n**Isolation**: serial", "differs"),
        ("**Expected outcome**: PASS\n**Expected outcome**: EXPECTED-FAIL", "differs"),
        ("**Optional**: yes · **Optional**: no", "differs"),
        *(
            (f"**{key}**: 5m", "Did you mean **Timeout**?")
            for key in ("Timout", "Tiemout", "Time limit", "Timeout (CI)")
        ),
        ("**Isolaton**: destructive", "Did you mean **Isolation**?"),
        ("**Parallel**: no", "Did you mean **Isolation**?"),
        ("**Expected result**: EXPECTED-FAIL", "Did you mean **Expected outcome**?"),
        ("**Cover**: AC-1", "Did you mean **Covers**?"),
        *(
            (f"**Isolation**: {value}", "Write parallel-safe or destructive")
            for value in (
                "parallel",
                "paralel-safe",
                "parallel-safe: no",
                "parallel-safe | destructive",
                "parallel-safe unless it seeds",
            )
        ),
        *(
            (f"**Expected outcome**: {value}", "Write EXPECTED-FAIL")
            for value in (
                "FAIL",
                "expected failure",
                "EXPECTED-FIAL",
                "EXPECTED-FAIL | PASS",
                "RED (EXPECTED-FAIL)",
                "EXPECTED-FAIL is shown",
            )
        ),
        *((f"**Optional**: {value}", "Write yes or no") for value in ("y", "yes/no", "yes if Docker is absent")),
        ("**Judged by**: exit", "Write tests or exit status"),
        ("Intro\n```sh\nmake\n\n**Timeout**: 5m", "line 2: a code block or a comment is left open"),
        ("<!-- a note\n**Isolation**: destructive", "left open"),
    ],
)
def test_a_setting_that_is_not_understood_whole_is_a_fault_and_nothing_is_set(text, said):
    metadata = settings(text)
    assert said in metadata.fault
    assert metadata._replace(fault=None) == Metadata()


def test_a_key_with_a_unit_is_no_part_of_the_covers_before_it():
    metadata = read_metadata("**Covers**: AC-1 · **Timeout (minutes)**: 5")
    assert (metadata.timeout, metadata.covers[0].text) == (300, "AC-1")


def test_covers_is_read_from_a_tables_row():
    assert [each.text for each in read_metadata("| Timeout | 5m |\n| Covers | AC-1 |").covers] == ["AC-1"]


@given(
    st.integers(1, 10**6),
    st.sampled_from(["**{}**: ", "**{}:** ", "__{}__: "]),
    st.text(st.characters(exclude_characters="*_`<:|~"), max_size=40),
)
def test_a_timeout_is_found_whatever_remarks_stand_around_it(seconds, key, remark):
    text = f"{key.format('Category')}{remark} · {key.format('Timeout')}{seconds}s · {remark}"
    assert read_metadata(text).timeout == seconds


@given(
    st.lists(st.sampled_from(["**Timeout**:", "**", "```", "\n", "1", ".", "m", ",", "|", "-"]) | st.text(max_size=4))
)
def test_any_readme_gives_a_positive_timeout_or_none(pieces):
    timeout = read_metadata("".join(pieces)).timeout
    assert timeout is None or timeout > 0
