"""The commands that only read take a database of format 2 as it is. test/server/format_test.cc says what it holds."""

import gzip

import pytest
from client_harness import ROOT, ask, run, stop_embedded_servers

SMALL = "gemm m=16 n=256 k=256 dtype=bf16 b=col"
THRIFTY = f"{SMALL} objective=energy"


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old.db"
    path.write_bytes(before := gzip.decompress((ROOT / "test/data/fake_machine_format_2.db.gz").read_bytes()))
    yield path
    assert path.read_bytes() == before


def test_a_replica_serves_all_of_it(old, serve):
    (contents,) = ask("db", "check", "--db", old)
    assert (contents["format"], contents["results"], contents["unfinished_jobs"]) == (2, 5, 1)
    replica = ("--server", serve("--read-only", "--db", old, "--http", "off").address)
    assert len(ask("results", *replica)) == 6
    fastest, thriftiest = (ask("best", line, "--device", "h100", *replica)[0] for line in (SMALL, THRIFTY))
    assert fastest["source"] == thriftiest["source"] == "exact"
    assert fastest["time_us"] < thriftiest["time_us"]


def test_listing_and_comparing_upgrade_only_a_copy(old, database):
    stored = ask("results", "--db", old)
    assert len(stored) == 6
    assert ask("jobs", 1, "--db", old)[0]["id"] == 1
    assert len(run("export", "--db", old).stdout.splitlines()) == 5
    database.write_bytes(old.read_bytes())
    ask("best", SMALL, "--device", "h100")
    assert ask("db", "check")[0]["format"] == 3
    assert [row["verdict"] for row in ask("compare", old, database)] == ["too_close_to_tell"] * len(stored)
    stop_embedded_servers(old)


def test_a_listing_follows_the_file_at_once(old, database):
    assert ask("results") == []
    database.write_bytes(old.read_bytes())
    assert len(ask("results")) == 6
    ask("db", "forget", THRIFTY)
    assert len(ask("results")) == 5


def test_a_merge_keeps_the_objectives_apart_and_names_who_merged(old):
    verdicts = {entry["problem"]: entry["verdict"] for entry in ask("db", "merge", old, status=2)}
    assert verdicts[SMALL] == verdicts[THRIFTY] == "added"
    assert all(problem.startswith("custom ") for problem, verdict in verdicts.items() if verdict != "added")
    assert all(result["imported_by"] for result in ask("results"))
    assert len(run("export").stdout.splitlines()) == 5
