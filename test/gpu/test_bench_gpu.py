"""warptune.bench on a real GPU."""

import runpy
import statistics
from pathlib import Path

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/custom"


def profiled_us(function, kernel):
    """By PyTorch's profiler, with the cache as cold as bench leaves it."""
    sweep = torch.empty(3 * torch.cuda.get_device_properties().L2_cache_size // 4, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(50):
            sweep.sum()
            torch.cuda.synchronize()
            function()
            torch.cuda.synchronize()
    times = [event.device_time for event in profile.events() if kernel in event.name]
    return statistics.median(times) * len(times) / 50  # PyTorch splits a large tensor among equal launches.


@pytest.mark.parametrize("elements", [2**19, 2**22, 2**25, 2**28, 3 * 2**29])
def test_a_time_is_the_profilers(elements):
    if torch.cuda.mem_get_info()[0] < 9 * elements:
        pytest.skip("the GPU has too little memory")
    x, y = torch.ones(2, elements, device="cuda")

    def negate():
        torch.neg(x, out=y)

    time_us, expected = warptune.bench({"negate": negate}, budget=0.2)["negate"].time_us, profiled_us(negate, "neg")
    print(f"{time_us:.2f} us, and {expected:.2f} by the profiler")
    assert time_us == pytest.approx(expected, rel=0.03, abs=0.5)


def test_work_on_another_stream_and_in_a_graph_counts():
    x, stream, graph = torch.ones(2**26, device="cuda"), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.neg_()

    def aside():
        with torch.cuda.stream(stream):
            x.neg_()

    times = warptune.bench({"plain": x.neg_, "aside": aside, "graph": graph.replay}, budget=0.2)
    assert [each.ratio for each in times.values()] == pytest.approx([1, 1, 1], rel=0.03)


def test_the_example_catches_its_regression_and_raises_no_false_alarm():
    pytest.importorskip("triton", reason="Triton is not installed")
    compare = runpy.run_path(str(EXAMPLES / "regression.py"))["compare"]
    verdicts = [[each.verdict for each in compare(0.2).values()] for _ in range(20)]
    assert verdicts == [["baseline", "too close to tell", "slower"]] * 20
