"""The program that fits the Hopper cost model, on the three searches of the frozen recording."""

import re
import subprocess

from client_harness import BUILD, LIMIT_SECONDS, ROOT

FROZEN = ROOT / "test/data/frozen.recording"


def fit(*arguments):
    command = [BUILD / "bin/fit_cost_model", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=LIMIT_SECONDS)


def slowed(line, factor):
    words = line.split()
    if words[:1] != ["ok"]:
        return line
    return " ".join(words[:3] + [str(float(sample) * factor) for sample in words[3:]])


def test_a_refit_follows_a_gpu_that_is_twice_as_slow(tmp_path):
    recording = tmp_path / "slow.recording"
    recording.write_text("\n".join(slowed(line, 2) for line in FROZEN.read_text().splitlines()))
    done = fit(recording)
    assert done.returncode == 0, done.stderr
    rows = re.findall(r"^(\D+?) +(\d+) +\d+ +([\d.]+)%", done.stdout, re.MULTILINE)
    assert [searches for _, searches, _ in rows] == ["3"] * 3
    errors = {label: float(error) for label, _, error in rows}
    assert errors["present"] > 60  # log(2) is 69%.
    assert errors["refitted"] < 12
    assert errors["refitted"] < errors["refitted, held out"] < errors["present"] / 2


def test_it_refuses_more_folds_than_problems():
    done = fit(FROZEN, "--folds", "4")
    assert done.returncode == 1
    assert "3 problems" in done.stderr
