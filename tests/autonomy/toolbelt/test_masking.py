import html
import json
import shlex
from base64 import b64encode, encodebytes, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.rules.secrets import masked_by_name

SECRET = "k3y/\"é'<&> ?~\\>>>🙂+x"


@pytest.mark.parametrize(
    "spell",
    [
        *(str, quote, quote_plus, html.escape),
        lambda text: quote(text, safe="'~").lower(),
        lambda text: quote(quote(text)),
        lambda text: json.dumps(text)[1:-1].replace("/", "\\/").replace("&", "\\u0026"),
        lambda text: json.dumps(json.dumps(text, ensure_ascii=False))[3:-3],
        lambda text: repr(text.encode())[2:-1],
        lambda text: shlex.quote(text)[1:-1],
        lambda text: text.replace(" ", "\n  "),
        lambda text: text.encode().hex().upper(),
        lambda text: quote(b64encode(text.encode()), safe=""),
    ],
)
def test_a_secret_is_masked_however_it_is_escaped(spell):
    assert masked_by_name(f"got {spell(SECRET)}.", {"KEY": SECRET}) == "got [KEY]."


@given(
    st.sampled_from([SECRET, "abcd", "abcde", "abcdef"]),
    st.binary(max_size=70),
    st.binary(max_size=3),
    st.sampled_from([b64encode, urlsafe_b64encode, encodebytes]),
)
def test_a_secret_is_masked_anywhere_in_base64(secret, before, after, encode):
    encoded = encode(before + secret.encode() + after).decode().strip()
    assert masked_by_name(f"Basic {encoded} sent", {"KEY": secret}) == "Basic [KEY] sent"


@pytest.mark.parametrize(
    ("value", "part"),
    [
        ("postgres://ada:p%40ssword@localhost/shop", "p%40ssword"),
        ("postgres://ada:p%40ssword@localhost/shop", "p@ssword"),
        ("postgres://ada:p%40ssword@localhost/shop", b64encode(b"bob:p@ssword").decode()),
        ("postgres://ada:p@ss/word@db.example.invalid/shop", "p@ss/word"),
        ("redis://:swordfish@db.example.invalid", "swordfish"),
        ("ada:swordfish@tcp(db.example.invalid:3306)/shop", "swordfish"),
        ("https://db.example.invalid/?user=ada&password=swordfish", "swordfish"),
        ("host=db password='sword fish'", "sword fish"),
        ("Server=db;Password=sword fish;Pooling=true", "sword fish"),
        ("https://0123456789abcdef0123@errors.example.invalid/1", "0123456789abcdef0123"),
        ("https://hooks.example.invalid/services/T0/B0/aB3dEfGh1jKlMnOpQ", "aB3dEfGh1jKlMnOpQ"),
        ("ada:swordfish", "swordfish"),
        ("Bearer swordfish", "swordfish"),
        (f"Basic {b64encode(b'ada:swordfish').decode()}", "swordfish"),
        ('{"type": "account", "client_secret": "swordfish"}', "swordfish"),
        ("-----BEGIN KEY-----\nMIIEvQ\nAbCdEf\n-----END KEY-----", "AbCdEf"),
    ],
)
def test_the_secret_part_of_a_value_is_masked_by_itself(value, part):
    assert masked_by_name(f"got {part}.", {"DB_URL": value}) == "got [DB_URL]."


def test_the_rest_stays_readable():
    secrets = {"DB_URL": "postgres://ada:swordfish@db.example.invalid:5432/shop", "HOST": "db:5432", "FLAG": "on"}
    text = "postgres on db.example.invalid:5432 refused ada for /shop: aGVsbG8gd29ybGQ="
    assert masked_by_name(text, secrets) == text


def test_a_secret_full_of_backslashes_is_found_among_many_more():
    secret, others = "\\" * 30 + "x", "\\" * 500
    assert masked_by_name(f"{others} {json.dumps(secret)}", {"KEY": secret}) == f'{others} "[KEY]"'


def test_secrets_that_overlap_are_both_masked():
    assert masked_by_name("abcdefgh abcd", {"A": "abcdef", "B": "efgh", "C": "abcd"}) == "[A][B] [C]"
