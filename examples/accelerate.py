"""From a model to a faster model: captures, tunes and accelerates those in models/, and compares them with PyTorch.

usage: accelerate.py [decoder] [resnet50]

The `warptune` program must be on PATH.
"""

import importlib
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import warptune

MODELS = Path(__file__).parent / "models"
LARGEST_ERROR = 0.03  # Both sides round every layer's output to 16 bits.


def capture_and_tune(names):
    with tempfile.TemporaryDirectory() as folder:
        files = {name: f"{folder}/{name}.txt" for name in names}
        captures = [
            subprocess.Popen(["warptune", "capture", "-o", file, "--", sys.executable, MODELS / f"{name}.py"])
            for name, file in files.items()
        ]
        if any([capture.wait() for capture in captures]):  # noqa: C419 (it waits for all)
            sys.exit("a capture failed")
        shapes = "".join(Path(file).read_text() for file in files.values())
    subprocess.run(["warptune", "tune", "-f", "-", "--budget", "4s"], input=shapes, text=True, check=True)


def graph_of(model, x):
    """A CUDA graph of one call, and the tensor that it writes."""
    for _ in range(2):
        model(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
    return graph, y


def milliseconds(graph, replays=10):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    graph.replay()
    start.record()
    for _ in range(replays):
        graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / replays


def compare(name):
    """Whether the outputs match."""
    model, x = importlib.import_module(f"models.{name}").make()
    warptune.default_client().refresh()
    with torch.inference_mode():
        plain, wanted = graph_of(model, x)
        fast, found = graph_of(warptune.torch.accelerate(model), x)
        samples = [(milliseconds(plain), milliseconds(fast)) for _ in range(11)]
        error = ((found.float() - wanted.float()).norm() / wanted.float().norm()).item()
    before, after = map(statistics.median, zip(*samples, strict=True))
    routes = warptune.torch.routes()
    left = [line for line, launch in routes.items() if launch is None]
    print(
        f"{name}: PyTorch {before:.3f} ms, accelerated {after:.3f} ms, {before / after:.3f} times as fast; "
        f"relative error {error:.1e}; {len(routes) - len(left)} of {len(routes)} problems routed",
        *left,
        sep="\n  left to PyTorch: ",
        flush=True,
    )
    return error < LARGEST_ERROR


def main():
    known = sorted(path.stem for path in MODELS.glob("*.py"))
    names = sys.argv[1:] or known
    if not {*names} <= {*known}:
        sys.exit(__doc__)
    capture_and_tune(names)
    torch.backends.cudnn.benchmark = True
    wrong = [name for name in names if not compare(name)]
    if wrong:
        sys.exit(f"the outputs differ: {', '.join(wrong)}")
    print("correct")


if __name__ == "__main__":
    main()
