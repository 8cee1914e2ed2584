"""What the program does to the user's files and terminal, and what it does with files that are too large."""

import contextlib
import csv
import gzip
import io
import json
import re
import sqlite3
import subprocess

import pytest
from client_harness import PROBLEM, ROOT, WARPTUNE, ask, refusal, run, stop_embedded_servers

from warptune import _fleet

CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
HOSTILE = "x\x9b2J\u202ey\x7f"


def tune(problem, *flags):
    return ask("tune", problem, "--replay", "frozen", "--trials", 2, *flags)


@pytest.fixture
def tuned(recorded):
    tune(recorded[0])
    return recorded[0]


def test_no_output_replaces_a_database(tuned, database, tmp_path):
    (tmp_path / "link").symlink_to(database)
    for target in database, tmp_path / "link", f"{database}-wal":
        for command in (
            ["export", "-o", target],
            ["results", tuned, "--t4", target],
            ["tune", tuned, "--replay", "frozen", "--t4", target],
            ["capture", "-o", target, "--", "true"],
        ):
            assert "database" in refusal(*command)
    assert len(ask("results")) == len(ask("jobs")) == 1


def test_an_output_that_fails_leaves_the_earlier_one(tuned, tmp_path):
    output = tmp_path / "out"
    output.write_text("earlier")
    small_files = ("sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh")
    for command in ["export", "-o", output], ["results", tuned, "--t4", output]:
        ask("results")  # The server must not start under the limit.
        assert subprocess.run([*small_files, WARPTUNE, *command], capture_output=True).returncode != 0
    assert "there is no database" in refusal("export", "--db", tmp_path / "typo.db", "-o", output)
    assert output.read_text() == "earlier"


def test_a_capture_that_records_nothing_makes_no_file(tmp_path):
    refusal("capture", "-o", tmp_path / "shapes.txt", "--", "true", status=1)
    assert not (tmp_path / "shapes.txt").exists()


@pytest.mark.parametrize("command", [["--help"], ["--version"], ["completion", "bash"], ["problems", PROBLEM]])
@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_a_failed_write_to_stdout_is_a_failure(command, redirection):
    assert "cannot write the output" in refusal(
        *command, under=("sh", "-c", f'exec "$@" {redirection}', "sh"), status=1
    )


def test_with_a_server_the_file_must_be_named(tuned, database, dead_address, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPTUNE_SERVER", dead_address)
    for command in ["db", "check"], ["db", "backup", tmp_path / "copy.db"]:
        assert "name the file with --db" in refusal(*command)
        assert not (tmp_path / "copy.db").exists()
        run(*command, "--db", database)


def test_a_misspelled_database_is_named(tmp_path):
    for command in ["results"], ["jobs"], ["export"], ["db", "prune"], ["db", "forget", PROBLEM], ["compare", 1, 2]:
        assert "there is no database" in refusal(*command, "--db", tmp_path / "typo.db")
    assert not list(tmp_path.glob("typo*"))


def test_control_characters_do_not_reach_the_terminal(recorded, tmp_path):
    tune(f"{recorded[0]} name={HOSTILE}")
    table = f"m,n,k,\x1b]0;title\x07\n8,8,8\n\x1b[2J{HOSTILE},8,8\n"
    row = {"problem": PROBLEM, "device": "\x1b[2J\r", "family": "f", "config": "a=1", "time_us": 5}
    (tmp_path / "space.csv").write_text(f"\x1b[2J,time_ms\n{HOSTILE},1\n")
    for done in (
        run("results"),
        run("results", "--json"),
        run("export"),
        run("export", "--json"),
        run("problems", "--names", f"{PROBLEM} name={HOSTILE}"),
        run("problems", "-f", "-", stdin=table),
        run("problems", "-f", tmp_path / "\x1b[2J", status=2),
        run("import", "-", "--json", stdin=json.dumps(row), status=2),
        run("tune", "--space-file", tmp_path / "space.csv"),
    ):
        assert "\\u00" in done.stdout + done.stderr, done.args
        assert not CONTROLS.search(done.stdout + done.stderr), done.args
    assert ask("results")[0]["name"] == HOSTILE


def test_a_fleets_report_has_no_control_characters(capfd):
    outcome = {"name": HOSTILE, "verdict": "refused", "reason": "\x1b[2J"}
    _fleet._report(outcome, "1/1", as_json=True)
    printed = capfd.readouterr()
    assert json.loads(printed.out) == outcome
    assert not CONTROLS.search(printed.out + printed.err)


@pytest.mark.parametrize("name", ["=1+1", " =1+1", "\uff1d1+1", "@a"])
def test_an_exported_name_is_no_formula(name, recorded):
    tune(f"{recorded[0]} name='{name}'")
    (row,) = csv.DictReader(io.StringIO(run("export").stdout))
    assert row["name"] == f"'{name}"


@pytest.mark.parametrize("command", [["problems", "-f"], ["import"], ["db", "forget", "-f"], ["tune", "--space-file"]])
def test_an_endless_file_is_refused(command, tuned):
    little_memory = ("sh", "-c", 'ulimit -d 2000000; exec "$@"', "sh")
    assert "256 MiB" in refusal(*command, "/dev/zero", under=little_memory)


def test_too_many_lines_or_tokens_are_refused():
    assert "4194304 lines" in refusal("problems", "-f", "-", stdin="m,n,k" + "\n" * (2**22 + 1))
    config = '{"model_type": "llama"}'
    assert "more than 262144 problems" in refusal("problems", "-f", "-", "--tokens", "1..65536", stdin=config)


def test_a_leading_zero_is_not_octal():
    config = '{"model_type": "llama"}'
    assert "--tp 10 does not divide" in refusal("problems", "-f", "-", "--tokens", 1, "--tp", "010", stdin=config)


def test_forget_removes_the_problems_that_are_named(recorded):
    first, second = recorded[:2]
    for problem in first, second:
        tune(problem)
    assert run("db", "forget", first, "--dry-run").stdout.startswith("Would remove 1 result")
    assert ask("db", "forget", first, "--device", "a100")[0]["results"] == 0
    assert "dtype" in refusal("db", "forget", "-f", "-", stdin=f"{first}\ngemm m=1 n=1 k=1\n")
    assert len(ask("results")) == 2
    assert ask("db", "forget", "-f", "-", stdin=f"{first}\n{PROBLEM.replace('m=200', 'm=1..3')}\n")[0]["results"] == 1
    assert [result["problem"] for result in ask("results")] == [second]


def test_forget_takes_a_stored_line_that_is_refused_today(database):
    refused = "gemm m=16 n=16 k=140000 dtype=i8 d.dtype=i64 retired=1"
    database.write_bytes(gzip.decompress((ROOT / "test/data/fake_machine_format_2.db.gz").read_bytes()))
    with contextlib.closing(sqlite3.connect(database)) as old, old:
        old.execute("UPDATE searches SET problem = ? WHERE id = (SELECT min(id) FROM searches)", [refused])
    assert "retired" in refusal("problems", refused)
    assert ask("db", "forget", "-f", "-", "--dry-run", stdin=f"{PROBLEM}\n{refused}\n")[0]["results"] == 1
    assert ask("db", "forget", *refused.split())[0]["results"] == 1
    assert "retired" in refusal("db", "forget", refused)


def test_prune_keeps_the_current_results(tuned):
    (current,) = tune(tuned, "--fresh")
    assert ask("db", "prune")[0]["results"] == 0
    assert ask("db", "prune", "--keep", 0, "--dry-run")[0]["jobs"] == len(ask("jobs")) == 2
    assert ask("db", "prune", "--keep", 0)[0]["results"] == 1
    assert [result["id"] for result in ask("results")] == [current["id"]]
    assert "not a time" in refusal("db", "prune", "--keep", "soon")


def test_imported_results_are_labelled(tuned, database, tmp_path):
    other = tmp_path / "other.db"
    try:
        run("import", "-", "--db", other, stdin=run("export").stdout)
        (result,) = ask("results", "--db", other)
        assert result["imported_by"]
        assert f"imported by {result['imported_by']}" in run("results", "--db", other).stdout
        assert "imported" in run("best", tuned, "--replay", "frozen", "--db", other).stdout
        assert "B is imported" in run("compare", database, other).stdout
        assert ask("export", "--db", other)[0]["imported_by"] == result["imported_by"]
        assert "imported" not in run("results").stdout
    finally:
        stop_embedded_servers(other)


def test_an_energy_result_stays_apart_from_the_fastest(tuned, database, tmp_path):
    (row,) = ask("export")
    thrifty = {**row, "problem": f"{tuned} objective=energy", "name": "up", "joules": 0.01}
    run("import", "-", stdin=json.dumps(thrifty))
    assert {each["problem"]: each["joules"] for each in ask("export")} == {tuned: None, thrifty["problem"]: 0.01}
    assert "up (least energy)" in run("results").stdout
    assert "up (least energy)" in run("compare", database, database).stdout
    assert ask("best", thrifty["problem"], "--replay", "frozen")[0]["imported"]
    assert not ask("best", tuned, "--replay", "frozen")[0]["imported"]
