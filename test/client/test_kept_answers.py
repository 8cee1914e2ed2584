"""A client's answers in memory and on disk: while the server is down or hangs, and after a fork."""

import contextlib
import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from client_harness import LIMIT_SECONDS, ask, run

import warptune
from warptune import _dispatch
from warptune._client import Wanted

LINE = "elementwise shape={} dtype=f32 expr=x+y"
SIZES = 4096, 8192, 12288, 16384
SWEEP = LINE.format(",".join(map(str, SIZES)))


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def answers(cubin_cache):
    """The client's folder in the cache, empty."""
    shutil.rmtree(cubin_cache / "answers", ignore_errors=True)
    return cubin_cache / "answers"


def client_of(server, **options):
    return warptune.Client(server.address, **{"device": "h100"} | options)


def test_prepared_problems_need_neither_server_nor_disk(server, answers):
    client = client_of(server)
    client.prepare(SWEEP)
    server.stop()
    shutil.rmtree(answers)
    for size in SIZES:
        launch = client.lookup(f"elementwise expr='x + y' dtype=float32 shape={size}")
        assert launch.signature.tensors[0].shape == (size,)
        assert client.lookup(LINE.format(size), device="h100-sxm").problem == launch.problem
    client.refresh()
    with pytest.raises(warptune.UnavailableError):
        client.lookup(LINE.format(SIZES[0]))


def test_a_bad_sweep_is_named(server):
    with pytest.raises(warptune.InvalidArgumentError, match="colour"):
        client_of(server).prepare(f"{SWEEP} colour=red")
    with pytest.raises(warptune.NotFoundError, match="abacus"):
        client_of(server).prepare(SWEEP, device="abacus")


def test_the_disk_serves_only_the_same_question(server, dead_address):
    line = LINE.format(SIZES[0])
    first = client_of(server).lookup(line)
    server.stop()
    again = client_of(server).lookup(line.replace("x+y", "'x + y'"))
    assert (again.problem, again.config, again.signature) == (first.problem, first.config, first.signature)
    for look_up in (
        lambda: client_of(server).lookup(LINE.format(77)),
        lambda: client_of(server, device="a100").lookup(line),
        lambda: client_of(server, allow_plugins=True).lookup(line),
        lambda: warptune.Client(dead_address, device="h100").lookup(line),
    ):
        with pytest.raises(warptune.UnavailableError):
            look_up()


def test_a_damaged_file_is_never_served_and_is_replaced(server, answers):
    line = LINE.format(SIZES[0])
    client_of(server, device="h100-sxm").lookup(line)
    whole = {file: file.read_bytes() for file in answers.iterdir()}
    assert len(whole) == 2  # The answer and its cubin.
    for file, content in whole.items():
        file.write_bytes(content[:100])
    client_of(server, device="h100-sxm").lookup(line)
    assert {file: len(file.read_bytes()) for file in whole} == {file: len(whole[file]) for file in whole}
    server.stop()
    for file, content in whole.items():
        file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(warptune.UnavailableError):
            client_of(server, device="h100-sxm").lookup(line)
        file.write_bytes(content)


def test_a_server_that_hangs_is_waited_for_once(server):
    client_of(server).prepare(SWEEP)
    server.freeze()
    try:
        client, seconds = client_of(server, timeout=0.2), []
        for size in SIZES:
            start = time.monotonic()
            client.lookup(LINE.format(size))
            seconds.append(time.monotonic() - start)
        assert min(seconds[1:]) < 1 < seconds[0] < 30
        with pytest.raises(warptune.DeadlineExceededError, match=r"0\.2 s"):
            client.lookup(LINE.format(77))
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_a_lookup_is_tried_again_after_growing_pauses():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(0.01)
        lookup = pool.submit(warptune.Client(f"127.0.0.1:{listener.getsockname()[1]}").lookup, LINE.format(8), False)
        times = []
        while not lookup.done():
            with contextlib.suppress(TimeoutError), listener.accept()[0]:
                times.append(time.monotonic())
    assert isinstance(lookup.exception(), warptune.UnavailableError)
    assert 2 <= len(times) <= 5
    assert times[-1] - times[0] >= 0.04 * (2 ** (len(times) - 1) - 1)


def test_tuning_replaces_the_answer_in_memory_for_its_problem_alone(recorded, monkeypatch):
    client = warptune.Client(replay="frozen")
    monkeypatch.setattr(_dispatch, "_client", client)
    monkeypatch.setattr(_dispatch, "device_of", lambda array: "h200-sxm")

    def source_of(line):
        return _dispatch.find_launch(line, None, Wanted.ANY).source

    assert [source_of(line) for line in recorded[:2]] == ["default"] * 2
    client.tune(recorded[0], trials=1).wait()
    for _ in range(2):
        _dispatch._tune_unless_exact(recorded[1], None, 0.01)
    assert [source_of(line) for line in recorded[:2]] == ["default", "exact"]
    assert len(ask("jobs")) == 2
    with pytest.raises(warptune.Error, match="a100"):
        client.tune(recorded[0], device="a100")


def test_the_server_is_asked_before_the_disk(recorded):
    def client():
        return warptune.Client(replay="frozen")

    running = client()
    assert running._ask(recorded[1], False, None, Wanted.KNOWN_BEST) is None
    assert running.lookup(recorded[1], libraries=False).source == "default"
    running.tune(recorded[1], trials=1).wait()
    assert running.lookup(recorded[1], libraries=False).source == "default"
    assert client()._ask(recorded[1], False, None, Wanted.KNOWN_BEST).source == "exact"
    running.refresh()
    assert running.lookup(recorded[1], libraries=False).source == "exact"


FORKING = """
import gc, os, sys, warptune
address, kept, stored, new, recorded = sys.argv[1:]
client = warptune.Client(address, device="h100")
client.lookup(kept)
warptune.Client(address, device="h100").lookup(stored)
job = warptune.Client(address, replay="frozen").tune(recorded)
try:
    job.wait(0)
except warptune.DeadlineExceededError:
    pass
if os.fork() == 0:
    print(client.lookup(kept).source, client.lookup(stored).source)
    for call in (lambda: client.lookup(new), lambda: warptune.Client(address).tune(new), job.wait):
        try:
            call()
        except warptune.FailedPreconditionError as error:
            print("forked" in str(error))
    del client, job, call
    gc.collect()
    sys.exit(0)
print(os.wait()[1], client.lookup(new).source)
job.cancel()
"""


def test_a_forked_child_gets_kept_answers_or_an_error(recorded, server):
    command = [sys.executable, "-c", FORKING, server.address, *map(LINE.format, SIZES[:3]), recorded[0]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=LIMIT_SECONDS)
    assert done.stdout.splitlines() == ["default default", "True", "True", "True", "0 default"], done.stderr


def test_a_model_is_not_given_a_kernel_that_lost_to_a_library(recorded):
    ask("tune", recorded[1], "--replay", "frozen", "--trials", 1)
    row = json.loads(run("export", "--json").stdout)
    assert (row["family"], row["other_family"]) == ("hopper_gemm", "cublaslt")
    assert warptune.Client(replay="frozen")._ask(recorded[1], True, None, Wanted.KNOWN_BEST).family == "hopper_gemm"

    slower = dict.fromkeys(("time_us", "low_us", "high_us"), 2 * row["other_time_us"])
    run("import", "-", "--replace", stdin=json.dumps(row | slower | {"other_revision": "110000"}))
    assert warptune.Client(replay="frozen").lookup(recorded[1]).family == "hopper_gemm"
    assert warptune.Client(replay="frozen")._ask(recorded[1], True, None, Wanted.KNOWN_BEST) is None


@pytest.mark.parametrize(("epilogue", "is_given"), [("", False), (' epilogue="relu(acc)"', True)])
def test_a_fused_epilogue_makes_up_for_a_narrow_loss_to_a_library(recorded, epilogue, is_given):
    ask("tune", recorded[1], "--replay", "frozen", "--trials", 1)
    row = json.loads(run("export", "--json").stdout)
    row |= dict.fromkeys(("time_us", "low_us", "high_us"), 1.05 * row["other_time_us"])
    row |= {"problem": recorded[1] + epilogue, "other_revision": "110000"}
    run("import", "-", "--replace", stdin=json.dumps(row))
    assert (
        warptune.Client(replay="frozen")._ask(row["problem"], True, None, Wanted.KNOWN_BEST) is not None
    ) == is_given


def test_tune_takes_a_sweep(recorded):
    results = warptune.Client(replay="frozen").tune("gemm m=16,512 n=4096 k=4096 dtype=bf16 b=col", trials=1).wait()
    assert [result.problem for result in results] == recorded[1:]
