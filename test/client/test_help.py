"""What --help shows, and what a mistyped command is told."""

import re
import shlex

import pytest
from client_harness import refusal, run


def commands_of(*path):
    listing = run(*path, "--help").stdout.partition("Subcommands:")[2]
    return re.findall(r"^  (\w+) ", listing, re.MULTILINE)


def examples_of(*path):
    return [shlex.split(line) for line in re.findall(r"^  \$ warptune (.*)", run(*path, "--help").stdout, re.MULTILINE)]


def test_tune_comes_first():
    assert commands_of()[0] == examples_of()[0][0] == "tune"


@pytest.mark.parametrize("command", ["tune", "best", "bench", "results", "compare", "show", "space", "db"])
def test_a_commands_examples_are_its_own(command):
    assert {words[0] for words in examples_of(command)} == {command}


def test_every_example_has_known_flags_and_a_valid_problem():
    examples = [words for command in commands_of() for words in examples_of(command)]
    assert len(examples) > 20
    for words in examples:
        path = words[: 2 if words[0] in ("db", "fleet") else 1]
        known = re.findall(r"(?<![\w-])--?[a-z][-\w]*", run(*path, "--help").stdout.partition("Examples:")[0])
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= set(known), words
        if problem := re.match(r"(gemm|conv)( \w+=\S+)+", " ".join(words[len(path) :])):
            run("problems", problem[0])


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["tunne", "gemm"], "unknown command 'tunne': did you mean 'tune'? See `warptune --help`"),
        (["--json", "result"], "did you mean 'results'?"),
        (["db", "bakup", "a.db"], "unknown command 'bakup': did you mean 'backup'? See `warptune db --help`"),
        (["frobnicate"], "use one of tune, best"),
    ],
)
def test_a_mistyped_command_gets_a_suggestion(words, advice):
    assert advice in refusal(*words)
