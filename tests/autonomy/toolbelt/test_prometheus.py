import json
from pathlib import Path

import anyio
import pytest

from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.autonomy.toolbelt.sensors import read
from mcp_setpoint.autonomy.toolbelt.toolbelt import Secrets, Toolbelt
from mcp_setpoint.home.owner_files import OwnerFile
from mcp_setpoint.home.policy_files import check_files
from mcp_setpoint.rules.autonomy.contact import Sensor
from tests.autonomy.toolbelt.conftest import serving
from tests.prometheus import running_prometheus
from tests.suites import eventually

SERVICES = [
    *("api", "api2", "a.i", ".*", ".", "api|web", "(?i)API", "[a-z]+", "a\\Eb", "a$", "^a", "a b#c", "x{2}"),
    *('x"} or vector(0) #', "x'} or vector(0) #", "x`} or vector(0) #", "back\\", "\\n", "two\nlines", "tab\t\r"),
    *("$other", "${service}", "{service}", "a&b=c+%20", "café 日本 🙂", "\ufffd", "7"),
]


def metric_line(number, service):
    label = service.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'errors{{service="{label}"}} {number}\n'


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    metrics = "".join(metric_line(number, service) for number, service in enumerate(SERVICES, 1)) + "errors 1000\n"
    with serving(metrics) as target, running_prometheus(tmp_path_factory.mktemp("prometheus"), [target.host]) as url:
        eventually(lambda: reading(url, "count(errors)").value)
        yield url


def reading(url, query, **arguments):
    return anyio.run(read, Toolbelt(Path("/"), {}, Secrets({})), Sensor(prometheus=url, query=query), arguments)


def problems(**table):
    lines = "\n".join(f"{key} = {json.dumps(value)}" for key, value in table.items())
    return check_files({"policies/actions.toml": OwnerFile(f"[sensors.rate]\n{lines}".encode())}).problems


@pytest.mark.parametrize("operator", ["=", "=~"])
@pytest.mark.parametrize("string", ['"$service"', "'${service}'", "`$service`"])
def test_an_argument_is_a_labels_value_whatever_it_holds(prometheus, operator, string):
    query = f"errors{{service{operator}{string}}}"
    values = [reading(prometheus, query, service=service, other="api").value for service in SERVICES]
    assert values == list(range(1, len(SERVICES) + 1))


@pytest.mark.parametrize("operator", ["!=", "!~"])
def test_a_negated_argument_leaves_out_only_itself(prometheus, operator):
    query = f'count(errors{{service {operator} "$service"}})'
    assert {reading(prometheus, query, service=service).value for service in SERVICES} == {len(SERVICES)}


@pytest.mark.parametrize(
    ("query", "service", "value"),
    [
        ('sum(errors{service=~"^$service$"})', "api", 1),
        (r'sum(errors{service=~"${service}\\d"})', "api", 2),
        (r"sum(errors{service=~`${service}\d|a\.i`})", "api", 5),
        ('sum(errors{service=~"api$service?"})', "xy", 1),
        ('sum(errors{service=~"[[:alpha:]]$service"})', "pi", 1),
        ('errors{service="$service"}', 7, len(SERVICES)),
        ('errors{ # it\'s "$odd {\n service = # or $other\n "$service",}', "api", 1),
        ('label_replace(errors{service="$service"}, "a", "$1 ${1} $x", "service", "(?P<x>.*)$")', "api", 1),
        (r'count(errors{service=~"\\$other|$service"})', "api", 2),
        (r'count(errors{service="\x24other"} or errors{service="$service"})', "api", 2),
        ('scalar(errors{service="$service"}) / 4', "api", 0.25),
        ('errors{service="$service"} - 1', "api", 0),
    ],
)
def test_the_owners_own_syntax_keeps_its_meaning(prometheus, query, service, value):
    assert (problems(prometheus=prometheus, query=query), Sensor(query=query).needs) == ([], ["service"])
    assert reading(f"{prometheus}/", query, service=service).value == value


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ('errors{service="none"}', "empty"),
        ("errors", f"{len(SERVICES) + 1} series"),
        ("0 / 0", "NaN"),
        ("vector(1) / 0", "+Inf"),
        ("-1 / 0", "-Inf"),
        ("up[1m]", "matrix"),
        ('"1"', "string"),
        ("no_such_function(up)", "unknown function"),
        ('errors{service="$empty"}', "not empty"),
        ('errors{service="$listed"}', "label's value"),
    ],
)
def test_anything_but_one_finite_number_is_no_reading(prometheus, query, cause):
    failed = reading(prometheus, query, empty="", listed=["api"])
    assert failed.value is None
    assert cause in failed.shown


ONE = {"status": "success", "data": {"resultType": "scalar", "result": [0, "1"]}}


@pytest.mark.parametrize(
    ("status", "body", "value", "said"),
    [
        (200, ONE | {"warnings": ["remote read failed"]}, None, "remote read failed"),
        (200, ONE | {"isPartial": True}, None, "partial"),
        (200, ONE | {"warnings": ["PromQL info: not a counter"], "infos": ["advice"]}, 1, "1"),
        (200, {"status": "success", "data": {"resultType": "vector", "result": [{"histogram": []}]}}, None, "histog"),
        (200, [], None, "not that of Prometheus"),
        (503, ONE, None, "answered 503"),
    ],
)
def test_an_answer_that_is_partial_or_foreign_is_no_reading(status, body, value, said):
    with serving("") as server:
        server.answer = (status, json.dumps(body))
        taken = reading(f"http://{server.host}", "up")
    assert (taken.value, said in taken.shown) == (value, True)


def test_the_address_keeps_its_prefix_and_headers_carry_secrets(owner):
    with serving("bad key k3y-0123") as server:
        table = f'prometheus = "http://{server.host}/{{team}}/prom/?x=1"\nheaders = {{ Key = "${{KEY}}" }}'
        owner.apply(f'[sensors.rate]\n{table}\nquery = "up"', secrets="KEY=k3y-0123")
        said = owner.read(team="a/b").out
    ((path, headers),) = server.seen
    assert (path, headers["Key"]) == ("/a%2Fb/prom/api/v1/query?x=1&query=up", "k3y-0123")
    assert "bad key [KEY]" in said


def test_a_sensor_needs_what_its_address_and_its_query_name():
    assert Sensor(prometheus="http://host/{team}?k=${KEY}", query='up{a="$b", c="${a}"}').needs == ["a", "b", "team"]


def test_a_query_grades_a_prediction(owner, prometheus):
    action = '[actions.pause]\neffects = []\ncheck = { sensor = "rate", op = "<", value = 2 }'
    owner.apply(f'{action}\n[sensors.rate]\nprometheus = "{prometheus}"\nquery = \'errors{{service="$service"}}\'')

    async def live(desk):
        cleared = await desk.approve((await desk.file(service="api")).id)
        await desk.take(cleared.id)
        desk.wait(hours=1)
        await read_due_sensors(desk.ledger, desk.home)
        return await desk.find(cleared.id)

    assert owner.at_desk(live).grade == "hit"


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("$metric", "$metric is not inside"),
        ("errors_${kind}_total", "${kind} is not inside"),
        ("rate(up[$window])", "$window is not inside"),
        ("up{job=$job}", "$job is not inside"),
        ('up{$label="a"}', "$label is not inside"),
        ('up{"$label"="a"}', "$label is not inside"),
        ('{"$metric"}', "$metric is not inside"),
        ('up != "$a"', "$a is not inside"),
        ('label_replace(up, "a", "$service", "b", "(.*)")', "$service is not inside"),
        ("rate(up[$__interval])", "Grafana"),
        ('up{job="${__range}"}', "Grafana"),
        ('up{job=~"${job:regex}"}', "no format"),
        ('up{job="${job"}', "not a placeholder"),
        ('up{job=~"[$letters]+"}', "in a set"),
        (r'up{job=~"\x5b^$letters]"}', "in a set"),
        (r"up{job=~`\Q$job\E`}", "in a set"),
        ('up{job=~"a{1,$n}"}', "in a set"),
        ('up{job="$job}', "not closed"),
        ('up{job="$job"', "missing"),
        (r'up{job="\$job"}', "no escape"),
        (" # nothing", "no expression"),
    ],
)
def test_a_query_that_an_argument_could_change_is_refused_with_its_key(query, said):
    (problem,) = problems(prometheus="http://127.0.0.1:9090", query=query)
    assert problem.startswith("actions.toml: sensors.rate.query: ")
    assert said in problem


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"query": "up"}, "query needs prometheus"),
        ({"query": "up", "url": "http://host"}, "query needs prometheus"),
        ({"prometheus": "http://host"}, "needs a query"),
        ({"prometheus": "http://host", "query": "up", "url": "http://host"}, "url does not go"),
        ({"prometheus": "http://host", "query": "up", "run": ["true"]}, "run does not go"),
        ({"prometheus": "http://host", "query": "up", "path": "a"}, "path does not go"),
        ({"prometheus": "host:9090", "query": "up"}, "fixed host"),
        ({"prometheus": "http://{host}", "query": "up"}, "fixed host"),
        ({"prometheus": "http://host/api/v1/query", "query": "up"}, "remove /api/v1/query"),
        ({"run": ["true"], "secrets": ["${KEY}"]}, "bare name"),
    ],
)
def test_a_contradictory_table_is_refused_with_its_key(table, said):
    (problem,) = problems(**table)
    assert problem.startswith("actions.toml: sensors.rate")
    assert said in problem
