"""`warptune.pack`, and `linear` with what it returns."""

import math
import random

import pytest
from client_harness import ask

import warptune
from warptune import _dispatch
from warptune._arrays.layout import Layout
from warptune._operation import Operation
from warptune._plans import plan_of

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytest.importorskip("transformers", reason="transformers is not installed")

from quantized_cases import (  # noqa: E402
    CONFIGS,
    check_gradients,
    check_makers_layer,
    error_of,
    makers_layers,
    packed,
    quantized,
)
from simulated_gpu import SimulatedGpu  # noqa: E402

from warptune._packed import checkpoints  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    return SimulatedGpu(monkeypatch)


def unpacked(weight):
    return warptune.linear(torch.eye(weight.shape[-1], dtype=torch.float16), weight).T


@pytest.mark.parametrize("case", makers_layers())
def test_each_format_gives_what_its_makers_unpack(case):
    check_makers_layer(case, "cpu")


@pytest.mark.parametrize("format", CONFIGS)
def test_the_last_panel_group_and_block_may_be_partial(format):
    weight, values = packed(format, 136, 336)
    torch.testing.assert_close(unpacked(weight), values.half(), rtol=2**-10, atol=0)


@pytest.mark.parametrize(("group", "stored"), [(16, 16), (48, 16), (192, 64), (256, 128), (768, 128)])
def test_other_groups_repeat_their_scales(group, stored):
    tensors, values = quantized("awq", torch.randn(8, 768), group)
    weight = warptune.pack("awq", **tensors, group_size=group)
    assert f" group={stored} " in weight.keys
    assert unpacked(weight).equal(values.half())


@pytest.mark.parametrize("format", CONFIGS)
def test_experts_are_packed_like_their_own_tensors(format):
    experts = [quantized(format, torch.randn(16, 256))[0] for _ in range(3)]
    whole = warptune.pack(format, **{name: torch.stack([each[name] for each in experts]) for name in experts[0]})
    assert whole.shape == (3, 16, 256)
    assert all(unpacked(whole[n]).equal(unpacked(warptune.pack(format, **experts[n]))) for n in range(3))
    with pytest.raises(warptune.InvalidArgumentError, match="axis of experts"):
        unpacked(whole)


FAULTS = {
    "codes": lambda read: read._replace(codes=read.codes.roll(1, -1)),
    "last output": lambda read: read._replace(
        codes=read.codes.index_fill(-2, torch.tensor(read.codes.size(-2) - 1), 1)
    ),
    "scales": lambda read: read._replace(scales=read.scales.flip(-2)),
    "zero points": lambda read: read._replace(zero_points=None),
    "factor": lambda read: read._replace(scale=None),
    "order": lambda read: read._replace(order=None),
}


@pytest.mark.parametrize("experts", [0, 2])
@pytest.mark.parametrize(
    ("format", "fault"),
    [
        *((format, fault) for format in CONFIGS for fault in ("codes", "last output", "scales")),
        *((format, "zero points") for format in ("gptq", "gptq_v2", "awq")),
        ("nvfp4", "factor"),
        ("gptq", "order"),
    ],
)
def test_a_fault_of_packing_is_caught(format, fault, experts, monkeypatch):
    tensors, _ = quantized(format, torch.randn(1032, 256))
    if experts:
        tensors = {name: torch.stack([each] * experts) for name, each in tensors.items()}
    read = checkpoints.read
    monkeypatch.setattr(checkpoints, "read", lambda *arguments: FAULTS[fault](read(*arguments)))
    with pytest.raises(warptune.Error, match=f"packing {format} changed"):
        warptune.pack(format, **tensors)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_the_check_is_in_f32_under_any_default_type(dtype, monkeypatch, request):
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(dtype)
    tiny = torch.full((16, 1), 90, dtype=torch.uint8)
    warptune.pack("compressed-tensors", weight=torch.ones(16, 128, dtype=torch.int8), weight_scale=tiny)
    read = checkpoints.read
    monkeypatch.setattr(checkpoints, "read", lambda *arguments: read(*arguments)._replace(scales=tiny + 1))
    with pytest.raises(warptune.Error, match="packing mxfp4 changed"):
        warptune.pack("mxfp4", blocks=torch.full((16, 1, 16), 0x21, dtype=torch.uint8), scales=tiny)


@pytest.mark.parametrize("seed", range(60))
def test_any_bits_and_shape_of_compressed_tensors_pass_the_check(seed):
    """Its scales may be by tensor, output, group or block, and may be infinite or NaN."""
    draw = random.Random(seed)
    experts, outputs, inputs = draw.choice([(), (1,), (3,)]), draw.choice([1, 7, 130]), draw.choice([9, 37, 128, 300])

    def noise(dtype, *shape):
        size = math.prod((*experts, *shape)) * dtype.itemsize
        return torch.randint(256, (size,), dtype=torch.uint8).view(dtype).reshape((*experts, *shape))

    blocks, options = draw.choice(
        [
            ((), {}),
            ((outputs,), {}),
            ((outputs, -(-inputs // 32)), {"group_size": 32}),
            ((-(-outputs // 64), -(-inputs // 128)), {"weight_block_size": [64, 128]}),
        ]
    )
    bits, dtype = draw.choice([(4, torch.int32), (8, torch.int32), (8, torch.int8), (8, torch.float8_e4m3fn)])
    tensors = {"weight_scale": noise(draw.choice([torch.float16, torch.bfloat16, torch.float32]), *blocks)}
    if dtype == torch.int32:
        tensors["weight_packed"] = noise(dtype, outputs, -(-inputs * bits // 32))
        tensors["weight_shape"] = torch.tensor([outputs, inputs])
    else:
        tensors["weight"] = noise(dtype, outputs, inputs)
    if not dtype.is_floating_point and draw.random() < 0.7:
        rows, groups = (*blocks, 1, 1)[:2]
        as_bytes = noise(torch.int8, *blocks) >> 8 - bits
        tensors["weight_zero_point"] = draw.choice([as_bytes, noise(torch.int32, -(-rows * bits // 32), groups)])
    state = torch.get_rng_state()
    assert warptune.pack("compressed-tensors", **tensors, **options).shape == (*experts, outputs, inputs)
    assert torch.get_rng_state().equal(state)


def test_symmetric_weights_in_their_natural_order_store_only_codes_and_scales():
    tensors, _ = quantized("gptq_v2", torch.randn(32, 256))
    weight = warptune.pack("gptq", **tensors | {"qzeros": torch.full_like(tensors["qzeros"], 0x77777777)})
    assert (weight.keys, weight.order) == ("n=32 k=256 packed=u4 group=128 scales=f16", None)
    assert weight.nbytes == tensors["qweight"].nbytes + tensors["scales"].nbytes


def test_gptqs_largest_stored_zero_point_stands_for_0():
    tensors, _ = quantized("gptq_v2", torch.randn(8, 128))
    first, second = (tensors | {"qzeros": torch.full_like(tensors["qzeros"], word)} for word in (-1, 0))
    assert unpacked(warptune.pack("gptq", **first)).equal(unpacked(warptune.pack("gptq_v2", **second)))


@pytest.mark.parametrize(
    ("format", "changes", "message"),
    [
        ("gptq", lambda t: {"qzeros": None}, "qzeros is missing"),
        ("gptq", lambda t: {"qzeros": t["qzeros"][:, :3]}, "qzeros has 3 bits"),
        ("gptq", lambda t: {"scales": t["scales"].T}, r"scales has shape \(32, 2\), and qweight of shape \(24, 32\)"),
        ("gptq", lambda t: {"g_idx": t["g_idx"][1:]}, r"g_idx has shape \(191,\)"),
        ("gptq", lambda t: {"g_idx": t["g_idx"] + 1}, "groups of g_idx are not numbered from 0"),
        ("gptq", lambda t: {"g_idx": torch.arange(192) // 64}, "g_idx has 2 groups of 64 for 192 inputs"),
        ("gptq", lambda t: {"qweight": t["qweight"].long()}, "qweight has type int64"),
        ("gptq", lambda t: {"qweight": t["qweight"].numpy()}, "qweight is no PyTorch tensor"),
        ("gptq", lambda t: {"bias": torch.zeros(32)}, "bias is no part of such a weight; pass it to linear"),
        ("awq", lambda t: {}, "groups of scales may have 96 or 128 inputs; pass group_size="),
        ("awq", lambda t: {"group_size": 32}, "scales has 2 groups of 32 for 192 inputs"),
        ("awq", lambda t: {"group_size": "128"}, "group_size is '128'"),
        ("awq", lambda t: {"qweight": t["qweight"].T}, "scales has shape"),
        ("compressed-tensors", lambda t: {"weight_shape": torch.tensor([32, 384])}, "weight_packed has 2 bits"),
        ("compressed-tensors", lambda t: {"weight_shape": torch.tensor([192, 32])}, r"weight_shape is \[192, 32\]"),
        ("fp8", lambda t: {"weight_scale_inv": t["weight_scale_inv"].T}, r"weight_scale_inv has shape \(2, 1\)"),
        ("fp8", lambda t: {"weight": t["weight"].to(torch.float8_e5m2)}, "weight has type float8_e5m2"),
        ("nvfp4", lambda t: {"weight_scale_2": None}, "weight_scale_2 is missing"),
        ("nvfp4", lambda t: {"weight_scale_2": torch.ones(2)}, r"weight_scale_2 has shape \(2,\)"),
    ],
)
def test_a_refusal_names_the_tensor(format, changes, message):
    tensors, _ = quantized(format, torch.randn(32, 192))
    with pytest.raises(warptune.InvalidArgumentError, match=f"cannot pack {format}: .*{message}"):
        warptune.pack(format, **tensors | changes(tensors))


@pytest.mark.parametrize("rows", [4000, 5000, 32768])
def test_a_long_prompts_rounded_activations_fit_in_the_workspace(rows):
    keys = "n=16 k=14336 packed=e4m3 group=16x128 scales=f32 activations=e4m3"
    arrays = [Layout("bf16", 16, (rows, 14336), None, 0), Layout("i32", 32, (1, 112 * 520), None, 0)]
    assert ask("space", plan_of(Operation("packed_linear", keys), arrays, None, [0, 0]).line, "--limit", 1)


def test_an_unknown_format_lists_the_known_ones():
    with pytest.raises(warptune.InvalidArgumentError, match="'gguf'; use one of gptq, gptq_v2, awq"):
        warptune.pack("gguf")


def test_linear_refuses_what_does_not_fit_the_weight():
    weight, x = packed("gptq", 16, 128)[0], torch.randn(2, 128).half()
    for call, message in [
        (lambda: warptune.linear(x[:, :64], weight), "the weight has 128 inputs"),
        (lambda: warptune.linear(x.float(), weight), "multiply f16 or bf16"),
        (lambda: warptune.linear(x, weight, activations="e4m3"), "needs e4m3 weights"),
        (lambda: warptune.linear(x, weight, activations="int8"), "must be 'e4m3' or None"),
        (lambda: warptune.linear(x, x, activations="e4m3"), "needs a weight from warptune.pack"),
    ]:
        with pytest.raises(warptune.InvalidArgumentError, match=message):
            call()


@pytest.mark.parametrize(
    ("format", "dtype", "activations"),
    [("gptq", torch.float16, None), ("nvfp4", torch.float16, None), ("fp8", torch.bfloat16, "e4m3")],
)
def test_gradients_flow_to_the_activations_and_the_bias(format, dtype, activations):
    check_gradients(format, dtype, "cpu", activations)


def test_a_capture_sees_each_call_and_its_gradient(monkeypatch):
    seen, x = [], torch.randn(3, 128).half().requires_grad_()
    monkeypatch.setattr(_dispatch, "observers", [seen.append])
    warptune.linear(x, packed("awq", 16, 128)[0]).sum().backward()
    assert seen == [
        "gemm m=3 n=16 k=128 packed=u4 group=128 scales=f16 zeros=1 dtype=f16 b.dtype=i32",
        "gemm m=3 n=128 k=16 packed=u4 transposed=1 group=128 scales=f16 zeros=1 dtype=f16 b.dtype=i32",
    ]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_compiled_function_takes_any_packed_weight(dynamic):
    torch.compiler.reset()
    function = torch.compile(
        lambda x, w: warptune.linear(x, w, epilogue="relu(acc)"), backend="aot_eager", fullgraph=True, dynamic=dynamic
    )
    for format, outputs in ("gptq", 16), ("gptq", 48), ("nvfp4", 32):
        (weight, values), x = packed(format, outputs, 128), torch.randn(2, 3, 128).half().requires_grad_()
        found, wanted = function(x, weight), (x.float() @ values.T).relu()
        assert error_of(found, wanted) < 1e-3
        assert error_of(*(torch.autograd.grad(y.square().sum(), x)[0].float() for y in (found, wanted))) < 2e-3
