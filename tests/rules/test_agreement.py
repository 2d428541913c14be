import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.rules.gate.agreement import is_yes, is_yes_to, objects_to

YESES = [
    *("yes", "y", "Y", "Yes.", "YES!!", "yesss", "  yep\r\n", "ｙｅｓ", "**yes**", '"yes"', "k", "ok", "OK, thanks"),
    *("ok go ahead", "lgtm", "LGTM 🚀", "+1", "sounds good, do it", "Looks good to me.", "that’s right", "thats right"),
    *("👍", "👍🏽", "✔️", ":+1:", "yes please", "no problem, go ahead", "sure, why not", "I agree", "approved", "go"),
    *("Let's do this", "Perfect. Implement the plan.", "go with that", "yes, lock them and start", "Correct."),
    *("yes, and also add a test", "ok, also update the changelog", "Yes. Then commit and push.", "yes\nadd a test"),
    *(
        "sí",
        "Sí, adelante",
        "oui, d’accord",
        "ja bitte",
        "Sim",
        "да",
        "tak",
        "はい",
        "はい、お願いします。",
        "好的",
        "可以，开始吧",
    ),
    *("네", "हाँ", "نعم"),
    *("yes, fix them", "ok, apply the changes", "go with your suggestion", "ship them", "sure, let's get going"),
]
OTHERS = [
    *("", " ", "no", "n", "No. That is wrong.", "nope", "not ok", "don't do it", "do not go ahead", "yeah, no", "👎"),
    *(
        "👍👎",
        "🤔",
        "yeah right",
        "nein",
        "non",
        "да нет",
        "不可以",
        "不好",
        "可以吗",
        "いいえ",
        "아니요",
        "ja, aber nicht so",
    ),
    *("yes?", "ok？", "is that correct", "what does it test?", "ok and what does it test", "yes, but why?"),
    *("yes but change the second", "yes, if the tests pass", "ok as long as it is fast", "yes, add a test first"),
    *("no problem with the first, the second is wrong", "yes to the first", "looks good except for the last one"),
    *("yes, make it 5 seconds", "yes, use Postgres", "yes, fix the wording", "yes, and add a criterion for logging"),
    *("correct it", "please correct the plan", "looks good so far", "do it later", "do it again", "yes, let me think"),
    *("yes, add a test, this isn’t it", "yes, keep it but don't start", "-1", "yes, keep looking"),
    *("ok, now write the README", "go write the README", "do this: add a page", "good morning", "yesterday it broke"),
    *("fix it", "yes, fix the plan", "your suggestion", "yes, your plan needs changes", "ok, move on"),
    *("thanks", "continue", "no problem", "> yes", "I never said yes", "The form is ok", "okay. Wait, no."),
]


@pytest.mark.parametrize("reply", YESES)
def test_a_yes_is_known_as_people_type_it(reply):
    assert is_yes(reply)


@pytest.mark.parametrize("reply", OTHERS)
def test_a_refusal_question_condition_correction_or_other_subject_is_no_yes(reply):
    assert not is_yes(reply)


@given(st.sampled_from(YESES), st.sampled_from(["no", "not", "wait", "but not yet", "really?", "it is wrong"]))
def test_a_reservation_undoes_any_yes(yes, reservation):
    assert not is_yes(f"{yes}, {reservation}")
    assert not is_yes(f"{reservation}, {yes}")


@pytest.mark.parametrize(
    ("name", "reply", "agrees"),
    [
        ("plans/p.md", "Implement plans/p.md", True),
        ("plans/p.md", "Now please implement the plan in `plans/p.md`. Keep the commits small.", True),
        ("plans/p.md", "@plans/p.md looks good", True),
        ("setpoint-evals/shop", "go ahead with the shop suite", True),
        ("plans/p.md", "yes", False),
        ("plans/p.md", "Implement plans/help.md", False),
        ("plans/p.md", "Do not implement plans/p.md", False),
        ("plans/p.md", "Implement plans/p.md? Hardly.", False),
        ("plans/p.md", "Implement plans/p.md. But not yet.", False),
        ("setpoint-evals/shop", "shop is wrong", False),
    ],
)
def test_a_yes_can_name_what_it_is_for(name, reply, agrees):
    assert is_yes_to(name, reply) == agrees


@pytest.mark.parametrize(
    ("reply", "objects"),
    [
        ("No, done = the form saves is wrong", True),
        ("I never said done = the form saves", True),
        ("Done when the form saves. That is wrong.", True),
        ("done = the form saves", False),
        ("No. done = the form saves and does not reload", False),
        ("done = the form saves, no reload needed", False),
    ],
)
def test_quoting_a_statement_to_refuse_it_is_told_from_typing_it(reply, objects):
    assert objects_to("the form saves", reply) == objects
