"""What warptune.autotune sends, stores, runs and refuses, with stand-ins for the GPU and the server."""

import functools

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
triton = pytest.importorskip("triton", reason="Triton is not installed")
simulated_triton = pytest.importorskip("simulated_triton")
values = pytest.importorskip("warptune._triton.values")
tl = triton.language
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:Conversion of an array:DeprecationWarning")

ROWS, N = 4, 64


@pytest.fixture(autouse=True)
def server(monkeypatch, cubin_cache):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(cubin_cache / "triton"))
    torch.manual_seed(0)
    return simulated_triton.install(monkeypatch)


@triton.jit
def row_sum(x, out, factor, n, BLOCK: tl.constexpr):
    """Wrong unless BLOCK >= n."""
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + columns, columns < n, other=0)
    tl.store(out + tl.program_id(0), factor * tl.sum(row))


@triton.jit
def add_and_sum(x, y, out, sums, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets) + tl.load(y + offsets)
    tl.store(out + 2 * offsets, values)
    tl.store(sums + 2 * tl.program_id(0), tl.sum(values))


def configs(*sizes, **options):
    return [triton.Config({"BLOCK": size}, **options) for size in sizes]


def sums_of(x, factor):
    return factor * x.sum(1)


def tuned(sizes=(32, 64, 128), **options):
    return warptune.autotune(configs(*sizes), ["n"], **options)(row_sum)


def call(kernel, x=None, factor=2.0):
    x, out = torch.randn(ROWS, N) if x is None else x, torch.empty(ROWS)
    kernel[(ROWS,)](x, out, factor, N)
    return out


def call_add(out=None, sums=None, y=None, **options):
    kernel = warptune.autotune(configs(16, 32, 64), ["n"], **options)(add_and_sum)
    out, sums = torch.zeros(2 * N)[::2] if out is None else out, torch.zeros(8) if sums is None else sums
    kernel[lambda meta: (N // meta["BLOCK"],)](torch.randn(N), torch.randn(N) if y is None else y, out, sums, N)
    return kernel


def test_ignored_outputs_are_unchecked_and_tuned_apart(server):
    for options in ({}, {"ignore": ["sums"]}, {"ignore": "sums"}, {"check": False}):
        call_add(**options)
    unchecked = [{name for name, each in server.buffers(job).items() if each.get("is_unchecked")} for job in range(3)]
    assert unchecked == [set(), {"sums"}, {"out", "sums"}]
    assert len(server.jobs) == 3
    assert server.buffers(1)["sums"]["access"] == "ACCESS_PARTIAL"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"ignore": ["outt"]}, "'outt'.*x, out, factor"), ({"check": False, "reference": sums_of}, "remove one")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(warptune.InvalidArgumentError, match=message):
        tuned(**options)


def test_an_ignored_output_inside_a_compared_one_loses_no_configuration(server):
    both = torch.zeros(2 * N)
    with pytest.warns(UserWarning, match=r"they overlap in memory\.$"):
        call_add(both[::2], both[1::2], ignore=["sums"])
    assert not server.jobs


def test_failures_and_a_missing_majority_name_the_remedies(server):
    server.errors = ["no majority agrees on sums"]
    with pytest.raises(warptune.FailedPreconditionError, match=r"(?s)no majority.*ignore=\[.*check=False"):
        call_add()
    server.failed = 2
    with pytest.warns(UserWarning, match=r"2 of 3 .* out, sums.*ignore=\[.*check=False"):
        call_add()


def test_an_output_that_none_fills_may_be_partial_but_not_against_a_reference(server):
    server.errors = ["it left 1 element unwritten"]
    call(tuned())
    assert [server.buffers(job)["out"]["access"] for job in (0, 1)] == ["ACCESS_OUT", "ACCESS_PARTIAL"]
    server.errors = ["it left 1 element unwritten"]
    with pytest.raises(warptune.FailedPreconditionError):
        call(tuned(reference=sums_of))


@pytest.mark.parametrize(("value", "low", "high"), [(0, -1, 1), (3, 0, 3), (-8, -8, 0), (float("nan"), -1, 1)])
def test_a_constant_input_is_tuned_on_random_values_of_its_sign_and_size(server, value, low, high):
    x = torch.full((ROWS, N), float(value))
    call(tuned(reference=sums_of), x)
    sent = server.values(server.buffers()["x"]["data"])
    assert len(sent.unique()) > N
    assert (sent.min(), sent.max()) == pytest.approx((low, high), abs=0.12 * (high - low))
    assert low <= sent.min() < sent.max() <= high
    torch.testing.assert_close(server.values(server.buffers()["out"]["expected"]), 2 * sent.view(ROWS, N).sum(1))
    torch.testing.assert_close(x, torch.full_like(x, value), equal_nan=True)


@pytest.mark.parametrize("reference", [sums_of, None])
@pytest.mark.parametrize(("dtype", "value", "factor"), [(torch.int32, 0, 2.0), (torch.float32, 1, 0.0)])
def test_data_that_proves_nothing_is_answered_rightly_and_tuning_waits(server, reference, dtype, value, factor):
    kernel = tuned(reference=reference)
    with pytest.warns(UserWarning, match="not tuned yet"):
        assert call(kernel, torch.full((ROWS, N), value, dtype=dtype), factor).eq(0).all()
    assert call(kernel, torch.ones(ROWS, N, dtype=dtype), factor).eq(factor * N).all()
    assert not server.jobs
    call(kernel, torch.randint(100, (ROWS, N)).to(dtype))
    assert len(server.jobs) == 1


@triton.jit
def roots(x, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    tl.store(out + columns, tl.sqrt(tl.load(x + columns, columns < n, other=0)), columns < n)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
@pytest.mark.parametrize("reference", [lambda x: x.sqrt(), None])
def test_zeros_become_positive_for_a_kernel_that_takes_no_negative_values(server, reference):
    warptune.autotune(configs(64, 128), ["n"], reference=reference)(roots)[(1,)](torch.zeros(N), torch.empty(N), N)
    assert server.values(server.buffers()["x"]["data"]).min() > 0


def test_a_nan_among_the_inputs_does_not_count_against_those_that_read_it(server):
    x = torch.randn(ROWS, N)
    x[0, -1] = torch.nan
    call(tuned(), x)
    sent = server.values(server.buffers()["x"]["data"]).view(ROWS, N)
    assert sent.isfinite().all()
    assert sent.eq(x).sum() == ROWS * N - 1
    # Here every right sum is NaN, so the call is checked on its own data.
    x[:, -1] = torch.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warptune._triton.local_check.LocalCheck.limiting_zeros", lambda _: None)
        kernel = warptune.autotune([*configs(32), *configs(32, num_warps=2), *configs(64, 128, 256)], ["n"])(row_sum)
        with pytest.warns(UserWarning, match="not tuned yet"):
            assert call(kernel, x).isnan().all()


@triton.jit
def accumulate(x, total, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    tl.store(total + columns, tl.load(total + columns, columns < n) + tl.load(x + columns, columns < n), columns < n)


@pytest.mark.parametrize(("reference", "varies"), [(lambda x, total: x + total, True), (lambda x: x, False)])
def test_a_running_sum_of_zeros_is_varied_if_the_reference_reads_it(server, reference, varies):
    x, total = torch.randn(N), torch.zeros(N)
    warptune.autotune(configs(64, 128), ["n"], reference=reference)(accumulate)[(1,)](x, total, N)
    assert bool(server.values(server.buffers()["total"]["data"]).any()) == varies
    assert total.equal(x)


@pytest.mark.parametrize("masked", [lambda x, keeps: x.where(keeps, -1e9), lambda x, keeps: x - 1e4 * ~keeps])
def test_a_mask_does_not_loosen_the_tolerance(masked):
    x, keeps = torch.randn(64, 64), torch.rand(64, 64) < 0.1
    assert not values.mismatch(masked(x + 1e-6, keeps), masked(x, keeps), {})
    assert values.mismatch(masked(x + 0.01, keeps), masked(x, keeps), {})


def test_in_a_graph_a_winner_found_on_a_zero_scalar_serves_no_other(server, monkeypatch):
    kernel = warptune.autotune(configs(64, 128), ["n"])(shifted)
    x, out = torch.randn(N), torch.empty(N)
    kernel[(1,)](x, out, 0.0, N)
    assert server.jobs[-1]["sizes"]["zero"] == "shift"
    monkeypatch.setattr("warptune._triton.tuner._is_capturing", lambda: True)
    kernel[(1,)](x, out, 0.0, N)
    with pytest.raises(warptune.InvalidArgumentError, match="while a CUDA graph is captured"):
        kernel[(1,)](x, out, 2.0, N)


@triton.jit
def shifted(x, out, shift, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    tl.store(out + columns, tl.load(x + columns, columns < n) + shift, columns < n)


def test_a_winner_found_on_a_zero_operand_serves_only_such_calls(server):
    kernel = call_add(y=torch.zeros(N, dtype=torch.int32))
    for y in (torch.zeros(N, dtype=torch.int32), torch.arange(N, dtype=torch.int32)):
        kernel[lambda meta: (N // meta["BLOCK"],)](torch.randn(N), y, torch.zeros(2 * N), torch.zeros(8), N)
    assert [job["sizes"].get("zero") for job in server.jobs] == ["y", None]
    assert not server.values(server.buffers(0)["y"]["data"], torch.int32).any()


def test_an_empty_grid_decides_nothing(server):
    kernel = tuned(reference=sums_of)
    kernel[(0,)](torch.empty(0, N), torch.empty(0), 2.0, N)
    call(kernel)
    assert len(server.jobs) == 1


def test_a_stored_winner_is_reused_until_the_reference_changes_or_a_fresh_search_is_asked_for(server, monkeypatch):
    def scaled(by):
        return lambda x: by * x.sum(1)

    def through(helper):
        return lambda x: helper(x)

    makers = [functools.partial(scaled, 2), functools.partial(scaled, 3), lambda: through(scaled(2))]
    makers += [lambda: through(scaled(3)), lambda: functools.partial(lambda x, by: by * x.sum(1), by=2)]
    for make in makers * 2:
        call(tuned(reference=make()))
    assert len(server.jobs) == len(makers)
    monkeypatch.setenv("WARPTUNE_FRESH", "1")
    call(tuned(reference=scaled(2)))
    assert len(server.jobs) == len(makers) + 1


@pytest.mark.parametrize("sizes", [(32,), (32, 64)])
def test_a_lone_configuration_is_checked_against_the_reference(server, sizes):
    kernel = tuned(sizes, reference=sums_of, prune_configs_by={"early_config_prune": lambda given, *_, **__: given[:1]})
    server.errors = ["every configuration failed"]
    with pytest.raises(warptune.FailedPreconditionError):
        call(kernel)
    assert "expected" in server.buffers()["out"]


def test_a_kernel_with_a_hook_that_the_server_cannot_follow_is_checked_in_this_process(server):
    def hooked(*sizes):
        hook = {"pre_hook": lambda named: named["out"].fill_(1)}
        return warptune.autotune(configs(*sizes, **hook), ["n"], reference=sums_of)(row_sum)

    x = torch.randn(ROWS, N)
    with pytest.warns(UserWarning, match=r"(?s)in this process.*BLOCK=32.*4 of 4 elements are wrong"):
        torch.testing.assert_close(call(hooked(32, 64, 128), x), sums_of(x, 2))
    with pytest.raises(warptune.FailedPreconditionError, match="no configuration agrees"):
        call(hooked(32))
    assert not server.jobs


def test_a_reference_that_cannot_be_checked_raises():
    @triton.jit
    def pair(both, BLOCK: tl.constexpr):
        tl.store(both[1] + tl.arange(0, BLOCK), tl.load(both[0] + tl.arange(0, BLOCK)))

    with pytest.raises(warptune.FailedPreconditionError, match="cannot be checked against its reference"):
        warptune.autotune(configs(32, 64), [], reference=sums_of)(pair)[(1,)]((torch.ones(N), torch.ones(N)))


def test_a_gluon_kernels_inputs_are_told_from_its_outputs(server, monkeypatch):
    import triton_gluon_cases as gluon_cases

    monkeypatch.setattr(gluon_cases.copies, "run", lambda *args, **named: None)  # The interpreter cannot run Gluon.
    warptune.autotune(configs(64, 128), [])(gluon_cases.copies)[(1,)](**gluon_cases.arguments("cpu"))
    accesses = {name: buffer["access"] for name, buffer in server.buffers().items()}
    assert accesses == dict.fromkeys("abc", "ACCESS_IN") | dict.fromkeys("xyz", "ACCESS_OUT")
    assert server.buffers()["z"]["rtol"] == 0.01  # Its product is in tf32.


@pytest.mark.parametrize(("reuses", "rtol"), [(False, None), (True, 0.02)])
def test_a_narrowed_value_loosens_other_outputs_only_if_it_is_used_again(server, monkeypatch, reuses, rtol):
    from triton_gluon_cases import narrows

    monkeypatch.setattr(narrows, "run", lambda *args, **named: None)
    x, z = torch.randn(2, 128)
    warptune.autotune(configs(64, 128), [])(narrows)[(1,)](x, x.bfloat16(), z, REUSES=reuses)
    assert [server.buffers()[name]["access"] for name in "xyz"] == ["ACCESS_IN", "ACCESS_OUT", "ACCESS_OUT"]
    assert server.buffers()["z"].get("rtol") == rtol


def test_a_printed_text_is_not_taken_for_a_value(server, monkeypatch):
    @triton.jit
    def prints(x, y, z, BLOCK: tl.constexpr):
        tl.store(z, 1.0)
        tl.device_print("%y: ", tl.load(x))
        tl.store(y, 2.0)

    monkeypatch.setattr(prints, "run", lambda *args, **named: None)
    warptune.autotune(configs(64, 128), [])(prints)[(1,)](*(torch.rand(4) for _ in range(3)))
    assert server.buffers()["y"]["access"] == "ACCESS_OUT"


def test_torch_compile_checks_the_reference_or_raises(server):
    kernel, x = tuned(reference=sums_of), torch.randn(ROWS, N)
    torch.testing.assert_close(torch.compile(lambda x: call(kernel, x + 1), backend="eager")(x), sums_of(x + 1, 2))
    assert "expected" in server.buffers()["out"]
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(lambda x: call(kernel, x), backend="eager", fullgraph=True)(x)

    @torch.library.triton_op("warptune_test::row_sum", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        return call(torch.library.wrap_triton(kernel), x)

    torch.testing.assert_close(operator(x), sums_of(x, 2))
    with pytest.raises(Exception, match="has a reference="):
        torch.compile(lambda x: operator(x), backend="aot_eager")(x)


def test_data_is_shared_and_an_output_sends_none(server):
    x = torch.randn(ROWS * N + 1)[1:].view(ROWS, N)
    call(tuned(), x)
    assert "data" not in server.buffers()["out"]
    assert server.values(server.buffers()["x"]["data"])[1:].equal(x.flatten())
    assert len(server.shared) == server.freed == 1


def test_a_server_out_of_reach_gets_artifacts_from_then_on(server):
    server.errors = ["the memory is out of reach"]
    call(tuned())
    call(tuned(rtol=0.5))
    assert [list(server.buffers(job)["x"]["data"]) for job in range(3)] == [["shared"], ["artifact"], ["artifact"]]


def test_data_too_large_to_send_is_refused_before_any_is_sent(server, monkeypatch):
    monkeypatch.setattr("warptune._triton.server._LARGEST_ARTIFACT", 100)
    x, server.sharing_errors = torch.randn(ROWS, N), [warptune.ResourceExhaustedError.code] * 2
    with pytest.raises(warptune.InvalidArgumentError, match=r"x spans .* smaller tensor"):
        call(tuned(), x)
    assert x.numpy().tobytes() not in server.artifacts.values()
    server.sharing_errors = [warptune.ResourceExhaustedError.code]
    call(tuned(), x)
    assert "shared" in server.buffers()["x"]["data"]


def test_an_interrupt_cancels_the_job(server):
    server.errors = [KeyboardInterrupt()]
    with pytest.raises(KeyboardInterrupt):
        call(tuned())
    assert server.cancelled == server.freed == 1


@triton.jit
def square(x, out, narrow, HOW: tl.constexpr):
    offsets = 16 * tl.arange(0, 16)[:, None] + tl.arange(0, 16)[None, :]
    values = tl.load(x + offsets)
    tl.store(narrow + offsets, values.to(tl.bfloat16))
    if HOW == "bf16":
        values = (values + 1).to(tl.bfloat16)
    tl.store(out + offsets, tl.dot(values, values, input_precision="tf32" if HOW == "bf16" else HOW))


@pytest.mark.parametrize(("how", "rtol"), [("ieee", None), ("tf32x3", None), ("tf32", 0.01), ("bf16", 0.02)])
def test_the_tolerance_follows_the_rounding_inside_the_kernel(server, how, rtol):
    kernel = warptune.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4)], [])(square)
    kernel[(1,)](torch.randn(16, 16), torch.empty(16, 16), torch.empty(16, 16, dtype=torch.bfloat16), how)
    assert server.buffers()["out"].get("rtol") == rtol


@triton.jit
def copy_rows(x, out, spare, other, n, HOW: tl.constexpr):
    x, out, spare, other = (
        x + tl.arange(0, 16),
        out + tl.arange(0, 16),
        spare + tl.arange(0, 16),
        other + tl.arange(0, 16),
    )
    if HOW == "while":
        while n > 0:
            tl.store(out, tl.load(x) + tl.sum(tl.load(other)))
            x, out, n = x + 16, out + 16, n - 1
    else:
        for row in range(n):
            tl.store(out, tl.load(x) + tl.sum(tl.load(other)))
            x, out = x + 16, out + 16
            if HOW == "swap" and row % 2 == n % 3:
                for _ in range(row):
                    out, spare = spare + 1, out
    tl.store(out, tl.load(x))


@pytest.mark.parametrize(("how", "spare"), [("for", "ACCESS_IN"), ("while", "ACCESS_IN"), ("swap", "ACCESS_OUT")])
def test_pointers_that_a_loop_carries_are_told_apart(server, how, spare):
    kernel = warptune.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4)], [])(copy_rows)
    kernel[(1,)](*torch.randn(4, 128), 2, how)
    accesses = {name: buffer["access"] for name, buffer in server.buffers().items()}
    assert accesses == {"x": "ACCESS_IN", "out": "ACCESS_OUT", "spare": spare, "other": "ACCESS_IN"}


@triton.jit
def copy_if_positive(x, out, n, BLOCK: tl.constexpr):
    """Leaves some unwritten unless BLOCK >= n."""
    columns = tl.arange(0, BLOCK)
    values = tl.load(x + columns, columns < n, other=0)
    tl.store(out + columns, values, values > 0)


def keeping_the_rest(x, out):
    return torch.where(x > 0, x, out)


def test_a_masked_store_is_told_how_to_meet_its_reference(server):
    x, out = torch.randn(N), torch.ones(N)

    def run(configurations, **options):
        warptune.autotune(configurations, ["n"], reference=keeping_the_rest, **options)(copy_if_positive)[(1,)](
            x, out, N
        )

    server.errors = ["it left 30 of the 64 elements of out unwritten"]
    hooked = configs(32, 64, pre_hook=lambda arguments: arguments["x"].tolist())
    for configurations in (configs(64, 128), hooked):
        with pytest.raises(warptune.FailedPreconditionError, match=r"restore_value=\['out'\]"):
            run(configurations)
    with pytest.warns(UserWarning, match="BLOCK=32"):
        run(hooked, restore_value=["out"])
    assert torch.equal(out, torch.where(x > 0, x, 1))
    out.fill_(1)
    run(configs(64, 128), restore_value=["out"])
    assert server.buffers()["out"]["access"] == "ACCESS_INOUT"


def test_unwritten_outputs_are_no_majority_in_this_process():
    x, out = torch.full((N,), -float("inf")), torch.zeros(N)
    x[-1] = float("inf")  # Such data is neither informative nor replaced, so the call is checked here.
    kernel = warptune.autotune(configs(8, 16, 32, 64, 128), ["n"])(copy_if_positive)
    with pytest.warns(UserWarning, match="not tuned yet"):
        kernel[(1,)](x, out, N)
    assert out[-1] == float("inf")
