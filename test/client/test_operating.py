"""The server's config file, logs and metrics."""

import json
import os
import urllib.request

import pytest
from client_harness import PROBLEM, ask, refusal, run, wait_until

SNAPSHOT_TIME = "warptune_snapshot_timestamp_seconds"


def test_a_config_file_sets_what_the_command_line_does_not(serve, tmp_path, recorded):
    config = tmp_path / "server.toml"
    config.write_text(
        f'# The team\'s server.\ndb = "{tmp_path / "team.db"}"\nlisten = "127.0.0.1:1"\nhttp = "off"\n'
        'replay = "frozen"\nno-shipped = true\ngpus = [0, 1]\ncache-limit = "1G"\ndrain = "2m"\n'
    )
    server = serve("--config", config)
    assert ask("best", PROBLEM, "--server", server.address)[0]["device"] == "replay:h200-sxm"
    assert (tmp_path / "team.db").exists()
    assert "dashboard" not in server.log

    for text, words in [('tokns = "file"', "tokns"), ('drain = "soon"', "drain"), ('listen = "7471"', "HOST:PORT")]:
        config.write_text(text)
        assert words in refusal("serve", "--config", config)
    assert "absent.toml" in refusal("serve", "--config", tmp_path / "absent.toml")


def test_json_logs(serve, tmp_path):
    odd = tmp_path / 'a "quoted"\nname.db'
    server = serve("--log-format", "json", "--db", odd, "--http", "off")
    failure = json.loads(refusal("serve", "--log-format", "json", "--db", odd, status=1))
    assert "owned by another server" in failure["message"]
    server.stop()
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "message")}
    assert f"database {odd}" in [line["message"] for line in lines]


def metrics_of(server):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{server.dashboard}/metrics") as response:
        lines = [line.rsplit(" ", 1) for line in response.read().decode().splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in lines}


def test_metrics_count_what_happened(serve, recorded):
    server = serve("--replay", "frozen", "--http", "127.0.0.1:0")
    (result,) = ask("tune", recorded[1], "--trials", 2)
    ask("best", recorded[1])
    refusal("jobs", 99)
    values = metrics_of(server)
    assert values['warptune_lookups_total{source="exact"}'] == 1
    assert values['warptune_rpcs_total{code="NOT_FOUND",method="GetJob"}'] == 1
    assert values['warptune_rpc_seconds_count{method="SubmitJob"}'] == 1
    assert values['warptune_trials_total{device="replay:h200-sxm",outcome="passed"}'] == result["tried"]
    assert values["warptune_jobs"] == 0
    assert values["process_resident_memory_bytes"] > 1e6
    assert SNAPSHOT_TIME not in values


def test_a_replica_says_how_old_its_snapshot_is(serve, tmp_path):
    snapshot = tmp_path / "snapshot.db"
    serve("--http", "off")
    run("db", "backup", snapshot)
    os.utime(snapshot, (0, 1_700_000_000))
    replica = serve("--read-only", "--db", snapshot, "--http", "127.0.0.1:0")
    assert metrics_of(replica)[SNAPSHOT_TIME] == 1_700_000_000
    run("db", "backup", snapshot)
    wait_until(lambda: metrics_of(replica)[SNAPSHOT_TIME] == snapshot.stat().st_mtime_ns // 10**9)


def test_a_refused_start_makes_no_database(database):
    assert "is empty" in refusal("serve", "--tokens", "")
    assert "--cache-limit" in refusal("serve", "--cache-limit=-1")
    assert "needs tokens and TLS" in refusal("serve", "--http", "0.0.0.0:0")
    assert not database.exists()


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ('"a#b c.db" # A comment.', "a#b c.db"),
        ("'a,b\\n;.db'", "a,b\\n;.db"),
        ('"\\u00e9 \\"q\\".db"', 'é "q".db'),
        ('"""\n[a, b]"""', "[a, b]"),
    ],
)
def test_a_config_file_is_toml(serve, tmp_path, monkeypatch, value, name):
    monkeypatch.chdir(tmp_path)
    text = f'db = {value}\nhttp = "off"\nhttp-host = [\n  "a",\n  "b",\n]\ngpus = []\ninsecure = false\n'
    text += "read-only = false\ntune-misses = true\n"
    (tmp_path / "server.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    serve("--config", "server.toml")
    assert (tmp_path / name).exists()


@pytest.mark.parametrize(
    "line",
    [
        "db = results.db",
        'db = ""',
        "db = true",
        'db = ["a", "b"]',
        'db = "~/a.db"',
        'insecure = "no"',
        "[db]",
        "[server]",
        "http = 'x'",
    ],
)
def test_a_mistake_in_a_config_file_is_named_by_its_line(tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "server.toml").write_text(f'http = "off"\n{line}\n')
    assert "server.toml:2: " in refusal("serve", "--config", "server.toml")


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_users_text_can_neither_forge_a_log_line_nor_steer_a_terminal(serve, log_format):
    server = serve("--http", "off", "--log-level", "debug", "--log-format", log_format)
    run("best", PROBLEM, "--device", "x\x1b[2J\x9b\u202e\nforged", "--server", server.address, status=2)
    (line,) = (line for line in server.log.split("\n") if "forged" in line)
    assert line.isprintable()
    assert "[2J" in line
