import re

from tests.suites import put


def test_the_fleets_signals_are_drawn_with_their_nudges(browser, office):
    assert "No fleet is declared" in browser.read("/fleet")
    put(office.home.policies, "fleet.toml", 'channels = ["a"]\nthroughput.target = 5')
    office.owner("policy", "apply")
    for hour in (1, 2):
        office.cli("fleet", "step", "--at", f"2020-01-01T0{hour}:00")
    page = browser.read("/fleet")
    assert ("Output is below its target" in page, 'class="line" d="M120,120.0 360,120.0h0"' in page) == (True, True)


def test_the_fleets_goals_are_listed_with_what_became_of_them(browser, office, tmp_path):
    put(tmp_path, "goals.json", '{"x": 1, "y": 0.5}')
    goals = [f'[[goals]]\ngoal = "{name}"\nfile = "{tmp_path}/goals.json"\npath = "{name}"' for name in "xyz"]
    put(office.home.policies, "fleet.toml", "\n".join(['channels = ["a"]', *goals]))
    office.owner("policy", "apply")
    office.cli("fleet", "step")
    listed = re.findall(r">(met|current|queued)</span>\s*<div>(\w)", browser.read("/fleet"))
    assert listed == [("met", "x"), ("current", "y"), ("queued", "z")]
