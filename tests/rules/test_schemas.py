import pytest

from mcp_setpoint.rules.autonomy.schemas import mismatch, out_of_bounds, schema_fault

UUID = "12345678-1234-1234-1234-123456789abc"


@pytest.mark.parametrize("check", [mismatch, out_of_bounds])
@pytest.mark.parametrize(
    ("bound", "good", "bad"),
    [
        (
            {"format": "email"},
            ["a@b.c", "o'neil+x@mail.example.com", "root@localhost"],
            ["a@b.c, x@y.z\nBcc: all", "a@b.c\n", "a@b.c;x@y.z", "A <a@b.c>", "@", "a@b@c", "a..b@c.d", "é@b.c"],
        ),
        (
            {"format": "idn-email"},
            ["é@例え.jp", "अजय@डाटा.भारत"],
            ["é@b.c\n", "é@b.c，x", "é@b.c\u2028", "a\u202e@b.c"],
        ),
        ({"format": "uuid"}, [UUID, UUID.upper()], [f"{UUID}-", f"{UUID[:-1]}\n", f"١{UUID[1:]}", f"{UUID}}}"]),
        ({"format": "date"}, ["2030-01-02"], ["2030-01-02\n", "٢030-01-02", "20300102"]),
        ({"format": "ipv4"}, ["10.0.0.1"], ["10.0.0.1\n", "١0.0.0.1"]),
        ({"format": "ipv6"}, ["::1"], ["::1\n", "::١", "::1%a"]),
        ({"format": "regex"}, ["a+"], ["(", "a{99999999999999999999}"]),
        ({"pattern": r"^test-\d+$"}, ["test-1"], ["test-1\n", "test-١"]),
        ({"pattern": r"^[\w.$-]+\$$"}, ["a.$-$"], ["é$", "a$\n"]),
        ({"pattern": r"^[]\d\s]+$"}, ["]1\xa0"], ["١", "\x1c"]),
        ({"pattern": "^.+$"}, ["é"], ["a\rb", "a\n", "a\u2028b"]),
        ({"pattern": r"(?i)\A(?P<a>[a-z]+)\Z"}, ["Ab"], ["\u212a"]),
        ({"pattern": "(?x) ^a  # not [\n $ # ]"}, ["a"], ["a\n"]),
        ({"pattern": "(?s)^a.b$"}, ["a\nb", "a\rb"], ["a\nb\n"]),
        ({"pattern": r"^\D+$"}, ["é"], ["١"]),
        ({"not": {"pattern": "^prod$"}}, ["test"], ["prod", "prod\n"]),
        ({"not": {"pattern": r"\W"}}, ["a"], ["é"]),
        ({"not": {"format": "email"}}, ["a"], ["a@b.c, x@y.z"]),
        ({"propertyNames": {"pattern": r"^\w+$"}}, [{"a": 1}], [{"a\n": 1}, {"é": 1}]),
        ({"patternProperties": {"^a$": {}}, "additionalProperties": False}, [{"a": 1}], [{"a\n": 1}]),
        ({"patternProperties": {r"^\d$": {}}, "unevaluatedProperties": False}, [{"1": 1}], [{"١": 1}]),
        ({"patternProperties": {"^a$": {"maximum": 1}}}, [{"a": 1}], [{"a\n": 2}]),
        ({"const": {"pattern": "a$"}}, [{"pattern": "a$"}], ["a"]),
        ({"multipleOf": 0.01}, [19.99, 0.07, -4.35, 20, 1e300], [19.995, 1e-9, 19.990000001]),
        ({"multipleOf": 5}, [10, 10**400], [7, 10.5]),
    ],
)
def test_a_bound_means_what_json_schema_says(check, bound, good, bad):
    schema = {"properties": {"x": bound}}
    assert schema_fault(schema) is None
    assert [value for value in good + bad if check(schema, {"x": value}) is None] == good


def test_a_fault_quotes_the_pattern_as_it_was_written():
    assert mismatch({"properties": {"x": {"pattern": "^a$"}}}, {"x": "a\n"}) == "x: 'a\\n' does not match '^a$'"


def test_a_ref_finds_a_pattern_as_it_was_written():
    schema = {"patternProperties": {"^a$": {"maximum": 1}}, "properties": {"x": {"$ref": "#/patternProperties/^a$"}}}
    assert (out_of_bounds(schema, {"x": 1}), bool(out_of_bounds(schema, {"x": 2}))) == (None, True)


def test_patterns_that_cannot_be_checked_together_let_nothing_through():
    schema = {"patternProperties": {"a": {}, "(?i)b": {}}, "additionalProperties": False}
    assert "(?i:...)" in out_of_bounds(schema, {"c": 1})
