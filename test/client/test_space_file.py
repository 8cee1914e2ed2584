"""`warptune tune --space-file`, and the benchmark that runs it."""

import gzip
import os
import subprocess
import sys

import pytest
from client_harness import BUILD, PROBLEM, ROOT, ask, refusal, run

TABLE = "x,y,time_ms,status\n" + "".join(
    f"{x},{y},,compile_failed\n" if x == 20 else f"{x},{y},{0.5536 + (x - 7) ** 2 + (y - 12) ** 2:.4f},ok\n"
    for x in range(1, 21)
    for y in range(1, 21)
)


@pytest.fixture
def space(tmp_path):
    file = tmp_path / "bowl.csv.gz"
    file.write_bytes(gzip.compress(TABLE.encode()))
    return file


def test_a_search_prints_its_best_and_needs_no_database(space, database):
    (found,) = ask("tune", "--space-file", space, "--trials", 60, "--seed", 3)
    expected = {"time_us": 553.6, "config": "x=7,y=12", "trials": 60, "strategy": "guided", "seed": 3}
    assert expected.items() <= found.items()
    assert "x=7,y=12" in run("tune", "--space-file", space).stdout
    assert not database.exists()


def test_a_failure_uses_up_a_trial_and_the_space_may_run_out(space):
    (found,) = ask("tune", "--space-file", space, "--trials", 1000, "--strategy", "exhaustive")
    assert (found["trials"], found["failed"], found["time_us"]) == (400, 20, found["optimum_us"])


def test_a_plain_file_gives_the_same_search(space, tmp_path):
    plain = tmp_path / "bowl.csv"
    plain.write_text(TABLE)
    flags = ["tune", "--trials", 10, "--seed", 2**64 - 1, "--space-file"]
    assert ask(*flags, plain) == ask(*flags, space)


def test_a_search_in_which_all_fail_fails(tmp_path):
    file = tmp_path / "broken.csv"
    file.write_text("x,time_ms,status\n1,,compile_failed\n2,,runtime_failed\n")
    assert "failed, 2 in all" in refusal("tune", "--space-file", file, status=1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--trials", "0"], "'0'"),
        (["--trials", "many"], "many"),
        (["--seed", "-1"], "-1"),
        (["--strategy", "luck"], "luck"),
        (["--budget", "1s"], "--budget"),
        ([PROBLEM], "PROBLEM"),
    ],
)
def test_bad_flags(space, flags, cause):
    assert cause in refusal("tune", "--space-file", space, *flags)


def test_files_that_cannot_be_read(space, tmp_path):
    assert "No such file" in refusal("tune", "--space-file", tmp_path / "absent.csv")
    assert "Is a directory" in refusal("tune", "--space-file", tmp_path)
    space.write_bytes(space.read_bytes()[:-30])
    assert "unexpected end of file" in refusal("tune", "--space-file", space)


def test_the_benchmark_scores_a_folder(space):
    flags = ["--strategies", "guided", "exhaustive/1", "--trials", "1", "60", "--seeds", "3"]
    environment = os.environ | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
    table = subprocess.check_output(
        [sys.executable, ROOT / "bench/strategies.py", space.parent, *flags], env=environment, text=True
    )
    assert f"| `exhaustive` | 1 | {0.5536 / 157.5536:.4f} | {0.5536 / 16.5536:.4f} |" in table
    assert f"| 1.0000 ({0.5536 / 16.5536:.4f}) |" in table
