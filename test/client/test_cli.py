"""The command line: its input, its exit statuses, and the commands that need no measurement."""

import re
import time

import pytest
from client_harness import PROBLEM, ask, embedded_servers, refusal, run


def test_version_and_help():
    assert re.fullmatch(r"warptune \d+\.\d+\.\d+\n", run("--version").stdout)
    assert "--budget" in run("tune", "--help").stdout
    assert "--listen" in run("serve", "--help").stdout
    assert "tune" in run(status=2).stderr


def test_a_problem_is_one_argument_or_several_words(database):
    line = run("problems", f'{PROBLEM} epilogue="acc + bias[j]"').stdout
    assert "bias" in line
    assert run("problems", *PROBLEM.split(), "epilogue=acc + bias[j]").stdout == line
    assert run("problems", PROBLEM, 'epilogue="acc + bias[j]"').stdout == line
    assert not embedded_servers(database)


def test_a_file_may_come_from_any_editor_or_from_stdin(tmp_path):
    file = tmp_path / "shapes.txt"
    file.write_bytes(b"\xef\xbb\xbf# Layers\r\n\r\nGEMM Name=up M=200 n=264 k=512 dtype=torch.bfloat16 b=col\r\n")
    (problem,) = ask("problems", "-f", file)
    assert (problem["name"], problem["gemm"]["m"]) == ("up", 200)
    assert problem["problem"] + "\n" == run("problems", "-f", "-", stdin=PROBLEM).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tune", f"{PROBLEM} colour=red"], "colour"),
        (["best", "gemm m=1 n=1 k=1 dtype=f17"], "f17"),
        (["space", "gemm m=-1 n=8 k=8 dtype=f16"], "-1"),
        (["bench", "gemm m=99999999999999999999 n=8 k=8 dtype=f16"], "99999999999999999999"),
        (["best", PROBLEM, "--device", "abacus"], "abacus"),
        (["tune", PROBLEM, "--replay", "mixtape"], "mixtape"),
        (["tune", "gemm m=1000000 n=1000000 k=64 dtype=bf16 b=col", "--device", "h100"], "h100"),
        (["best", "gemm m=1000000 n=1000000 k=64 dtype=bf16 b=col", "--device", "h100"], "h100"),
        (["space", "gemm m=1000000 n=1000000 k=64 dtype=bf16 b=col", "--device", "h100"], "h100"),
        (["tune", PROBLEM, "--strategy", "luck"], "luck"),
        (["tune", PROBLEM, "--budget", "soon"], "soon"),
        (["tune", PROBLEM, "--budget", "0s"], "0s"),
        (["tune", PROBLEM, "--shard", "3/2"], "3/2"),
        (["tune", PROBLEM, "--shard", "0/0"], "0/0"),
        (["tune", PROBLEM, "--fast"], "--fast"),
        (["tune", PROBLEM, "-f", "-"], "either"),
        (["tune"], "either"),
        (["tune", "-f", "no-such-file.txt"], "no-such-file.txt"),
        (["tune", "-f", "."], "directory"),
        (["tune", "-f", "-"], "no problem"),
        (["space", PROBLEM, "--limit", "-1"], "negative"),
        (["jobs", "7"], "7"),
        (["jobs", "--cancel"], "ID"),
        (["devices", "--server", "localhost"], "HOST:PORT"),
        (["frobnicate"], "unknown command 'frobnicate'"),
        (["--device", "h100", "frobnicate", "a", "b"], "unknown command 'frobnicate'"),
        (["devices", "one", "two"], "one two"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, cause):
    assert cause in refusal(*arguments)


def test_a_mistake_in_a_file_is_named_by_its_line():
    assert "stdin:2:" in refusal("problems", "-f", "-", stdin=f"{PROBLEM}\ngemm m=1\n")


def test_a_sweep_gives_each_of_its_problems():
    sweep = PROBLEM.replace("m=200", "m=1,16..64:*2")
    assert [problem["gemm"]["m"] for problem in ask("problems", *sweep.split())] == [1, 16, 32, 64]
    assert "takes one problem" in refusal("space", sweep)


def test_a_row_that_cannot_be_used_is_reported_and_the_rest_go_on():
    table = "Name;M;N;K;Calls\nup proj;16;4.096;512;3\ndown;16;?;512;1\n"
    done = run("problems", "-f", "-", "--dtype", "bf16", "--names", stdin=table)
    assert done.stdout == 'gemm name="up proj" m=16 n=4096 k=512 dtype=bf16 count=3\n'
    assert done.stderr.startswith("stdin:3: skipped: n is '?'")
    assert run("problems", "-f", "-", "--names", stdin=done.stdout).stdout == done.stdout
    assert run("problems", "-f", "-", "--strict", stdin=table, status=2).stdout == ""


def test_a_model_takes_tokens_and_tensor_parallelism():
    problems = ask("problems", "-f", "-", "--tokens", "1,16", "--tp", 2, stdin='{"model_type": "llama"}')
    assert [(each["name"], each["gemm"]["n"], each["count"]) for each in problems[:2]] == [
        ("qkv_1", 6144, 32),
        ("qkv_16", 6144, 32),
    ]


def test_no_server_fails_at_once_with_the_remedy(dead_address, database, monkeypatch):
    start = time.monotonic()
    line = refusal("best", PROBLEM, "--server", dead_address, status=1)
    assert time.monotonic() - start < 4
    assert dead_address in line
    assert "warptune serve" in line

    monkeypatch.setenv("WARPTUNE_SERVER", dead_address)
    assert refusal("jobs", status=1) == line
    assert not embedded_servers(database)


def test_a_proxy_is_not_used_for_this_host(serve, dead_address, monkeypatch):
    server = serve()
    monkeypatch.setenv("grpc_proxy", f"http://{dead_address}")
    monkeypatch.setenv("no_grpc_proxy", "example.invalid")
    assert ask("devices", "--server", server.address)


def test_best_makes_up_no_time():
    (answer,) = ask("best", PROBLEM, "--device", "h100")
    assert answer["problem"] + "\n" == run("problems", PROBLEM).stdout
    assert (answer["device"], answer["source"], answer["time_us"]) == ("h100-sxm", "default", None)
    assert answer["stale"] is False
    assert answer["predicted_us"] > 0
    assert ask("--device", "h100", "best", PROBLEM) == [answer]

    text = run("best", PROBLEM, "--device", "h100").stdout
    assert answer["config"] in text
    assert "assumed" not in text
    assert "assumed" in run("best", PROBLEM).stdout


def test_space_lists_the_best_predicted_first():
    every = ask("space", PROBLEM)
    assert ask("space", PROBLEM, "--limit", 3) == every[:3]
    assert every[0]["config"] == ask("best", PROBLEM)[0]["config"]
    assert f"{len(every)} candidates" in run("space", PROBLEM).stdout


def test_devices_lists_the_built_in_models():
    h100 = next(device for device in ask("devices") if "h100" in device["aliases"])
    assert (h100["name"], h100["gpu_count"]) == ("h100-sxm", 0)
    assert isinstance(h100["recorded"], bool)
    assert h100["memory_bytes"] > 2**36
    assert "h100-sxm" in run("devices").stdout


def test_tune_without_a_gpu_compiles_and_fails():
    done = run("tune", PROBLEM, status=1)
    assert re.search(r"registers +shared bytes", done.stdout)
    assert len(done.stderr.splitlines()) == 1
    (error,) = ask("tune", PROBLEM, status=1)
    assert error["status"]["code"] == 9
    assert all(trial["resources"]["registers"] > 0 and trial["timing"] is None for trial in error["compiled"])
    assert ask("results") == []


def test_serve_takes_the_address_as_its_clients_do(dead_address):
    line = refusal("serve", "--server", dead_address, status=1)
    assert f"cannot listen on {dead_address}" in line


def test_bench_without_a_gpu_says_where_to_bench():
    assert "; bench on a host that has one" in refusal("bench", PROBLEM, status=1)


def test_a_file_that_is_refused_as_the_database_gets_no_lock_files(tmp_path):
    notes = tmp_path / "notes.md"
    notes.write_text("A list of groceries, not a database.\n" * 50)
    assert "not a warptune database" in refusal("jobs", "--db", notes, status=1)
    assert list(tmp_path.glob("notes.md*")) == [notes]


@pytest.mark.parametrize("which", ["fprop", "dgrad", "wgrad"])
def test_a_convolution_goes_through_the_commands(which, recorded):
    conv = f"conv pass={which} n=2 c=8 k=16 size=9x8 filter=3 pad=1 dtype=f16"
    assert ask("problems", conv)[0]["conv"]["pass"] == which
    (answer,) = ask("best", conv)
    assert "gemm" not in answer["family"]
    assert ask("space", conv, "--limit", 1)[0]["config"] == answer["config"]
    (error,) = ask("tune", conv, "--replay", "frozen", status=1)
    assert all(trial["resources"]["registers"] > 0 for trial in error["compiled"])
    assert "gemm" not in error["status"]["message"]
