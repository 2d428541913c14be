import pytest

from mcp_setpoint.autonomy.toolbelt.secrets import read_values
from mcp_setpoint.errors import SetpointError
from tests.suites import put

PEM = "-----BEGIN KEY-----\nMIIEvQ\nAb==\n-----END KEY-----"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("\ufeff# keys\r\n\r\nexport K=abcd\r\n", "abcd"),
        ("  K = ab cd  ", "ab cd"),
        ("K='ab #cd' # it's a key", "ab #cd"),
        ("K=ab#cd==", "ab#cd=="),
        ("K=#abcd", "#abcd"),
        ("K=", ""),
        ("K=👩\u200d💻", "👩\u200d💻"),
        ("K=it's", "it's"),
        (r"K=ab\ncd\\", r"ab\ncd\\"),
        (r"K='ab\ncd'", r"ab\ncd"),
        (r'K="ab\"cd\d"', r'ab"cd\d'),
        ("K=${HOME}é", "${HOME}é"),
        ("K=Server=db;User ID=ada", "Server=db;User ID=ada"),
        (f'K="{PEM}"\n'.replace("\n", "\r\n"), PEM),
        (f'K="{PEM}"'.replace("\n", "\\n"), PEM),
        ('K=\'{\n  "a": "b=c"\n}\'', '{\n  "a": "b=c"\n}'),
        ('K="MIIEvQ\nAbc="', "MIIEvQ\nAbc="),
    ],
)
def test_a_file_as_people_save_it_gives_its_value(tmp_path, text, value):
    assert read_values(put(tmp_path, "secrets.env", text)) == {"K": value}


@pytest.mark.parametrize(
    "line",
    [
        *("K: abcd", "K:abcd=e", "abcd", "export abcd", "=abcd", "set K=abcd", "K abcd", '"K"="abcd"', "A=abcd"),
        *("K=abcd #efgh", "K=abcd\t# efgh", "K= #abcd", 'K="abcd"#efgh', "K=abcd L=efgh", "abcdEFG=", "abcd=="),
        *('K="abcd', "K='abcd", 'K=abcd"', 'K="abcd"efgh', "K=\"abcd'", 'K="abcd\nL="efgh"', 'K="abcd\nL=efgh"'),
        *("K='abcd\n# the owners'", "K=“abcd”", "K=‘abcd", "K=`abcd`", "K=abcd\u200b", "\ufeffK=abcd", "K=ab\0cd"),
        *(r'K="abcd\n"', r'K="abcd\temp"', r"K='abcd\\e'", r'K="abcd\"', f'K="{PEM}\nL=abcd"'),
    ],
)
def test_a_doubtful_line_is_refused_by_its_number_alone(tmp_path, line):
    with pytest.raises(SetpointError, match=r"secrets\.env: line 4 ") as refusal:
        read_values(put(tmp_path, "secrets.env", f"A=1\r\n# a comment\n\n{line}\nZ=1\n"))
    assert "abcd" not in str(refusal.value).removeprefix(str(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_another_encoding_is_refused(tmp_path, encoding):
    with pytest.raises(SetpointError, match=r"line 1 .* UTF-8"):
        read_values(put(tmp_path, "secrets.env", "# clé\nK=abcd\n".encode(encoding)))


def test_a_broken_file_is_reported_and_uses_up_no_approval(owner):
    owner.apply('[actions.pause]\neffects = []\nrun = ["tools/tool"]\nsecrets = ["K"]', "echo $K", "K=abcd #efgh")
    (finding,) = owner.doctors_findings()
    assert (finding["state"], "line 1" in finding["detail"]) == ("problem", True)
    assert "line 1" in owner.cli("policy", "check").err

    async def take_twice(desk):
        cleared = await desk.approve((await desk.file()).id)
        with pytest.raises(SetpointError, match="line 1"):
            await desk.take(cleared.id)
        desk.home.secrets.write_text("K='abcd #efgh'")
        return await desk.take(cleared.id)

    assert owner.at_desk(take_twice).output == "[K]"
