"""warptune.bench and the times that it keeps, on a stand-in for the driver and CUPTI."""

import contextlib
import json
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from client_harness import LIMIT_SECONDS, ROOT, ask, run

import warptune
from warptune._bench import _median_with_interval

NVIDIA = Path(pytest.importorskip("triton", reason="Triton, which has CUPTI's header, is missing").__file__).parent
NVIDIA /= "backends/nvidia"
PRELUDE = """
import ctypes, dataclasses, json, os, random
import warptune
gpu = ctypes.CDLL(os.environ["WARPTUNE_CUDA"] + "/libcuda.so.1")
def work(start, end, kind=b"k", device=0):
    return gpu.run_on_gpu(ctypes.c_char(kind), ctypes.c_double(start), ctypes.c_double(end), device)
def taking(us, spread=0):
    return lambda: work(0, us * random.gauss(1, spread))
def say(value):
    print(json.dumps(value))
random.seed(0)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traced")
    sources = [ROOT / "test/client" / name for name in ("fake_driver.cc", "traced_gpu.cc")]
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{ROOT}", f"-I{NVIDIA / 'include'}"]
    subprocess.run(["c++", *flags, *sources, "-o", folder / "libcuda.so.1"], check=True)
    (folder / "libcupti.so.13").symlink_to("libcuda.so.1")
    return folder


@pytest.fixture
def script(folder, monkeypatch):
    """Runs code in a process that has the stand-in, and returns what it says."""

    def run_script(code, **settings):
        with monkeypatch.context() as patch:
            for name, value in {"WARPTUNE_CUDA": folder, "FAKE_MODULE_FILE": folder / "module.ptx", **settings}.items():
                patch.setenv(name, str(value))
            command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
            done = subprocess.run(command, capture_output=True, text=True, timeout=LIMIT_SECONDS)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run_script


@pytest.mark.parametrize("ns_in_tick", [1, 0.4])
def test_a_time_is_how_long_any_work_runs(script, ns_in_tick):
    code = """
        times = warptune.bench(dict(
            one=taking(10),
            gap=lambda: (work(0, 10), work(500, 510)),
            overlap=lambda: (work(0, 10), work(5, 30), work(6, 7)),
            kinds=lambda: (work(0, 1), work(1, 3, b"c"), work(3, 7, b"s")),
            many=lambda: [work(n, n + 0.5) for n in range(2000)],
        ), budget=0)
        say({name: [round(each.time_us), each.operations, len(each.samples_us)] for name, each in times.items()})
        """
    expected = {"one": [10, 1], "gap": [20, 2], "overlap": [30, 3], "kinds": [7, 3], "many": [1000, 2000]}
    assert script(code, FAKE_NS_IN_TICK=ns_in_tick) == [{name: [*each, 15] for name, each in expected.items()}]


def test_the_functions_take_turns_and_each_call_follows_a_sweep_of_the_cache(script):
    (calls,) = script("""
        calls = []
        warptune.bench({name: lambda name=name: calls.append((name, work(0, 1))) for name in "abc"}, budget=0)
        say(calls[3:])
        """)
    names, sweeps = zip(*calls, strict=True)
    assert "".join(names).startswith("abcbcacababc")
    assert sweeps == tuple(range(sweeps[0], sweeps[0] + 3 * 17))


def test_a_loss_of_5_percent_is_caught_under_noise_and_drift_and_none_is_made_up(script):
    verdicts = script("""
        for run in range(20):
            drift = iter(range(10**6))
            def drifting(us):
                return lambda: taking(us * (1 + next(drift) / 5000), 0.03)()
            functions = dict(old=drifting(20), same=drifting(20), worse=drifting(21), better=drifting(19))
            say([each.verdict for each in warptune.bench(functions, budget=60).values()])
        """)
    assert verdicts == [["baseline", "too close to tell", "slower", "faster"]] * 20


@pytest.mark.parametrize(("count", "left_out"), [(15, 3), (20, 5), (100, 39), (1000, 468)])
def test_an_interval_has_the_ranks_of_the_sign_test(count, left_out):
    assert _median_with_interval(range(count)) == ((count - 1) / 2, left_out, count - 1 - left_out)


def test_the_table_says_that_the_gpu_was_shared(script):
    code = "times = warptune.bench({'a': taking(10), 'b\\x1b': taking(20)}); say([times.shared, str(times)])"
    ((shared, table),), ((alone, _),) = script(code, FAKE_GAP_NS=2e6), script(code)
    assert (shared, alone) == (True, False)
    assert " ".join(table.splitlines()[2].split()) == "b\\x1b 20.00 20.00 to 20.00 2.000 2.000 to 2.000 slower"
    assert "shared with another process" in table


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        ("lambda: None", {}, "mine gave the GPU no work"),
        ("lambda: work(0, 1, device=1)", {}, "mine: it has work that is not on the current GPU"),
        ("lambda: work(0, 1, b'c', 1)", {}, "mine: it has work that is not on the current GPU"),
        ("lambda: warptune.bench(dict(inner=taking(1)))", {}, "another benchmark is running"),
        ("taking(1)", {"FAKE_PROFILER": 1}, "if a profiler or a debugger is attached"),
    ],
)
def test_what_cannot_be_timed_is_refused_and_the_next_benchmark_runs(script, function, settings, message):
    code = f"""
        try:
            warptune.bench(dict(mine={function}))
        except warptune.Error as error:
            say(str(error))
        os.environ["FAKE_PROFILER"] = "0"
        say(warptune.bench(dict(mine=taking(3)))["mine"].time_us)
        """
    refusal, time_us = script(code, **settings)
    assert message in refusal
    assert time_us == 3


@pytest.mark.parametrize(
    ("functions", "options", "message"),
    [
        ([print], {}, "give a dict of functions"),
        ({"a": None}, {}, "give a dict of functions"),
        ({"a": print}, {"budget": float("nan")}, "0 or more"),
        ({"a": print}, {"sizes": {"n": 1}}, "add name="),
        *[
            ({"a": print}, {"name": "k", "sizes": {key: 3}}, f"call that size {key}_")
            for key in ("count", "name", "kernel")
        ],
        ({"a b=1": print}, {"name": "k"}, "cannot stand in a problem's line"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(functions, options, message, capsys):
    with pytest.raises(warptune.InvalidArgumentError, match=message):
        warptune.bench(functions, **options)
    assert capsys.readouterr().out == ""


def test_its_own_kernels_assemble(script, folder):
    script("warptune.bench(dict(a=taking(1)))")
    subprocess.run([NVIDIA / "bin/ptxas", "-arch=sm_90", folder / "module.ptx", "-o", folder / "cubin"], check=True)
    assert b"sweep" in (folder / "cubin").read_bytes()


def test_kept_times_have_a_history_and_gate_a_change(script, serve, database, tmp_path):
    def keep(server, us):
        code = f"say(warptune.bench(dict(mine=taking({us}), theirs=taking(9)), name='norm', sizes=dict(n=64)).job)"
        return script(code, WARPTUNE_SERVER=server.address)[0]

    before, after = serve(), serve("--db", tmp_path / "after.db")
    jobs = [keep(before, 12), keep(before, 10)]
    keep(after, 10.5)
    at = "--server", before.address
    times = {each["problem"]: each["own"]["timing"]["median_us"] for each in ask("results", *at)}
    assert times == {f"custom kernel=norm function={name} n=64": us for name, us in (("mine", 10), ("theirs", 9))}
    with contextlib.closing(sqlite3.connect(database)) as stored:
        history = stored.execute("SELECT time_us FROM trials WHERE problem LIKE '%mine%' ORDER BY time_us").fetchall()
    assert history == [(10,), (12,)]
    assert "function=mine" in run("compare", *jobs[::-1], "--fail-on-regression", "3%", *at, status=1).stdout
    with pytest.raises(warptune.NotFoundError):
        warptune.Client(before.address).lookup("custom kernel=norm function=mine n=64")
    before.stop()
    after.stop()
    run("compare", database, tmp_path / "after.db", "--fail-on-regression", "3%", status=1)
    run("compare", database, tmp_path / "after.db", "--fail-on-regression", "6%")
    run("db", "check")
