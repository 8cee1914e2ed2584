"""Filtering and comparing results, tuning the stale ones, and reading the database with SQL."""

import contextlib
import json
import re
import sqlite3

import pytest
from client_harness import ROOT, ask, refusal, run, stop_embedded_servers
from conftest import RECORDINGS
from planting import reseal

SQUARE = "gemm m=1024 n=1024 k=1024 dtype=bf16 b=col"
DECODE = "gemm m=16 n=4096 k=4096 dtype=bf16 b=col"
QUICK = ("--trials", 2)


def tune(*problems, replay="frozen", flags=()):
    return ask("tune", "-f", "-", "--replay", replay, *QUICK, *flags, stdin="\n".join(problems))


@pytest.fixture
def slowed(tmp_path, monkeypatch):
    """Adds the recordings "by1" and "by10", in which DECODE takes that many percent longer than in "frozen"."""
    folder = tmp_path / "recordings"
    folder.mkdir()
    for name, factor in {"frozen": 1, "by1": 1.01, "by10": 1.1}.items():
        lines, problem = [], ""
        for line in (RECORDINGS / "frozen.recording").read_text().splitlines():
            words = line.split()
            if line.startswith("problem "):
                problem = line.removeprefix("problem ")
            if line.startswith("ok ") and problem == DECODE:
                line = " ".join(words[:3] + [f"{float(sample) * factor:.4f}" for sample in words[3:]])
            lines.append(line)
        (folder / f"{name}.recording").write_text("\n".join(lines) + "\n")
    monkeypatch.setenv("WARPTUNE_RECORDINGS", str(folder))


def verdicts(*arguments, **options):
    return {row["problem"]: row["verdict"] for row in ask("compare", *arguments, **options)}


def test_filters_narrow_the_results(monkeypatch):
    monkeypatch.delenv("WARPTUNE_NO_SHIPPED")

    def problems(*filters):
        return {result["problem"] for result in ask("results", *filters)}

    everything = problems()
    assert problems("--op", "conv") == {line for line in everything if line.startswith("conv ")} != set()
    assert problems("--type", "e4m3") == {line for line in everything if "=e4m3" in line} != set()
    small = problems("--op", "gemm", "--size", "m=2..16,n=4096", "--size", "k=4096..")
    assert DECODE in small
    assert all(re.search(r"m=(\d|1[0-6]) n=4096 ", line) and " m=1 " not in line for line in small)
    stale, current = (
        {(result["problem"], result["device"]) for result in ask("results", flag)} for flag in ("--stale", "--current")
    )
    assert {problem for problem, _ in stale | current} == everything
    assert not stale & current
    assert "leave none" in run("results", "--size", "m=123456789").stderr


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (("results", "--op", "gem"), "did you mean 'gemm'"),
        (("results", "--type", "bf17"), "bf16"),
        *((("results", "--size", size), "m=1..128") for size in ("m", "m=", "=4", "m=9..2", "m=..", "m=1k")),
        (("compare", "1", "2", "--fail-on-regression", "3"), "such as 3%"),
        (("compare", "1", "2", "--noise", "nan%"), "such as 3%"),
        (("compare", "1"), "--help"),
        (("compare", "7", "8"), "job 7"),
        (("compare", "absent.db", "h100"), "no database absent.db"),
        (("compare", "h100", "h200"), "nothing to compare"),
    ],
)
def test_bad_input_is_refused(arguments, remedy):
    assert remedy in refusal(*arguments)


def test_another_configuration_of_one_kernel_is_allowed_more_noise(recorded, database, tmp_path):
    tune(DECODE)
    row = json.loads(run("export", "--json").stdout)
    other_config = re.sub(r"prefetch=\d+", "prefetch=1", row["config"])
    for number, (factor, config, verdict) in enumerate(
        [(1.03, row["config"], "slower"), (1.03, other_config, "too_close_to_tell"), (1.1, other_config, "slower")]
    ):
        later = row | dict.fromkeys(("time_us", "low_us", "high_us"), factor * row["high_us"]) | {"config": config}
        run("import", "-", "--db", tmp_path / f"{number}.db", stdin=json.dumps(later))
        assert verdicts(database, tmp_path / f"{number}.db") == {DECODE: verdict}


@pytest.mark.usefixtures("slowed")
def test_jobs_are_compared_beyond_the_noise():
    for replay in ("frozen", "by1", "by10"):
        tune(SQUARE, DECODE, replay=replay)
    tune(SQUARE)

    assert set(verdicts(1, 2, "--fail-on-regression", "0%").values()) == {"too_close_to_tell"}
    assert verdicts(1, 3) == {SQUARE: "too_close_to_tell", DECODE: "slower"}
    assert verdicts(3, 1, "--fail-on-regression", "3%")[DECODE] == "faster"
    assert verdicts(1, 3, "--noise", "20%")[DECODE] == "too_close_to_tell"
    assert verdicts(1, 3, "--size", "m=1024") == {SQUARE: "too_close_to_tell"}
    assert ask("compare", 1, 3, "--no-libraries")[1]["change"] == pytest.approx(0.1, abs=0.02)

    gate = run("compare", 1, 3, "--fail-on-regression", "3%", status=1)
    assert "more than 3% slower on 1 problem" in gate.stderr
    assert "0 faster, 1 slower and 1 too close to tell" in gate.stdout
    assert "replayed" in gate.stdout
    run("compare", 1, 3, "--fail-on-regression", "15%")
    assert verdicts(1, 4, "--fail-on-regression", "3%", status=1)[DECODE] == "only_in_a"
    assert verdicts(4, 1, "--fail-on-regression", "3%")[DECODE] == "only_in_b"


def test_chained_times_are_stale_and_not_compared_with_others(tmp_path, monkeypatch):
    text = (RECORDINGS / "frozen.recording").read_text()
    (tmp_path / "frozen.recording").write_text(text)
    (tmp_path / "chained.recording").write_text(text.replace("timing interleaved\n", ""))
    monkeypatch.setenv("WARPTUNE_RECORDINGS", str(tmp_path))
    assert tune(DECODE, replay="chained")[0]["timing_method"] == "chained"
    assert [result["problem"] for result in ask("results", "--stale")] == [DECODE]
    assert tune(DECODE)[0]["timing_method"] == "interleaved"
    tune(DECODE, replay="chained")
    assert ask("results", "--stale") == []

    assert [(row["verdict"], row["change"]) for row in ask("compare", 1, 2)] == [("timed_differently", None)]
    done = run("compare", 1, 2)
    assert "A is stale and chained" in done.stdout
    assert "%" not in done.stdout.replace("95%", "")
    assert "warptune tune --stale" in done.stderr
    assert "timed differently on 1 problem" in run("compare", 2, 1, "--fail-on-regression", "50%", status=1).stderr
    assert verdicts(1, 3, "--fail-on-regression", "3%") == {DECODE: "too_close_to_tell"}


@pytest.mark.usefixtures("slowed")
def test_databases_and_devices_are_compared(database, tmp_path, monkeypatch, dead_address):
    monkeypatch.delenv("WARPTUNE_NO_SHIPPED")
    other = tmp_path / "other.db"
    try:
        tune(DECODE)
        tune(DECODE, replay="by10", flags=("--db", other))
        shared = [row for row in ask("compare", "h200", "replay:h200-sxm") if row["a"] and row["b"]]
        assert [(row["a"]["device"], row["b"]["device"]) for row in shared] == [("h200-sxm", "replay:h200-sxm")]
        monkeypatch.setenv("WARPTUNE_SERVER", dead_address)
        assert verdicts(database, other) == {DECODE: "slower"}
    finally:
        stop_embedded_servers(other)


@pytest.mark.usefixtures("recorded")
def test_stale_results_are_tuned_again_and_stay_in_the_history(database):
    _, old = tune(SQUARE, DECODE + " name=decode")
    again = ("tune", "--stale", "--replay", "frozen", *QUICK)
    assert "no stale result" in run(*again).stderr
    stop_embedded_servers(database)
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        (message,) = db.execute("SELECT message FROM searches WHERE id = ?", [old["id"]]).fetchone()
        older = message.replace(old["compiler"].encode(), b"x" * len(old["compiler"]))
        db.execute("UPDATE searches SET message = ? WHERE id = ?", [older, old["id"]])
        reseal(db)

    assert [result["problem"] for result in ask("results", "--stale")] == [DECODE]
    assert "A is stale, B is stale" in run("compare", "1", database).stdout
    assert "no stale result" in run(*again, SQUARE).stderr
    assert [(result["problem"], result["name"]) for result in ask(*again)] == [(DECODE, "decode")]
    assert ask("results", "--stale") == []
    with contextlib.closing(sqlite3.connect(database)) as db:
        searches = db.execute(
            "SELECT DISTINCT result_id, is_current FROM trials WHERE problem = ? ORDER BY 1", [DECODE]
        )
        assert searches.fetchall() == [(old["id"], 0), (old["id"] + 1, 1)]


@pytest.mark.usefixtures("recorded")
def test_the_documented_queries_run_while_the_server_writes(database):
    page = (ROOT / "docs/database.md").read_text()
    queries = [query for block in re.findall(r"```sql\n(.*?)```", page, re.S) for query in block.split(";")[:-1]]
    tune(SQUARE, DECODE)
    with contextlib.closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True, isolation_level=None)) as db:
        db.execute("BEGIN")
        before = db.execute("SELECT count(*) FROM trials").fetchone()
        tune(DECODE)
        assert db.execute("SELECT count(*) FROM trials").fetchone() == before
        db.execute("COMMIT")
        assert db.execute("SELECT count(*) FROM trials").fetchone() > before

        empty = [query for query in queries if not db.execute(query).fetchall()]
        assert len(queries) >= 6
        assert all("failure IS NOT NULL" in query or "library_time_us <" in query for query in empty)
        for view in ("best", "trials"):
            for column in db.execute(f"SELECT * FROM {view}").description:
                assert f"`{column[0]}`" in page
