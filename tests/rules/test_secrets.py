import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.rules.secrets import holds_a_secret, is_secret, may_be_shown, to_mask, without_logins
from mcp_setpoint.runner.bounded_log import Masks

SECRET_NAMES = """AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN GITHUB_TOKEN GH_PAT OPENAI_API_KEY
MYSQL_PWD DB_PASS npm_config__authToken NODE_AUTH_TOKEN SSH_AUTH_SOCK STRIPE_SK SLACK_WEBHOOK_URL TF_VAR_db_password
apiKey APIKEY OP_SESSION_my BW_SESSION GOOGLE_APPLICATION_CREDENTIALS GPG_PASSPHRASE API_KEYS TOKEN2 SSHPASS
PGPASSWORD"""
OTHER_NAMES = """PWD OLDPWD PATH GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM MAX_TOKENS KEYBOARD_LAYOUT GOPRIVATE
PASSENGER_ENV GIT_CONFIG_KEY_0 COREPACK_INTEGRITY_KEYS AUTH_SERVICE_HOST XDG_SESSION_ID MONKEY BYPASS_CACHE
SSL_CERT_FILE"""


def test_a_name_says_whether_a_variable_is_secret():
    names = SECRET_NAMES.split() + OTHER_NAMES.split()
    assert [name for name in names if is_secret(name, "abcdef")] == SECRET_NAMES.split()
    assert not is_secret("AUTH_ENABLED", "false")


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ("postgres://ada:pw@db.example.invalid/shop", True),
        ("redis://:pw@10.0.0.7:6379", True),
        ("postgres://ada:p@ss@db.example.invalid/shop", True),
        ("mongodb://ada:pw@localhost:1,db.example.invalid:2/shop", True),
        ("postgres://ada:pw@localhost.example.invalid/shop", True),
        ("ada:pw@proxy.example.invalid:3128", True),
        ("ada:pw@tcp(db.example.invalid:3306)/shop", True),
        ("https://0123456789abcdef0123@errors.example.invalid/1", True),
        ("jdbc:postgresql://db.example.invalid/shop?user=ada&password=pw", True),
        ("Server=db.example.invalid;User Id=ada;Password=pw", True),
        ("-----BEGIN OPENSSH PRIVATE KEY-----\nabc", True),
        ("postgres://ada:pw@localhost:5432/shop", False),
        ("amqp://guest:guest@127.0.0.1", False),
        ("redis://:pw@[::1]:6379", False),
        ("host=localhost password=pw", False),
        ("ssh://git@git.example.invalid/shop.git", False),
        ("git@git.example.invalid:shop.git", False),
        ("python:3.12@sha256:0123456789abcdef", False),
        ("/usr/bin:/opt/homebrew/opt/python@3.12/bin", False),
        ("bin:python@3.12/bin", False),
        ("mailto:ada@example.invalid", False),
    ],
)
def test_an_address_is_secret_if_it_has_a_password_for_another_machine(value, secret):
    assert is_secret("SETTING", value) is secret


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ('"//npm.example.invalid/:_authToken" "abcdef123456"', True),
        ("set -gx GITHUB_TOKEN abcdef123456", True),
        ("setenv API_TOKEN abcdef123456", True),
        ("Host imap.example.invalid\r\nPass abcdef123456\r\n", True),
        ('<add key="ClearTextPassword" value="abcdef123456" />', True),
        ('<Pass encoding="base64">abcdef123456</Pass>', True),
        ('{:auth {:password "abcdef123456"}}', True),
        ('{api_key,<<"abcdef123456">>}.', True),
        ('BUNDLE_GEMS__EXAMPLE__INVALID: "ada:abcdef123456"', True),
        ('user = "ada:abcdef123456"', True),
        ("- https://conda.example.invalid/t/ab-0123456789abcdef/shop", True),
        ("export AWS_SECRET_ACCESS_KEY=/Bc0123456789/abc+d", True),
        ('{"a": "' + "keyboard İ " * 900 + '", "accessToken": "abcdef123456"}', True),
        ("export PASSWORD_STORE_DIR=/home/ada/passwords", False),
        ("unset GITHUB_TOKEN\nexport GITHUB_TOKEN\n", False),
        ("1password-cli 2.30.0\n", False),
        ("  # password abcdef123456\n", False),
        ("The password must never be written down.", False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_secret_is_found_in_each_tools_format(text, holds):
    assert holds_a_secret(text) is holds


def test_each_secret_name_is_found_in_a_file():
    assert [name for name in SECRET_NAMES.split() if not holds_a_secret(f"a = b\n{name}=abcdef123456\n")] == []


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://ada:p@ss/word@i.example.invalid/simple", "https://i.example.invalid/simple"),
        ("https://abcdef@i.example.invalid/@shop/", "https://i.example.invalid/@shop/"),
        ("https://i.example.invalid:8443/npm-remote/@shop/", "https://i.example.invalid:8443/npm-remote/@shop/"),
        ("https://i.example.invalid/1aB-cD2eF3gH4iJ5kL6m/ada/", None),
        ("https://i.example.invalid/0123456789abcdef0123/", None),
        ("https://i.example.invalid/simple?t=abcdef", None),
    ],
)
def test_an_address_is_shown_without_its_login_or_not_at_all(address, shown):
    bare = without_logins(address)
    assert (bare if may_be_shown(bare) else None) == shown


def test_what_is_masked_of_an_address_leaves_the_rest_readable():
    masks = Masks(list(to_mask({"URL": "postgres://postgres:postgres@localhost/shop", "KEY_FILE": "/home/ada/key"})))
    text = "postgres refused postgres://postgres:postgres@localhost/shop in /home/ada/key"
    assert masks.in_text(text) == "postgres refused postgres://***@localhost/shop in /home/ada/key"


def test_a_secret_that_was_cut_short_is_masked():
    secret = "0123456789abcdef" * 8
    assert Masks([secret]).in_text(f"Bearer {secret[:70]}...") == "Bearer ***..."


@given(st.lists(st.sampled_from([b"abcdef", b"abcdefgh", b"abc", b"x", b"\n"])), st.integers(1, 9))
def test_output_is_masked_alike_however_it_is_split(words, size):
    masks, data, masked, rest = Masks(["abcdef", "abcdefgh"]), b"".join(words), b"", b""
    for start in range(0, len(data), size):
        settled, rest = masks.apply(rest + data[start : start + size], is_all=False)
        masked += settled
    assert masked + masks.apply(rest, is_all=True)[0] == data.replace(b"abcdefgh", b"***").replace(b"abcdef", b"***")
