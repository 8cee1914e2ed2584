"""When the backend of torch.compile tunes and races, and when Inductor's caches spare it that."""

import subprocess
import sys
from pathlib import Path

import pytest
from client_harness import LIMIT_SECONDS

import warptune
from warptune import _dispatch

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from simulated_backend import SimulatedBackend, compiled, problems  # noqa: E402
from torch import nn  # noqa: E402
from torch._dynamo.utils import counters  # noqa: E402
from torch._inductor.custom_graph_pass import CustomGraphPass  # noqa: E402

from warptune._torch import timing  # noqa: E402
from warptune._torch.backend import record  # noqa: E402

REAL = {name: getattr(_dispatch, name) for name in ("find_launch", "start_tuning")}


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    return SimulatedBackend(monkeypatch)


@pytest.fixture
def run():
    """Compiles and runs a model as a new process would. Says whether Inductor's caches had all its graphs."""
    model = nn.Sequential(nn.Linear(8, 16), nn.Linear(16, 16), nn.Linear(16, 16), nn.Linear(16, 64))
    x = torch.randn(4, 8)

    def run(trains=False, **options):
        torch.compiler.reset()
        counters.clear()
        with torch.set_grad_enabled(trains):
            found, wanted = compiled(model, options=options)(x), model(x)
        if trains:
            found, wanted = (torch.autograd.grad(y, model[0].weight, torch.ones_like(y)) for y in (found, wanted))
        torch.testing.assert_close(found, wanted)
        return counters["aot_autograd"]["autograd_cache_hit"] == 1

    return run


def test_problems_are_tuned_heaviest_first_and_raced_once(gpu, run, capsys):
    run(budget=12)
    ((lines, budget),) = gpu.jobs
    assert [line.split()[2:4] for line in lines] == [["n=64", "k=16"], ["n=16", "k=16"], ["n=16", "k=8"]]
    assert budget == 2
    assert (len(gpu.raced), len(gpu.ran)) == (3, 4)
    assert "tuned 3 of 3 problems" in capsys.readouterr().err


@pytest.mark.parametrize("trains", [False, True])
def test_a_second_process_finds_the_graph_and_its_report_in_the_cache(gpu, run, trains):
    assert not run(trains)
    report, work = warptune.torch.report(), (len(gpu.jobs), len(gpu.raced))
    gpu.ran.clear()
    assert run(trains)
    assert (warptune.torch.report(), (len(gpu.jobs), len(gpu.raced))) == (report, work)
    assert len(gpu.ran) == sum(row.count for row in report.rows)


def test_a_second_host_races_but_tunes_nothing(gpu, run):
    run()
    (saved,) = Path(record.cache_dir(), "warptune").iterdir()
    saved.write_text(saved.read_text()[:-9])  # A damaged record counts as none.
    assert not run()
    assert (len(gpu.jobs), len(gpu.raced)) == (1, 6)


def test_a_graph_is_compiled_again_when_an_answer_changes(gpu, run):
    gpu.wins = lambda line: False
    run()
    assert not problems()
    gpu.wins, gpu.config = lambda line: True, "stages=5"
    assert not run()
    assert len(problems()) == 4
    assert run()


def test_what_the_budget_left_is_tuned_by_a_later_compilation(gpu, run):
    gpu.most_tuned = 1
    run(budget=0.1)
    rows = warptune.torch.report().rows
    assert [row.runner for row in rows] == ["warptune", "pytorch", "pytorch"]
    assert "budget" in rows[1].reason
    assert run(budget=0)
    gpu.most_tuned = None
    assert not run()
    assert ([len(lines) for lines, _ in gpu.jobs], len(problems())) == ([3, 2], 4)


def test_with_no_server_inductor_runs_everything_until_there_is_one(gpu, run, monkeypatch, dead_address):
    with monkeypatch.context() as patch:
        for name, function in REAL.items():
            patch.setattr(_dispatch, name, function)
        patch.setattr(_dispatch, "device_of", lambda array: "h200-sxm")
        patch.setattr(_dispatch, "_client", warptune.Client(dead_address))
        for is_cached in False, True:
            with pytest.warns(RuntimeWarning, match="leaves products to Inductor: no server answers"):
                assert run() == is_cached
            assert all("no server" in row.reason for row in warptune.torch.report().rows)
    assert not run()
    assert len(problems()) == 4


def test_a_user_who_may_not_tune_still_gets_the_cache(gpu, run, monkeypatch):
    def refuse(*_):
        raise warptune.PermissionDeniedError("the role reader may not tune")

    monkeypatch.setattr(_dispatch, "start_tuning", refuse)
    for is_cached in False, True:
        with pytest.warns(RuntimeWarning, match="may not tune"):
            assert run() == is_cached


def test_a_race_that_runs_out_of_memory_is_tried_again_later(gpu, run, monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(timing, "race", run_out)
        run()
    assert {row.reason for row in warptune.torch.report().rows} == {"it could not be timed: CUDA out of memory"}
    assert not run()
    assert len(problems()) == 4


def test_the_programs_own_pass_still_runs_and_keys_the_cache(run):
    class Counting(CustomGraphPass):
        calls, version = 0, 1

        def __call__(self, graph):
            Counting.calls += 1

        def uuid(self):
            return Counting.version

    assert [run(post_grad_custom_post_pass=Counting()) for _ in range(2)] == [False, True]
    Counting.version = 2
    assert not run(post_grad_custom_post_pass=Counting())
    assert not any(run(post_grad_custom_post_pass=lambda graph: Counting()(graph)) for _ in range(2))
    assert Counting.calls == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": "1s"}, "number of seconds"),
        ({"budget": -1}, "number of seconds"),
        ({"budgett": 1}, "Unexpected optimization option budgett"),
        ({"use_post_grad_passes": False}, 'mode="lite"'),
        ({"cpp_wrapper": True}, "does not take cpp_wrapper"),
        ({"emulate_precision_casts": True}, "round only once"),
    ],
)
def test_a_bad_option_is_named(run, options, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        run(**options)


def test_the_report_gives_both_times_and_the_gain(gpu, run):
    assert "seen no product" in str(warptune.torch.report())
    gpu.wins = lambda line: "n=16 k=16" in line
    run()
    report = warptune.torch.report()
    assert [(row.name, row.count, row.runner, row.warptune_us, row.pytorch_us) for row in report.rows] == [
        ("3", 1, "pytorch", 10, 10),
        ("1", 2, "warptune", 10, 20),
        ("0", 1, "pytorch", 10, 10),
    ]
    assert (report.saved_us, report.gain(100)) == (20, 1.25)
    assert "take 40 µs instead of 60" in str(report)


@pytest.mark.parametrize("imports", ["", "import warptune.torch"])
def test_the_entry_point_registers_the_backend_once(tmp_path, imports):
    import tomllib

    project = tomllib.loads(Path(__file__).parents[2].joinpath("pyproject.toml").read_text())["project"]
    (tmp_path / "warptune-0.dist-info").mkdir()
    (tmp_path / "warptune-0.dist-info/METADATA").write_text("Name: warptune\n")
    (tmp_path / "warptune-0.dist-info/entry_points.txt").write_text(
        f"[torch_dynamo_backends]\nwarptune = {project['entry-points']['torch_dynamo_backends']['warptune']}\n"
    )
    program = f"""
import torch, torch._dynamo
torch.compiler.list_backends()
{imports}
assert torch.compile(lambda x: x @ x, backend="warptune")(torch.ones(2, 2)).sum() == 8
import warptune.torch
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=2 * LIMIT_SECONDS)
