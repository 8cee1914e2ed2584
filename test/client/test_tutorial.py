"""Follows docs/tutorial.md as a reader with no GPU does, and then runs its last program on a simulated GPU."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from client_harness import BUILD, LIMIT_SECONDS, ROOT, ask, stop_embedded_servers

import warptune

pytest.importorskip("torch", reason="PyTorch is not installed")

from simulated_gpu import SimulatedGpu

PAGE = (ROOT / "docs/tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def transcript():
    """Each command of the page, with the output that is shown under it."""
    steps = re.split(r"^\$ ", "".join(blocks("console")), flags=re.MULTILINE)[1:]
    return [step.split("\n", 1) for step in steps]


def stable(output):
    """The words of each line, without what a new recording changes: measurements and configurations."""
    output = re.sub(r"\w+=\w+,\S+", "CONFIG", output)
    output = re.sub(r"\d+\.\d+", "FIGURE", output)
    output = re.sub(r"\d+ +\d+% +(FIGUREx) +\d+", r"BANDWIDTH SHARE \1 TRIED", output)
    output = re.sub(r"\d+%(?= of the limit)", "SHARE", output)
    return [line.split() for line in output.splitlines()]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a command after the page's set-up, in a checkout and a home folder of the test's own."""
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "client").symlink_to(ROOT / "client")
    monkeypatch.delenv("WARPTUNE_NO_SHIPPED")
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "WARPTUNE_DB")}
    environment |= {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    (setup,) = blocks("sh")

    def run(command):
        script = ["bash", "-ec", f"exec 2>&1\n{setup}{command}"]
        done = subprocess.run(
            script, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=LIMIT_SECONDS
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}"
        return done.stdout

    database = Path(run('printf %s "$WARPTUNE_DB"'))
    monkeypatch.setenv("WARPTUNE_DB", str(database))
    yield run
    stop_embedded_servers(database)


def test_the_tutorial_works_as_written(shell, monkeypatch, capsys):
    folder = Path(shell("pwd").strip())
    for name, source in zip(re.findall(r"^.*Save .* as `(.+)`:$", PAGE, re.MULTILINE), blocks("python"), strict=True):
        (folder / name).write_text(source)
    (replay,) = re.findall(r"add `(.+)` to every `tune` and `best` command", PAGE)

    *steps, (last_command, last_output) = transcript()
    for command, shown in steps:
        flags = replay if command.startswith(("warptune tune", "warptune best")) else ""
        assert stable(shell(f"{command} {flags}")) == stable(shown), command

    # The last program runs in this process, so that the GPU can be simulated for its second run.
    program = str(folder / last_command.removeprefix("python "))
    monkeypatch.syspath_prepend(folder)
    warptune.set_default_client(None)  # Forgets the routes of earlier tests.
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    try:
        runpy.run_path(program)
        assert capsys.readouterr().out == last_output

        gpu = SimulatedGpu(monkeypatch)
        answers = ask("best", "-f", folder / "shapes.txt", *replay.split())
        gpu.tuned = {answer["problem"] for answer in answers if answer["source"] == "exact"}
        runpy.run_path(program)
    finally:
        sys.modules.pop("app", None)
    first, *routes = capsys.readouterr().out.splitlines(keepends=True)
    assert first == last_output
    assert len(routes) == len(answers)
    assert all(line.startswith("warptune runs ") for line in routes)
    assert sorted(gpu.ran) == sorted(gpu.tuned)
