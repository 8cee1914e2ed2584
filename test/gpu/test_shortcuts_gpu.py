"""An accelerated layer's native repeats on what the simulator lacks: streams, CUDA graphs and real launches."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

from torch import nn  # noqa: E402

from warptune._torch import layers  # noqa: E402

MODELS = {
    "linear": (lambda: nn.Linear(256, 128), (2, 8, 256)),
    "no bias": (lambda: nn.Linear(256, 128, bias=False), (16, 256)),
    "long sums": (lambda: nn.Linear(16384, 64), (4, 16384)),
    "unaligned rows": (lambda: nn.Linear(259, 131), (33, 259)),
    "fused": (lambda: nn.Sequential(nn.Linear(64, 64), nn.ReLU()), (32, 64)),
    "convolution": (lambda: nn.Conv2d(16, 32, 3, padding=1), (2, 16, 12, 12)),
    "channels last": (lambda: nn.Conv2d(64, 64, 3).to(memory_format=torch.channels_last), (2, 64, 12, 12)),
    "depthwise": (lambda: nn.Conv2d(32, 32, 3, groups=32), (2, 32, 12, 12)),
}
DELAY_CYCLES = 20_000_000


def refill(*tensors):
    """With small integers, every sum is exact in f16."""
    for tensor in tensors:
        tensor.random_(-1, 2)


def exact(model, x):
    return warptune.torch.restore(copy.deepcopy(model)).cpu().double()(x.cpu().double()).to(x)


@pytest.fixture(params=MODELS)
def repeating(request, monkeypatch, fresh_start):
    """A model that has made its first call, and its input. Any later call that takes the general path fails."""
    make, shape = MODELS[request.param]
    model = warptune.torch.accelerate(make().cuda().half().requires_grad_(False), untuned=True)
    x = torch.empty(shape, dtype=torch.float16, device="cuda")
    if request.param == "channels last":
        x = x.to(memory_format=torch.channels_last)
    refill(x, *model.parameters())
    assert torch.equal(model(x), exact(model, x))
    assert all(warptune.torch.routes().values())
    monkeypatch.setattr(layers, "run_layer", lambda *_: pytest.fail("the call was not repeated"))
    return model, x


def test_a_repeat_reads_new_tensors(repeating):
    model, x = repeating
    other = torch.empty_like(x)
    for parameter in model.parameters():
        parameter.data = torch.empty_like(parameter)
    refill(other, *model.parameters())
    assert torch.equal(model(other), exact(model, other))


def test_repeats_wait_for_the_stream_of_their_thread(repeating):
    model, x = repeating

    def run(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            inputs, outputs = [torch.zeros_like(x) for _ in range(20)], []
            torch.cuda._sleep(DELAY_CYCLES)
            for each in inputs:
                refill(each)
                outputs.append(model(each))
            return torch.cat(inputs).cpu(), torch.cat(outputs).cpu()

    with ThreadPoolExecutor(4) as threads:
        for inputs, outputs in list(threads.map(run, range(4))):
            assert torch.equal(outputs, exact(model, inputs))


def test_a_repeat_is_captured_in_a_graph(repeating):
    model, x = repeating
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
    for _ in range(2):
        refill(x, *model.parameters())
        graph.replay()
        assert torch.equal(y, exact(model, x))
