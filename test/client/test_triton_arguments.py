"""warptune.autotune on hooks, descriptors, tables of pointers and long lists, with stand-ins for the GPU and server."""

import math

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
triton = pytest.importorskip("triton", reason="Triton is not installed")
simulated_triton = pytest.importorskip("simulated_triton")
TensorDescriptor = pytest.importorskip("triton.tools.tensor_descriptor").TensorDescriptor
tl = triton.language
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:Conversion of an array:DeprecationWarning")

N = 64


@pytest.fixture(autouse=True)
def server(monkeypatch, cubin_cache):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(cubin_cache / "triton"))
    torch.manual_seed(0)
    return simulated_triton.install(monkeypatch)


def configs(*sizes, **options):
    return [triton.Config({"BLOCK": size}, **options) for size in sizes]


def grid(meta):
    return (N // meta["BLOCK"],)


def accesses(server):
    return {name: buffer["access"].removeprefix("ACCESS_") for name, buffer in server.buffers().items()}


def blocks_of(configs):
    return [int(config.split(",")[0].removeprefix("BLOCK=")) for config in configs]


@triton.jit
def total(x, out, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 4)
    tl.atomic_add(out, tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


def clear(named):
    named["out"].zero_()


def sum_up(configurations, **options):
    kernel, x, out = warptune.autotune(configurations, [], **options)(total), torch.rand(N), torch.ones(1)
    kernel[grid](x, out)
    torch.testing.assert_close(out[0], x.sum())
    return kernel


@pytest.mark.parametrize("hook", [clear, lambda named: named["out"].fill_(0), lambda named: named["out"][:].zero_()])
def test_what_a_hook_clears_is_no_input_and_the_server_clears_it_too(server, hook):
    sum_up(configs(16, 32, pre_hook=hook), reference=lambda x: x.sum())
    assert accesses(server) == {"x": "IN", "out": "OUT"}
    clears = [variant["call"]["clears"] for variant in server.variants().values()]
    assert clears == [[{"start": {"buffer": "out", "byte_offset": 0}, "bytes": 4}]] * 2


def test_a_configuration_without_the_hook_meets_the_callers_data(server):
    sum_up(configs(16) + configs(32, pre_hook=clear))
    assert accesses(server)["out"] == "INOUT"
    assert [len(variant["call"]["clears"]) for variant in server.variants().values()] == [0, 1]


def test_another_hook_is_another_revision(server):
    for hook in (clear, clear, lambda named: named["out"].fill_(0)):
        sum_up(configs(16, 32, pre_hook=hook))
    assert len(server.jobs) == 2


@pytest.mark.parametrize(
    "more", [lambda named: named["x"].abs_(), lambda named: named["x"][:0].zero_(), lambda named: named["x"][0].item()]
)
def test_a_hook_that_does_more_is_left_to_triton(server, more):
    with pytest.warns(UserWarning, match="left to Triton's own tuner, unchecked: its pre_hook"):
        sum_up(configs(16, 32, pre_hook=lambda named: (clear(named), more(named))))
    assert not server.jobs


@triton.jit
def double_tiles(x, y, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK
    y.store([row, 0], 2 * x.load([row, 0]))


def test_a_descriptor_becomes_a_map_with_each_configurations_block(server):
    def set_blocks(named):
        named["x"].block_shape = named["y"].block_shape = [named["BLOCK"], 32]

    kernel = warptune.autotune(configs(16, 32, pre_hook=set_blocks), [], reference=lambda x: 2 * x)(double_tiles)
    x, y = torch.randn(N, 48).half()[:, 8:40], torch.empty(N, 32).half()
    kernel[grid](*(TensorDescriptor.from_tensor(each, [1, 1]) for each in (x, y)))
    assert torch.equal(y, 2 * x)
    assert accesses(server) == {"x": "IN", "y": "OUT"}
    for block, variant in zip((16, 32), server.variants().values(), strict=True):
        first, *sizes = variant["call"]["arguments"][:5]
        expected = {"shape": ["64", "32"], "strides": ["48", "1"], "box": [str(block), "32"], "swizzle_bytes": "64"}
        assert expected.items() <= first["tensor_map"].items()
        assert [each["value"] for each in sizes] == ["64", "32", "48", "1"]
        ptx = server.artifacts[variant["forms"]["ptx"]].decode()
        assert len(variant["call"]["arguments"]) == ptx.partition(".entry")[2].partition(")")[0].count(".param")


@triton.jit
def double_each(xs, ys, BLOCK: tl.constexpr):
    x = tl.load(xs + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    y = tl.load(ys + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    for start in range(0, 64, BLOCK):
        tl.store(y + start + tl.arange(0, BLOCK), 2 * tl.load(x + start + tl.arange(0, BLOCK)))


def table_of(tensors):
    return torch.tensor([each.data_ptr() for each in tensors])


def test_a_table_of_pointers_leads_to_its_tensors(server):
    kernel = warptune.autotune(configs(16, 32), [], reference=lambda xs: [2 * x for x in xs])(double_each)
    xs, ys = [torch.randn(N), torch.randn(N)], [torch.zeros(N), torch.zeros(N)]
    kernel[(2,)](table_of(xs), table_of(ys))
    torch.testing.assert_close(ys, [2 * x for x in xs])
    assert accesses(server) == {"xs": "IN", "ys": "IN", "xs_0": "IN", "xs_1": "IN", "ys_0": "OUT", "ys_1": "OUT"}
    pointers = server.buffers()["ys"]["pointers"]
    assert {offset: place["buffer"] for offset, place in pointers.items()} == {"0": "ys_0", "8": "ys_1"}
    assert server.values(server.buffers()["ys_1"]["expected"]).equal(2 * xs[1])


def test_pointers_to_memory_that_no_tensor_holds_are_never_sent(server):
    x, y = torch.randn(N), torch.zeros(N).numpy().copy()
    tables = table_of([x]), torch.tensor([y.ctypes.data])
    with pytest.raises(warptune.FailedPreconditionError, match="ys points to memory that no PyTorch tensor holds"):
        warptune.autotune(configs(16, 32), [], reference=lambda xs: xs)(double_each)[(1,)](*tables)
    assert not server.jobs


@pytest.fixture
def _three_are_long(monkeypatch):
    monkeypatch.setattr("warptune._triton.tuner.LONGEST_SHORT_LIST", 2)


@pytest.mark.usefixtures("_three_are_long")
@pytest.mark.parametrize(
    ("budget", "jobs"),
    [(600, [[1, 2], [2, 8, 16], [2, 32], [32, 16, 8, 2, 1]]), (1e-9, [[1, 2], [2, 1]]), (None, [[1, 2, 8, 16, 32]])],
)
def test_a_long_list_goes_in_rounds_until_the_budget_ends(server, budget, jobs):
    server.time_us = lambda config, job: 100 / blocks_of([config])[0]
    kernel = sum_up(configs(1, 2, 8, 16, 32, pre_hook=clear), budget=budget)
    assert [blocks_of(server.variants(job)) for job in range(len(server.jobs))] == jobs
    assert server.trials_only == [True] * (len(jobs) - 1) + [False]
    assert len(kernel.configs_timings) == len(jobs[-1])


@pytest.mark.usefixtures("_three_are_long")
def test_a_later_round_cannot_outvote_the_first(server):
    server.time_us = lambda config, job: None if job == 1 and blocks_of([config]) == [1] else 1
    with pytest.warns(UserWarning, match="2 of 4 configurations failed"):
        sum_up(configs(1, 2, 8, 16, pre_hook=clear))
    assert blocks_of(server.variants()) == [1, 2]


def test_timings_and_printing_are_as_tritons_also_for_a_stored_winner(server, monkeypatch, capsys):
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "1")
    server.time_us = lambda config, job: 500
    listed = configs(4, 16, pre_hook=clear)
    for _ in range(2):
        assert sum_up(listed).configs_timings == {listed[0]: [math.inf] * 3, listed[1]: [0.5, 0.25, 1]}
        printed = capsys.readouterr().out
        assert f"with config {listed[1]}: 0.5 ms" in printed
        assert f"best config selected: {listed[1]};" in printed
    assert len(server.jobs) == 1


def test_too_little_shared_memory_is_no_cause_for_a_warning(server, monkeypatch):
    server.failed = 1
    with pytest.warns(UserWarning, match="1 of 2 configurations failed"):
        sum_up(configs(16, 64, pre_hook=clear))
    monkeypatch.setenv("WARPTUNE_FRESH", "1")
    monkeypatch.setattr("warptune._triton.builds._shared_bytes_of_gpu", lambda: 0)
    sum_up(configs(16, 64, pre_hook=clear))  # Only the block that spans two warps needs any.
    assert len(server.jobs) == 2
