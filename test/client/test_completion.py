"""Completion, as typed into real shells."""

import os
import pty
import re
import select
import shutil
import signal

import pytest
from client_harness import BUILD, LIMIT_SECONDS, run

SET_UP = {
    "bash": (["--norc", "--noprofile"], "source <(warptune completion bash)"),
    "zsh": (["-f"], "autoload -U compinit; compinit -uD; source <(warptune completion zsh)"),
    "fish": (["--no-config"], "warptune completion fish | source; set fish_autosuggestion_enabled 0"),
}

# What is typed, and the words that the program then gets.
TYPED = {
    "doc\t": "doctor",
    "--server a:1 fle\tt\t--ac\t": "--server a:1 fleet tune --actors",
    "tune --strategy ex\t": "tune --strategy exhaustive",
    "tune --strategy=ra\t": "tune --strategy=random",
    "best --device h2\tgem\t": "best --device h200 gemm",
    "tune -f sha\t": "tune -f shapes.txt",
    "tune --file=sha\t": "tune --file=shapes.txt",
    "tune --budget sha\t": "tune --budget sha",
    "show gemm m=1 --pt\t": "show gemm m=1 --ptx",
    "serve --tune-m\t": "serve --tune-misses",
    "serve --log-level de\t": "serve --log-level debug",
    "completion z\t": "completion zsh",
}


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], LIMIT_SECONDS)[0], seen
        piece = os.read(terminal, 4096)
        if b"\x1b[0c" in piece:  # fish waits to hear what the terminal is.
            os.write(terminal, b"\x1b[?1;0c")
        seen += piece.decode(errors="replace")
    return found


@pytest.mark.parametrize("shell", SET_UP)
def test_tab_completes(shell, tmp_path):
    if shutil.which(shell) is None:
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "shapes.txt").touch()
    (tmp_path / "bin").mkdir()
    program = tmp_path / "bin/warptune"
    program.write_text(f'#!/bin/sh\n[ "$1" = __complete ] && exec "{BUILD}/bin/warptune" "$@"\necho "<<$*>>"\n')
    program.chmod(0o755)
    flags, set_up = SET_UP[shell]
    environment = {"PATH": f"{program.parent}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "xterm"}
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(tmp_path)
        os.execvpe(shell, [shell, *flags, "-i"], environment)
    try:
        os.write(terminal, f"{set_up.replace('warptune', str(BUILD / 'bin/warptune'))}; warptune ready\n".encode())
        read_until(terminal, "<<ready>>")
        for typed, words in TYPED.items():
            os.write(terminal, f"warptune {typed}\n".encode())
            assert read_until(terminal, "<<(.*)>>")[1] == words
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(terminal)


def offers(*words):
    return {line.split("\t")[0] for line in run("__complete", *words).stdout.splitlines()}


def test_every_command_and_flag_of_the_help_is_offered():
    commands = re.findall(r"^  (\w+) ", run("--help").stdout.split("Subcommands:")[1], re.MULTILINE)
    assert offers("") == set(commands)
    for command in commands:
        flags = re.findall(r"^ {2,4}(-[-\w,]+)", run(command, "--help").stdout, re.MULTILINE)
        assert offers(command, "-") == {flag for names in flags for flag in names.split(",")}, command
