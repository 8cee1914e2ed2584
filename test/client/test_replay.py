"""Whole searches, replayed from the frozen recording."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from client_harness import (
    BUILD,
    LIMIT_SECONDS,
    PROBLEM,
    ROOT,
    WARPTUNE,
    ask,
    run,
    stop_embedded_servers,
    wait_until,
)

import warptune

REPLAY = ("--replay", "frozen")


@pytest.fixture
def suite(recorded, tmp_path):
    path = tmp_path / "suite.txt"
    path.write_text(f"{recorded[0]} name=first\n{recorded[1]} name=second\n")
    return path


@pytest.fixture
def endless_suite(recorded, tmp_path):
    """It takes far longer than a test needs to interrupt it."""
    path = tmp_path / "endless.txt"
    path.write_text("".join(f"gemm m={m} n=264 k=512 dtype=bf16 b=col\n" for m in range(1, 3000)))
    return path


def test_winners_are_stored_and_survive_a_restart(suite, database):
    results = ask("tune", "-f", suite, *REPLAY)
    assert [result["name"] for result in results] == ["first", "second"]
    for result in results:
        own, library = (result[role]["timing"] for role in ("own", "library"))
        assert own["low_us"] <= own["median_us"] <= own["high_us"]
        assert result["time_us"] == min(own["median_us"], library["median_us"])
        assert result["ratio"] == pytest.approx(library["median_us"] / own["median_us"])
        assert result["replayed"]

    stop_embedded_servers(database)
    keys = ("problem", "device", "family", "config", "time_us")
    for listing in ask("best", "-f", suite, *REPLAY), ask("results", *REPLAY):
        assert {tuple(map(row.get, keys)) for row in listing} == {tuple(map(row.get, keys)) for row in results}
    own = ask("best", "-f", suite, "--no-libraries", *REPLAY)
    assert [answer["config"] for answer in own] == [result["own"]["candidate"]["config"] for result in results]
    assert {answer["source"] for answer in own} == {"exact"}
    assert {answer["source"] for answer in ask("best", "-f", suite)} == {"default"}


def test_the_table_is_labelled_and_a_pipe_gets_no_progress_bar(suite, recorded):
    done = run("tune", "-f", suite, *REPLAY)
    assert done.stderr == ""
    for word in (
        "replayed",
        "first",
        "second",
        "95% interval",
        "TFLOP/s",
        "GB/s",
        "of limit",
        "tried",
        "against the library",
    ):
        assert word in done.stdout
    assert "replayed" in run("results", *REPLAY).stdout
    assert "replayed" in run("best", recorded[0], *REPLAY).stdout


@pytest.mark.parametrize(("library_us", "tied"), [(10, True), (14, False)])
def test_the_table_shows_a_tie_only_between_own_and_library(library_us, tied, recorded, tmp_path, monkeypatch):
    """In this copy of the recording, all own kernels take 10 us."""
    lines, libraries = [], set()
    for line in (Path(os.environ["WARPTUNE_RECORDINGS"]) / "frozen.recording").read_text().splitlines():
        words = line.split()
        if words[:1] == ["family"] and words[2] == "cublaslt":
            libraries.add(words[1])
        if words[:1] == ["ok"]:
            line = " ".join([*words[:3], str(library_us if words[1] in libraries else 10)])
        lines.append(line + "\n")
    (tmp_path / "frozen.recording").write_text("".join(lines))
    monkeypatch.setenv("WARPTUNE_RECORDINGS", str(tmp_path))

    assert ask("tune", recorded[0], *REPLAY)[0]["tie"]
    row = next(line for line in run("results", *REPLAY).stdout.splitlines() if line.startswith(recorded[0]))
    assert row.endswith("own and library tie") if tied else "tie" not in row


def test_trials_are_listed_and_can_be_benched(recorded):
    (result,) = ask("tune", recorded[0], *REPLAY)
    trials = ask("results", recorded[0], "--trials", *REPLAY)
    assert len(trials) == result["tried"]
    assert "finalist" in run("results", recorded[0], "--trials", *REPLAY).stdout

    own = [trial for trial in trials if trial["timing"] and not trial["candidate"]["library_version"]]
    slowest = max(own, key=lambda trial: trial["timing"]["median_us"])["candidate"]
    config = f"family={slowest['family']},{slowest['config']}"
    (benched,) = ask("bench", recorded[0], "--config", config, *REPLAY)
    assert benched["own"]["candidate"]["config"] == slowest["config"]
    assert slowest["config"] in run("bench", recorded[0], "--config", config, *REPLAY).stdout
    assert ask("best", recorded[0], *REPLAY)[0]["config"] == result["config"]


def test_one_bad_problem_fails_the_job_and_spares_the_rest(recorded):
    done = run("tune", "-f", "-", *REPLAY, stdin=f"{PROBLEM} name=stranger\n{recorded[0]} name=known\n", status=1)
    assert "known" in done.stdout
    (line,) = done.stderr.splitlines()
    assert "stranger" in line


def test_shards_cover_a_file_once(suite):
    shards = [[row["name"] for row in ask("tune", "-f", suite, "--shard", f"{i}/3", *REPLAY)] for i in range(4)]
    assert shards == [[], ["first"], ["second"], []]


def test_a_detached_job_can_be_watched_and_listed(suite):
    job = int(run("tune", "-f", suite, "--detach", "--budget", "2m", *REPLAY).stdout)
    results = ask("jobs", job, "--watch")
    (shown,) = ask("jobs", job)
    assert (shown["state"], shown["finished_count"], shown["results"]) == ("done", 2, results)
    assert [(listed["id"], listed["kind"]) for listed in ask("jobs")] == [(job, "tune")]
    assert "second" in run("jobs", job).stdout


def test_a_job_can_be_cancelled(endless_suite):
    (job,) = ask("tune", "-f", endless_suite, "--detach", *REPLAY)
    assert ask("jobs", job["id"], "--cancel")[0]["state"] == "cancelled"


def test_a_terminal_shows_progress_and_ctrl_c_cancels(endless_suite):
    terminal, its_end = pty.openpty()
    command = [WARPTUNE, "tune", "-f", endless_suite, *REPLAY]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=its_end, env=os.environ | {"TERM": "vt100"}
    ) as tune:
        os.close(its_end)
        shown = os.read(terminal, 1000)
        tune.send_signal(signal.SIGINT)
        with open(terminal, "rb", buffering=0) as screen, pytest.raises(OSError, match="Input/output"):
            screen.readall()  # A terminal's end of file is an error.
        assert tune.wait(LIMIT_SECONDS) == 1
    assert b"/2999" in shown
    assert ask("jobs")[0]["state"] == "cancelled"


def test_python_keeps_its_first_answer_until_refresh(recorded):
    client = warptune.Client(replay="frozen")
    early = client.lookup(recorded[0], libraries=False)
    results = client.tune(recorded[:2]).wait()

    tuned = client.lookup(recorded[1], libraries=False)
    assert (tuned.source, tuned.config, tuned.time_us) == ("exact", results[1].own.config, results[1].own.time_us)
    assert client.lookup(recorded[0], libraries=False) is early
    assert client.lookup(f"{recorded[0]} name=respelt", libraries=False).source == early.source != "exact"
    client.refresh()
    assert client.lookup(recorded[0], libraries=False).config == results[0].own.config


def test_python_raises_what_a_job_failed_with(recorded):
    job = warptune.Client(replay="frozen").tune([PROBLEM, recorded[0]])
    with pytest.raises(warptune.FailedPreconditionError):
        job.wait()
    assert [result.problem for result in job.results()] == recorded[:1]


def test_python_can_time_out_and_cancel(endless_suite):
    job = warptune.Client(replay="frozen").tune(endless_suite.read_text().splitlines())
    with pytest.raises(TimeoutError):
        job.wait(timeout=0.01)
    job.cancel()
    with pytest.raises(warptune.CancelledError):
        job.wait()


def test_ctrl_c_interrupts_a_wait_in_python(endless_suite):
    script = "import sys, warptune; warptune.Client(replay='frozen').tune(open(sys.argv[1])).wait()"
    with subprocess.Popen([sys.executable, "-c", script, endless_suite], stderr=subprocess.PIPE, text=True) as program:
        (job,) = wait_until(lambda: ask("jobs"))
        program.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in program.communicate(timeout=LIMIT_SECONDS)[1]
    assert ask("jobs", job["id"], "--cancel")[0]["state"] == "cancelled"


def test_the_benchmark_reports_each_run(suite, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=os.pathsep)
    kept, figures = tmp_path / "kept.db", tmp_path / "figures.json"
    command = [sys.executable, ROOT / "bench/run.py", suite, *REPLAY, "--repeat", "2", "--db", kept, "--json", figures]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    runs = json.loads(figures.read_text())
    assert [len(run["results"]) for run in runs] == [2, 2]
    assert f"| first | {runs[1]['results'][0]['own']['timing']['median_us']:.2f} |" in done.stdout
    assert "Run 2 against run 1" in done.stdout
    assert "replayed" in done.stdout
    assert subprocess.run(command, capture_output=True).returncode == 2  # The database is no longer empty.
