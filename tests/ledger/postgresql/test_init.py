"""`init --database`: the first home, further ones, and URLs as hosts hand them out."""

import shutil
import socket
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cluster import INITDB, PASSWORD, running_cluster
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.database import read_url
from mcp_setpoint.site import Site
from tests.suites import PASSPHRASE, installed, put


@pytest.fixture
def init(cli):
    return lambda *flags, passphrase=PASSPHRASE: cli("init", "--passphrase-stdin", *flags, stdin=passphrase)


def finding(cli, name):
    return next(each for each in cli("doctor", "--json").json["checks"] if name in each.values())


def test_the_home_remembers_its_database_and_nothing_shows_the_password(cli, init, places, cluster, new_database):
    url = cluster.url_with_password(name := new_database())
    said = [init("--database", f"{url}?sslmode=prefer&channel_binding=require&connect_timeout=15\n"), init()]
    said += [cli(*words) for words in (["audit", "export"], ["audit", "verify"], ["status"])]
    assert [outcome.status for outcome in said] == [0] * 5
    assert "ok" in finding(cli, "policy").values()
    assert cluster.sql("SELECT count(*) FROM credentials", name) == "1"
    assert places.home.database.stat().st_mode & 0o077 == 0
    cluster.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    said += [down := cli("status"), cli("doctor"), init("--database", f"{url}2")]
    assert (down.status, f"127.0.0.1:{cluster.port}/{name}" in down.err) == (2, True)
    assert "not currently accepting connections" in str(finding(cli, "policy"))
    assert "s3cr" not in str(said)
    assert not places.home.ledger.exists()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("s3cr", "s3cr3", "password authentication failed"),
        (quote(PASSWORD, safe=""), PASSWORD, "percent-encoded"),
        ("/postgres", "/absent", "Create that database"),
        ("/postgres", "/postgres?sslmode=require", "rejected SSL"),
        ("/postgres", "/postgres?sslmode=always", "sslmode"),
        ("/postgres", "/postgres?sslmod=require", "Correct that parameter"),
        ("/postgres", "/postgres?require_auth=md5", "require_auth, which the driver"),
        ("/postgres", "/postgres?sslmode=verify-ca&sslrootcert=/absent", "sslrootcert, /absent, does not exist"),
        ("/postgres", "/postgres?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("/postgres", "/postgres?port=80811", "1 to 65535"),
        ("/postgres", "/postgres?target_session_attrs=standby", "None of the hosts match"),
        ("postgres://", "mysql://", "Write it like"),
    ],
)
def test_a_url_that_does_not_work_is_explained_and_not_remembered(init, places, cluster, old, new, said):
    outcome = init("--database", cluster.url_with_password("postgres").replace(old, new))
    assert (outcome.status, said in outcome.err, "s3cr" in outcome.err, "rd@" in outcome.err) == (2, True, False, False)
    assert not places.home.has_ledger()


def test_a_server_s_certificate_is_checked_as_sslmode_says(init, tmp_path, monkeypatch):
    request = [installed("openssl"), "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=localhost"]
    with running_cluster(installed(*INITDB), fsync="off") as cluster:
        data = cluster.folder / "data"
        subprocess.run([*request, "-keyout", "server.key", "-out", "server.crt"], cwd=data, check=True)
        shutil.chown(data / "server.key", data.owner())
        cluster.sql("ALTER SYSTEM SET ssl = on")
        cluster.crash()
        cluster.start()
        url = f"{cluster.url_with_password('postgres')}?sslrootcert={data}/server.crt&sslmode="
        assert "certificate is not valid for" in init("--database", f"{url}verify-full").err
        assert init("--database", f"{url}verify-ca").status == 0
        by_name = f"{cluster.url_with_password('postgres').replace('127.0.0.1', 'localhost')}?sslrootcert=system"
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
        assert "certificate verify failed" in init("--database", by_name, "--home", tmp_path / "second").err
        monkeypatch.setenv("SSL_CERT_FILE", str(data / "server.crt"))
        assert init("--database", by_name, "--home", tmp_path / "second").status == 0


def test_a_silent_host_is_passed_over_and_libpqs_own_parameters_do_no_harm(init, cluster, new_database, monkeypatch):
    monkeypatch.setattr("mcp_setpoint.ledger.postgresql.CONNECT_SECONDS", 1.5)
    tuning = "sslsni=1&sslcompression=0&tcp_user_timeout=9&gssencmode=disable&options=-c%20work_mem%3D8MB"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = cluster.url_with_password(new_database()).replace("@", f"@127.0.0.1:{silent.getsockname()[1]},")
        assert init("--database", f"{url}?{tuning}").status == 0


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("a:1,[::1]:2,b/db", "a:1,[::1]:2,b/db"),
        ("a/db?port=2", "a:2/db"),
        ("a:1/db?host=b,::1", "b:1,[::1]:1/db"),
        ("/db?host=/run/pg,b&port=1,2", "/run/pg:1,b:2/db"),
        ("/db", "localhost/db"),
    ],
)
def test_hosts_and_ports_are_read_as_libpq_reads_them(written, name):
    database = read_url(f"postgres://ada@{written}")
    assert (database.name, read_url(database.url)) == (name, database)


@given(st.text("@/?#:[]%&=, 1x"), st.text("@/?#:[]%&=, 1x"))
def test_a_password_that_was_not_encoded_is_refused_or_kept_out_of_the_name(before, after):
    try:
        shown = repr(read_url(f"postgres://ada:{before}hunter{after}@db.invalid:5432/ledger"))
    except SetpointError as error:
        shown = str(error)
    assert "hunter" not in shown


@pytest.mark.parametrize("content", ["", "sqlite:///ledger.sqlite", None])
def test_a_damaged_record_of_the_database_never_means_sqlite(cli, places, content):
    places.home.create()
    if content is None:
        places.home.database.symlink_to("gone")
    else:
        places.home.database.write_text(content)
    outcome = cli("status")
    assert (outcome.status, "database.url" in outcome.err, places.home.ledger.exists()) == (2, True, False)


def test_a_database_that_was_emptied_does_not_verify(cli, places, cluster, new_database):
    put(places.home.root, "database.url", f"\ufeff{cluster.url(new_database())}\r\n")
    outcome = cli("audit", "verify")
    assert (outcome.status, "holds no ledger" in outcome.err) == (2, True)


def test_a_missing_extra_names_the_remedy(init, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    assert "'.[postgres]'" in init("--database", f"postgres:///ledger?host={tmp_path}").err


def test_another_application_s_database_is_left_alone(init, cluster, new_database):
    cluster.sql("CREATE TABLE alembic_version (version_num text)", name := new_database())
    assert "empty database of its own" in init("--database", cluster.url(name)).err


def test_evals_accepted_before_there_was_an_owner_are_no_obstacle(
    cli, init, workspace, cluster, new_database, monkeypatch
):
    monkeypatch.setattr(Site, "has_hooks", lambda _: True)
    script = put(workspace, "setpoint-evals/shop/a/test.sh", "grep a state")
    cli("gate", "--suite", "shop")
    script.write_text("true")
    assert "Accepted" in cli("accept", stdin="y\n").out
    assert init("--database", cluster.url(new_database())).status == 0


def test_a_home_with_a_history_cannot_leave_it_behind(init, places, cluster, new_database):
    init()
    assert "ledger move" in init("--database", cluster.url(new_database())).err
    assert not places.home.has_database()


def test_a_second_home_joins_on_the_passphrase_and_never_changes_the_policy(cli, init, places, cluster, new_database):
    put(places.home.root, "policies/interlocks.toml", 'forbid = ["delete_*"]')
    init("--database", url := cluster.url(new_database()))
    policy, second = places.home.snapshot.read_text(), places.home.root.with_name("second")
    assert "Wrong passphrase" in init("--database", url, "--home", second, passphrase="a guess").err
    assert [path.name for path in second.iterdir()] == [".not-set-up"]
    assert init("--database", url, "--home", second, "--json").json["different"] == ["policies/interlocks.toml"]
    shutil.copy(places.home.policies / "interlocks.toml", second / "policies")
    assert init("--home", second, "--json").json["different"] == []
    assert (second / "applied/policy.json").read_text() == policy
    assert cli("audit", "export").out.count("policy.applied") == 1
