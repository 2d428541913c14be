"""However a job ends, its channels hear of it, though no server is left running."""

import pytest

from tests.suites import eventually, make_suite, put, set_policy


@pytest.fixture
def channels(cli, places, receiver):
    put(places.home.root, "secrets.env", f"CHAT={receiver.url('chat')}\nPHONE={receiver.url('phone')}\n")
    notify = '[channels.chat]\nsecret = "CHAT"\n[channels.phone]\nsecret = "PHONE"\nkinds = ["tripped"]'
    set_policy(cli, places.home.root, notify=notify)


def test_work_sends_each_ending_once_before_it_exits(cli, workspace, channels, receiver):
    make_suite(workspace, {"01-green": "grep green state"})
    cli("work", "shop", "--rounds", 1, "--command", "mkdir -p 'setpoint-evals/shop/02-@all'; cp */*/01*/* */*/02*")
    assert "The end will be sent to: chat." in cli("work", "shop", "--command", "echo green > state").err
    first, second = receiver.got("chat")
    assert (first["title"], second["title"]) == (
        "Setpoint: A job has ended: not done, out of time",
        "Setpoint: A job has ended: done",
    )
    assert ("all" in first["message"], "@" in first["message"]) == (True, False)
    assert not receiver.got("phone")


def test_a_job_that_a_conversation_gives_up_is_sent_by_a_process_of_its_own(channels, chat, receiver):
    chat.says("make shop pass")
    chat.writes("state", "still red\n")
    while chat.stops().block:
        pass
    [message] = eventually(lambda: receiver.got("chat"))
    assert message["title"] == "Setpoint: A job has ended: not done, stalled"
