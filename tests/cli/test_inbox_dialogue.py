from contextlib import closing

import pytest

from tests.office import Terminal, open_office
from tests.suites import PASSPHRASE

CHOICE = "[skip]:"


@pytest.fixture
def office(cli, places):
    with open_office(cli, places) as office:
        yield office


def test_the_walk_covers_all_that_waits_with_one_passphrase(office, workspace):
    office.owner("promote", "echo", "--daily-cap", 5, "--force")
    good, [doubtful], lost = office.graded("hit", "hit"), office.graded("hit", action_type="echo"), office.unknown()
    wanted, unwanted = office.file(outcome="calm\x1b[2J\nRequest 9", arguments={"a": "\u202e\x9b"}), office.file("pay")
    left = office.file("pay")
    with closing(Terminal(workspace, "inbox")) as terminal:
        for prompt, typed in [
            (CHOICE, "yes"),
            (CHOICE, "A"),
            ("passphrase:", "wrong"),
            (CHOICE, "approve"),
            ("passphrase:", PASSPHRASE),
            (CHOICE, "r"),
            ("Why?", "too dear"),
            (CHOICE, ""),
            (CHOICE, "f"),
            (CHOICE, "d"),
            ("Which ids", wanted),
            (CHOICE, "d"),
            ("Which ids", doubtful),
            ("Why?", "wrong day"),
            ("[r]eset", "r"),
            ("What did you find?", "a typo"),
            ("[p]romote", "p"),
            ("in a day", "2"),
        ]:
            terminal.answer(prompt, typed)
        terminal.expect("1 skipped")
        assert terminal.process.wait(60) == 0
    assert terminal.screen.count(b"Owner's passphrase") == 2
    assert not any(text.encode() in terminal.screen for text in ("\x1b[2J", "\u202e", "\x9b", "\nRequest 9", "horse"))
    assert [
        (found["state"], found["note"]) for found in map(office.find, (wanted, unwanted, left, lost, doubtful))
    ] == [
        ("cleared", None),
        ("rejected", "too dear"),
        ("pending", None),
        ("failed", None),
        ("disputed", "wrong day"),
    ]
    assert all(office.find(id)["confirmed"] for id in good)
    assert (office.standing("echo")["reset_note"], office.standing()["daily_cap"]) == ("a typo", 2)


@pytest.mark.parametrize(("answer", "promoted"), [("confirm", True), ("skip", False)])
def test_promote_first_puts_the_unconfirmed_grades_to_the_owner(office, workspace, answer, promoted):
    ids = office.graded("hit", "hit")
    refused = office.owner("promote", "pause", "--daily-cap", 1)
    assert (refused.status, "evidence: the dashboard" in refused.err, " ".join(ids) in refused.err) == (2, True, True)
    with closing(Terminal(workspace, "promote", "pause", "--daily-cap", "1")) as terminal:
        terminal.answer("passphrase:", PASSPHRASE)
        terminal.expect(ids[1])
        terminal.answer(CHOICE, answer)
        terminal.expect("weak evidence" if promoted else "have not reviewed")
        assert (terminal.process.wait(60) == 0) == promoted
    assert (office.standing()["promoted"], office.find(ids[0])["confirmed"]) == (promoted, promoted)


@pytest.mark.parametrize("at_passphrase", [False, True])
def test_one_ctrl_c_ends_the_walk_and_decides_nothing(office, workspace, at_passphrase):
    id = office.file()
    with closing(Terminal(workspace, "inbox")) as terminal:
        if at_passphrase:
            terminal.answer(CHOICE, "a")
        terminal.expect("passphrase:" if at_passphrase else CHOICE)
        terminal.interrupt()
        assert terminal.process.wait(60) > 0
    assert office.find(id)["state"] == "pending"


@pytest.mark.parametrize("words", [["inbox"], ["review", "--confirm"]])
def test_a_grade_that_changes_while_the_owner_is_asked_is_not_confirmed(office, workspace, words):
    [id] = office.graded("hit")
    with closing(Terminal(workspace, *words)) as terminal:
        terminal.expect(id)
        office.agent("grade_prediction", id=id, grade="miss", evidence="a closer look")
        if words == ["inbox"]:
            terminal.answer(CHOICE, "confirm")
        terminal.answer("passphrase:", PASSPHRASE)
        terminal.expect("Its grade is now miss")
    assert not office.find(id)["confirmed"]
