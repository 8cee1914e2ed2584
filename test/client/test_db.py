"""`warptune db`, old formats, bad disks and replicas."""

import contextlib
import gzip
import os
import resource
import sqlite3
import time

import pytest
from client_harness import PROBLEM, ROOT, ask, refusal, run, stop_embedded_servers, wait_until

KEPT = sorted((ROOT / "test/data/formats").glob("*.db.gz"), key=lambda file: int(file.name.split(".")[0]))
FEW = ("--replay", "frozen", "--trials", 3)


def select(database, query):
    with contextlib.closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        return connection.execute(query).fetchall()


def make(database, *problems):
    for problem in problems:
        ask("tune", problem, *FEW, "--db", database)
    stop_embedded_servers(database)
    return database


def test_a_database_of_every_format_is_kept(serve):
    serve("--http", "off")
    (contents,) = ask("db", "check")
    assert [file.name for file in KEPT] == [f"{number}.db.gz" for number in range(2, contents["format"] + 1)]


@pytest.mark.parametrize("kept", KEPT, ids=lambda file: file.name)
def test_a_kept_database_opens_whole(kept, database, recorded, tmp_path):
    database.write_bytes(gzip.decompress(kept.read_bytes()))
    queries = [
        f"SELECT {', '.join(row[1] for row in select(database, f'PRAGMA table_info({view})'))} FROM {view} "
        "WHERE job_id < 3"
        for view in ("best", "trials")
    ]
    before = [select(database, query) for query in queries]
    assert all(before)
    ((oldest,),) = select(database, "SELECT min(result_id) FROM best")
    assert len(ask("db", "merge", database, "--after", oldest, "--db", tmp_path / "merged.db")) == 1
    assert len(ask("db", "merge", database, "--db", tmp_path / "merged.db")) == 2
    stop_embedded_servers(tmp_path / "merged.db")

    (job,) = ask("jobs", 2)
    assert [result["name"] for result in job["results"]] == ["decode", ""]
    assert "m=8" in job["errors"][0]["problem"]
    assert ask("best", recorded[1], "--replay", "frozen")[0]["source"] == "exact"
    assert [select(database, query) for query in queries] == before
    run("jobs", 3, "--watch")  # It had not ended.
    assert f"{ask('db', 'check')[0]['format']}.db.gz" == KEPT[-1].name


def test_backup_beside_the_owner(database, recorded, serve, tmp_path):
    server, snapshot = serve("--http", "off"), tmp_path / "kept/snapshot.db"
    for count, problem in enumerate(recorded[:2], 1):
        ask("tune", problem, *FEW)
        run("db", "backup", snapshot)
        assert len(select(snapshot, "SELECT * FROM best")) == count
    assert os.listdir(snapshot.parent) == ["snapshot.db"]
    assert "2 results" in run("db", "check", "--db", snapshot).stdout

    notes = tmp_path / "notes.txt"
    notes.write_text("mine" * 100)
    assert "will not replace" in refusal("db", "backup", notes)
    assert notes.read_text() == "mine" * 100
    assert "a server has" in refusal("db", "backup", database, "--db", snapshot)
    assert "itself" in refusal("db", "backup", database)
    assert "server's host" in refusal("db", "backup", snapshot, "--server", server.address)
    assert "no database" in refusal("db", "check", "--db", tmp_path / "absent.db")


def test_a_snapshot_is_replaced_unless_it_has_results_of_its_own(database, recorded, tmp_path):
    snapshot = tmp_path / "snapshot.db"
    for count, problem in enumerate(recorded[:2], 1):
        make(database, problem)
        run("db", "backup", snapshot)
        assert len(ask("results", "--db", snapshot)) == count
        stop_embedded_servers(snapshot)
    make(snapshot, recorded[0])
    assert "results of its own" in refusal("db", "backup", snapshot)

    run("db", "backup", damaged := tmp_path / "damaged.db")
    damaged.write_bytes(damaged.read_bytes()[:5000])
    run("db", "backup", damaged)
    run("db", "check", "--db", damaged)


def test_a_file_that_is_copied_after_a_command_is_whole(database, recorded, tmp_path):
    ask("tune", recorded[1], *FEW)
    (tmp_path / "copy.db").write_bytes(database.read_bytes())
    assert ask("db", "check", "--db", tmp_path / "copy.db")[0]["results"] == 1


def test_merge_goes_through_the_owner_and_twice_changes_nothing(database, recorded, serve, tmp_path):
    shards = make(tmp_path / "a.db", recorded[0]), make(tmp_path / "b.db", *recorded[1:])
    before = [shard.read_bytes() for shard in shards]
    server = serve("--http", "off")
    assert "nothing was merged" in refusal("db", "merge", shards[0], tmp_path / "absent.db")
    assert ask("results") == []
    no_room_for_a_copy = ["prlimit", f"--fsize={len(before[1]) // 2}"]
    newest = ask("db", "merge", shards[1], "--after", 1, under=no_room_for_a_copy)
    assert [entry["problem"] for entry in newest] == [recorded[2]]
    for verdicts in (["added", "added", "unchanged"], ["unchanged"] * 3):
        assert [entry["verdict"] for entry in ask("db", "merge", *shards, "--server", server.address)] == verdicts
    query = "SELECT problem, family, config, time_us FROM trials"
    assert sorted(select(database, query)) == sorted(row for shard in shards for row in select(shard, query))
    assert [shard.read_bytes() for shard in shards] == before


def test_merge_brings_an_unknown_device_along(recorded, serve, tmp_path):
    recording = tmp_path / "other.recording"
    recording.write_text((ROOT / "test/data/frozen.recording").read_text().replace("h200-sxm", "made-up"))
    shard = serve("--db", tmp_path / "a.db", "--replay", recording, "--http", "off")
    ask("tune", recorded[1], "--trials", 1, "--server", shard.address)
    run("db", "merge", tmp_path / "a.db")
    assert ask("best", recorded[1], "--device", "replay:made-up")[0]["source"] == "exact"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("", "is damaged"),
        ("PRAGMA application_id = 7", "not a warptune database"),
        ("PRAGMA user_version = 99", "upgrade"),
    ],
)
def test_a_bad_database_is_named_and_left_as_it_was(database, recorded, tmp_path, script, words):
    make(database, recorded[1])
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)
    if not script:
        database.write_bytes(database.read_bytes()[:-8192] + b"x" * 8192)
    before = database.read_bytes()
    for command in (["results"], ["db", "check"], ["db", "backup", tmp_path / "copy.db"], ["serve", "--read-only"]):
        line = refusal(*command, status=1)
        assert words in line
        assert str(database) in line
    assert database.read_bytes() == before
    assert not (tmp_path / "copy.db").exists()


def test_a_full_disk_fails_the_write_and_loses_nothing(database, recorded, serve):
    server = serve("--http", "off", "--log-level", "info")
    for problem in recorded[:2]:  # This compiles, too.
        ask("tune", problem, *FEW)
    query = "SELECT * FROM best"
    before = select(database, query)
    _, most = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (os.path.getsize(f"{database}-wal"), most))
    assert "is full; free some space" in refusal("tune", recorded[0], *FEW, status=1)
    assert ask("best", recorded[0], "--replay", "frozen")[0]["source"] == "exact"
    assert select(database, query) == before
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))
    ask("tune", recorded[0], *FEW)
    run("db", "check")


def test_jobs_wait_for_a_full_disk(database, recorded, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPTUNE_CACHE", str(tmp_path / "empty"))  # So that the jobs take a while.
    server = serve("--http", "off")
    for problem in recorded:
        ask("tune", problem, "--replay=frozen", "--trials=6", "--detach")
    _, most = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (os.path.getsize(f"{database}-wal"), most))
    wait_until(lambda: any("is full" in (job["progress"] or {}).get("obstacle", "") for job in ask("jobs")))
    ask("jobs", 3, "--cancel")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))
    wait_until(lambda: ask("db", "check")[0]["unfinished_jobs"] == 0)
    assert [job["state"] for job in ask("jobs")] == ["cancelled", "done", "done"]


def test_a_network_disk_gets_no_shared_memory_and_one_host(database, recorded, serve, monkeypatch):
    local = serve("--http", "off")
    ask("tune", recorded[0], *FEW)
    local.process.kill()
    local.process.wait()
    os.remove(f"{database}-shm")
    monkeypatch.setenv("WARPTUNE_NETWORK_DISK", "1")
    ask("tune", recorded[1], *FEW)
    assert len(ask("results")) == 2
    assert not list(database.parent.glob("*-shm")) + list(database.parent.glob("*-wal"))
    stop_embedded_servers(database)

    lock = database.with_name(f"{database.name}.lock")
    lock.write_text("4242 server elsewhere\n")
    assert "on the host elsewhere (pid 4242)" in refusal("results", status=1)
    assert lock.read_text() == "4242 server elsewhere\n"
    os.utime(lock, (time.time() - 100,) * 2)
    assert len(ask("results")) == 2


def test_replicas_follow_their_snapshot_and_take_no_job(recorded, serve, tmp_path):
    snapshot = tmp_path / "shared/snapshot.db"
    ask("tune", recorded[0], *FEW)
    run("db", "backup", snapshot)
    replicas = [serve("--read-only", "--db", snapshot, "--replay", "frozen", "--http", "off") for _ in range(2)]

    def sources(replica):
        return [ask("best", problem, "--server", replica.address)[0]["source"] == "exact" for problem in recorded[:2]]

    assert sources(replicas[0]) == [True, False]
    for command in (["tune", PROBLEM], ["jobs", 1, "--cancel"], ["db", "merge", snapshot]):
        assert "read-only" in refusal(*command, "--server", replicas[0].address, status=1)

    ask("tune", recorded[1], *FEW)
    run("db", "backup", snapshot)
    wait_until(lambda: all(sources(replica) == [True, True] for replica in replicas))
    assert os.listdir(snapshot.parent) == ["snapshot.db"]

    snapshot.write_text("half a copy" * 100)
    wait_until(lambda: "keeping the snapshot before" in replicas[0].log)
    assert sources(replicas[0]) == [True, True]


def test_the_cache_keeps_to_its_limit_and_a_damaged_cubin_is_a_miss(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPTUNE_CACHE", str(tmp_path))
    cubins = tmp_path / "cubins"
    shown = run("show", PROBLEM).stdout
    stop_embedded_servers(tmp_path / "results.db")
    damaged = [file for file in cubins.iterdir() if file.is_file()]
    assert damaged
    for file in damaged:
        file.write_bytes(file.read_bytes()[:-100])
    old = cubins / ("0" * 64)
    old.write_bytes(bytes(2 << 20))
    os.utime(old, (0, 0))
    serve("--cache-limit", "2M", "--http", "off")
    assert run("show", PROBLEM).stdout == shown
    wait_until(lambda: not old.exists())
    assert all(file.exists() for file in damaged)
