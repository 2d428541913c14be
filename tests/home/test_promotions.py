import re
import tomllib

import pytest

from mcp_setpoint.home.owner_files import OwnerFile
from mcp_setpoint.home.promotions import FILE, with_promotion

LAYOUTS = [
    "# nothing yet",
    '# zone\ntimezone = "UTC" # here\n[lapse]\nowner = "3d"\n\n# [promoted.pause]\n# daily_cap = 3\n',
    '# why\n[promoted."Pause"] # since May\n# low\ndaily_cap = 1 # for now\n\n# lapses\n[lapse]\nowner = "3d"\n# end\n',
    "[promoted.pause]\ndaily_cap = 1\n# next\n[promoted.other]\ndaily_cap = 9 # keep\n",
    "[promoted.other]\ndaily_cap = 9\n# between\n[lapse]\n# more\n[promoted.pause]\ndaily_cap = 1\n",
    "[promoted]\n# first\npause = { daily_cap = 1 } # why\nother = { daily_cap = 9 }\n",
    "[promoted] # all\nother.daily_cap = 9\npause.daily_cap = 1 # why\n",
    "promoted = { other = { daily_cap = 9 } } # inline\n",
    'promoted.other.daily_cap = 9 # dotted\ntimezone = "UTC"\n[lapse]\n',
    'promoted.other.daily_cap = 9\npromoted.pause.daily_cap = 1 # two\npromoted.z.daily_cap = 1\ntimezone = "UTC"\n',
    "\ufeff# saved on Windows\r\n[promoted.other]\r\ndaily_cap = 9\r\n",
]


@pytest.mark.parametrize("text", LAYOUTS)
@pytest.mark.parametrize(("name", "table"), [("pause", {"daily_cap": 2}), ("pause", None), ("é.b", {"daily_cap": 2})])
def test_an_edit_changes_one_promotion_and_keeps_every_comment(text, name, table):
    edited = with_promotion({FILE: OwnerFile(text.encode())}, name, table).content.decode()
    before, after = tomllib.loads(text.removeprefix("\ufeff").casefold()), tomllib.loads(edited.casefold())
    wanted = {key: value for key, value in (before.pop("promoted", {}) | {name: table}).items() if value}
    assert (after.pop("promoted", {}), after) == (wanted, before)
    assert sorted(re.findall("#.*", edited)) == sorted(re.findall("#.*", text))
    assert edited.count("\r\n") == (edited.count("\n") if "\r" in text else 0)
