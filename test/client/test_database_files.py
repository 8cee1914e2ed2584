"""The database as a file: who creates it, what a backup may replace, and what happens when it is taken away."""

import gzip
import os
import shutil
import signal
import sqlite3
import subprocess
import urllib.error
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import pytest
from client_harness import PROBLEM, ROOT, WARPTUNE, ask, is_owned, refusal, run, stop_embedded_servers, wait_until

import warptune

FEW = ("--replay", "frozen", "--trials", 1)
RELEASED = gzip.decompress((ROOT / "test/data/formats/2.db.gz").read_bytes())


def count(database):
    return ask("db", "check", "--db", database)[0]["results"]


def is_healthy(server):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{server.dashboard}/healthz"):
            return True
    except urllib.error.HTTPError as error:
        error.close()
        return False


def test_reading_creates_no_database(tmp_path, monkeypatch, recorded):
    database = tmp_path / "fresh/results.db"
    monkeypatch.setenv("WARPTUNE_DB", str(database))
    monkeypatch.delenv("WARPTUNE_NO_SHIPPED")
    shipped = ask("results")[0]
    assert ask("best", shipped["problem"], "--device", shipped["device"])[0]["source"] == "exact"
    for command in (["jobs"], ["devices"], ["space", PROBLEM]):
        run(*command)
    client = warptune.Client(replay="frozen")
    assert client.lookup(recorded[1]).source != "exact"
    assert not database.parent.exists()

    client.tune(recorded[1], trials=1).wait()
    client.refresh()
    assert client.lookup(recorded[1]).source == "exact"
    assert count(database) == 1
    stop_embedded_servers(database)


def test_a_backup_replaces_only_a_snapshot_of_the_same_database(database, recorded, serve, tmp_path):
    snapshot, empty, other, older = (tmp_path / f"{name}.db" for name in ("snapshot", "empty", "other", "older"))
    ask("tune", recorded[1], *FEW)
    run("db", "backup", older)
    ask("tune", recorded[2], *FEW)
    run("db", "backup", snapshot)
    serve("--db", empty, "--http", "off")
    for problem in recorded:
        ask("tune", problem, *FEW, "--db", other)
    stop_embedded_servers(other)
    before = snapshot.read_bytes()
    for source in (empty, other, older):
        assert "results of its own" in refusal("db", "backup", snapshot, "--db", source)
    assert "belongs to the database" in refusal("db", "backup", f"{database}-wal")
    assert snapshot.read_bytes() == before

    replica = serve("--read-only", "--db", snapshot, "--http", "off")
    run("db", "backup", tmp_path / "blank.db", "--db", empty)
    os.replace(tmp_path / "blank.db", snapshot)
    wait_until(lambda: "never held a result" in replica.log)
    assert len(ask("results", "--server", replica.address)) == 2


@pytest.mark.parametrize("is_released", [True, False])
def test_a_backup_works_after_an_upgrade_and_after_removals(is_released, database, recorded, tmp_path):
    if is_released:
        database.write_bytes(RELEASED)
    else:
        ask("tune", recorded[1], *FEW)
    run("db", "backup", snapshot := tmp_path / "snapshot.db")
    for result in ask("results"):
        run("db", "forget", result["problem"])
    run("db", "prune", "--keep", "0")
    run("db", "backup", snapshot)
    assert count(snapshot) == 0


def open_files(pid):
    """Those of a process and of its children."""
    with suppress(OSError):
        yield from (os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir())
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from open_files(child)


@pytest.mark.parametrize("command", ["backup", "merge", "replica"])
def test_a_killed_copy_leaves_nothing_behind(command, database, tmp_path, monkeypatch):
    large, scratch = tmp_path / "large.db", tmp_path / "scratch"
    large.write_bytes(RELEASED)
    with closing(sqlite3.connect(large)) as connection, connection:
        connection.execute("INSERT INTO sources VALUES ('padding', zeroblob(100000000))")
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    words = {
        "backup": ["db", "backup", scratch / "snapshot.db", "--db", large],
        "merge": ["db", "merge", large],
        "replica": ["serve", "--read-only", "--db", large, "--listen", "127.0.0.1:0", "--http", "off"],
    }[command]
    with subprocess.Popen([WARPTUNE, *words], stderr=subprocess.DEVNULL, start_new_session=True) as process:
        while process.poll() is None and not any(name.startswith(str(scratch)) for name in open_files(process.pid)):
            pass
        os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL
    assert os.listdir(scratch) == []
    large.unlink()


@pytest.mark.parametrize("accident", ["deleted", "-wal", "-shm", "replaced", "overwritten"])
def test_a_server_that_loses_its_database_says_so(accident, database, recorded, serve, tmp_path):
    server = serve("--http", "127.0.0.1:0")
    ask("tune", recorded[1], *FEW)
    run("db", "backup", snapshot := tmp_path / "snapshot.db")
    ask("tune", recorded[2], *FEW)
    assert is_healthy(server)
    if accident == "replaced":
        os.replace(snapshot, database)
    elif accident == "overwritten":
        shutil.copyfile(snapshot, database)
    else:
        os.remove(database if accident == "deleted" else f"{database}{accident}")
    assert "nothing more can be stored" in refusal("tune", recorded[0], *FEW, "--server", server.address, status=1)
    wait_until(lambda: not is_healthy(server))
    if accident == "deleted":
        wait_until(lambda: "is now in" in server.log)
        (database,) = tmp_path.glob("results.db.rescued-*")
    server.process.kill()
    server.process.wait()
    assert count(database) == (1 if accident in ("replaced", "overwritten") else 2)


def test_a_deleted_lock_file_gives_no_second_owner(database, recorded, serve):
    server = serve("--http", "127.0.0.1:0")
    os.remove(f"{database}.lock")
    wait_until(lambda: os.path.exists(f"{database}.lock") and os.path.getsize(f"{database}.lock") > 0)
    assert is_owned(database)
    assert "owned by another server" in refusal("serve", "--listen", "127.0.0.1:0", status=1)
    ask("tune", recorded[1], *FEW)
    assert is_healthy(server)


@pytest.mark.parametrize("pattern", ["results.db", "results.db*"])
def test_a_command_after_rm_starts_a_new_database(pattern, database, recorded):
    ask("tune", recorded[1], *FEW)
    for file in sorted(database.parent.glob(pattern)):
        file.unlink()
    ask("tune", recorded[2], *FEW)
    assert [result["problem"] for result in ask("results")] == [recorded[2]]
    assert count(database) == 1
