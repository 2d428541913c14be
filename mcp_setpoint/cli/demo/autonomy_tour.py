"""The autonomy loop: the whole life of one action type, and another that no record can promote."""

from typing import Any

import anyio

from mcp_setpoint.cli.demo.stage import OWNERS_WAIT, Result, Stage, expect

_PAUSE, _SPEND = "pause_campaign", "raise_budget"
_DUE = "0.2s"  # the agent's choice, which counts only where the owner has made none
_FIRST_TEN = ("spring", "summer", "autumn", "winter", "welcome", "newsletter", "launch", "webinar", "survey", "loyalty")
_PATIENCE_SECONDS = 30


async def play(stage: Stage) -> None:
    stage.part("The autonomy loop", "Mail campaigns bounce too much, and only the owner has the mail service's key.")
    for scene in (_manual, _eligible, _promoted, _capped, _tripped, _reset, _interlocked):
        await scene(stage)


async def _manual(stage: Stage) -> None:
    stage.step("Manual: to act, the agent predicts the outcome, and waits for the owner")
    filed = await ask(stage, _pause(_FIRST_TEN[0]), "pending")
    await stage.owner("approve", filed["id"], headline=True)

    stage.step("The server acts with the owner's key, and a sensor grades the prediction at the owner's time")
    stage.narrate(f'actions.toml says after = "{OWNERS_WAIT}", so the agent\'s due time of {_DUE} counts for nothing.')
    expect(filed["due"] == f"{OWNERS_WAIT} after the action", f"{filed['id']} is due {filed['due']}.")
    await take(stage, filed)
    await await_grade(stage, filed, "hit")
    expect(not (await _standing(stage, _PAUSE))["eligible"], "one hit made it eligible.")


async def _eligible(stage: Stage) -> None:
    stage.step("Eligible: nine more rounds earn a recommendation, which grants nothing yet")
    await approved_rounds(stage, [_pause(campaign) for campaign in _FIRST_TEN[1:]])
    standing = await _standing(stage, _PAUSE)
    expect(standing["eligible"] and not standing["promoted"], "it is not merely eligible.")


async def _promoted(stage: Stage) -> None:
    stage.step("Promoted: the owner lets this one type act without asking, twice a day")
    await stage.owner("review", "--confirm", quiet=True)  # on a busy machine a reading is late, and waits for review
    await stage.owner("promote", _PAUSE, "--daily-cap", "2", headline=True)
    await take_and_grade(stage, [await ask_briefly(stage, _pause(name), "cleared") for name in ("referral", "renewal")])


async def _capped(stage: Stage) -> None:
    stage.step("Capped: the day's third request waits for the owner")
    await ask_briefly(stage, _pause("restock"), "pending")


async def _tripped(stage: Stage) -> None:
    stage.step("Tripped: with a higher cap the agent goes on, until one miss stops it")
    await stage.owner("promote", _PAUSE, "--daily-cap", "5", headline=True)
    await take_and_grade(stage, [await ask_briefly(stage, _pause("win-back"), "cleared")], "miss")
    await ask_briefly(stage, _pause("birthday"), "pending")


async def _reset(stage: Stage) -> None:
    stage.step("Reset: only the owner can do it, with a note that the agent reads")
    await stage.owner("reset", _PAUSE, "--note", "The win-back addresses are dead. Pausing cannot fix that.")
    await take_and_grade(stage, [await ask_briefly(stage, _pause("outlet"), "cleared")])


async def _interlocked(stage: Stage) -> None:
    stage.step("Interlocked: spending money stays manual, even on a perfect record")
    await approved_rounds(stage, [_spend(campaign) for campaign in _FIRST_TEN])
    standing = await _standing(stage, _SPEND)
    expect(standing["hit_rate"] == standing["approval_rate"] == 1, "its record is not perfect.")
    await stage.owner("promote", _SPEND, "--daily-cap", "1", "--force", refusal="never promotable")


async def _standing(stage: Stage, action_type: str) -> Result:
    standing: Result = (await stage.agent("get_autonomy_status", action_type=action_type))["types"][0]
    return standing


def _pause(campaign: str) -> dict[str, Any]:
    return {
        "action_type": _PAUSE,
        "arguments": {"campaign": campaign, "hours": 24},
        "outcome": "The bounce rate falls below 2%",
        "due": _DUE,
        "probability": 0.9,
    }


def _spend(campaign: str) -> dict[str, Any]:
    return {
        "action_type": _SPEND,
        "arguments": {"campaign": campaign, "daily_budget": 20},
        "outcome": "More than 1,900 mails arrive in a day",
        "check": {"sensor": "deliveries", "op": ">", "value": 1900},
        "due": _DUE,
        "probability": 0.9,
    }


async def ask(stage: Stage, request: dict[str, Any], state: str, *, quiet: bool = False) -> Result:
    filed = await stage.agent("file_prediction", quiet=quiet, **request)
    expect(filed["state"] == state, f"{filed['id']} is {filed['state']}, not {state}. {' '.join(filed['reasons'])}")
    return filed


async def ask_briefly(stage: Stage, request: dict[str, Any], state: str) -> Result:
    filed = await ask(stage, request, state, quiet=True)
    stage.narrate(f"agent> file_prediction({filed['action_type']}, {filed['arguments']['campaign']}, ...)", "cyan")
    stage.narrate(f"{filed['state']}: {' '.join(filed['reasons'])}", indent=5)
    return filed


async def take(stage: Stage, cleared: Result, *, quiet: bool = False) -> None:
    taken = await stage.agent("take_action", quiet=quiet, id=cleared["id"])
    expect(taken["state"] == "taken", f"{taken['id']} is {taken['state']}. {taken['output']}")


async def await_grade(stage: Stage, taken: Result, grade: str) -> None:
    deadline = anyio.current_time() + _PATIENCE_SECONDS
    while True:
        listed = await stage.agent("list_predictions", quiet=True, id=taken["id"])
        seen = listed["predictions"][0]
        if seen["grade"]:
            break
        expect(anyio.current_time() < deadline, f"{seen['id']} was not graded. {seen['sensor_fault'] or ''}")
        await anyio.sleep(0.1)
    line = f"sensor: {seen['arguments']['campaign']:<10} {seen['grade']:<4}  {seen['evidence']}"
    stage.narrate(line, "green" if seen["grade"] == "hit" else "red")
    expect(seen["grade"] == grade, f"{seen['id']} is a {seen['grade']}, not a {grade}.")


async def take_and_grade(stage: Stage, cleared: list[Result], grade: str = "hit") -> None:
    for prediction in cleared:
        await take(stage, prediction, quiet=True)
    for prediction in cleared:
        await await_grade(stage, prediction, grade)


async def approved_rounds(stage: Stage, requests: list[dict[str, Any]]) -> None:
    filed = [await ask(stage, request, "pending", quiet=True) for request in requests]
    stage.narrate(f"agent> file_prediction({filed[0]['action_type']}, ...), {len(filed)} times: all pending", "cyan")
    await stage.owner("approve", *(prediction["id"] for prediction in filed), quiet=True)
    stage.narrate(f"owner$ mcp-setpoint approve {filed[0]['id']} {filed[1]['id']} ...", "magenta")
    stage.narrate(f"agent> take_action(...), {len(filed)} times", "cyan")
    await take_and_grade(stage, filed)
