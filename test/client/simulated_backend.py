"""Lets the backend of torch.compile take graphs on the CPU, with the simulated GPU and races of a given outcome."""

import tempfile

import torch
from backend_cases import QUICK
from simulated_gpu import SimulatedGpu
from torch._inductor.utils import run_and_get_code

import warptune.torch
from warptune._torch import report, timing
from warptune._torch.backend import record, tensors


class SimulatedBackend(SimulatedGpu):
    """Every call of a race runs once.

    Attributes:
        wins: Says for a canonical line whether warptune wins its race.
        raced: The canonical line of each race.
    """

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        self.wins, self.raced = lambda line: True, []
        monkeypatch.setattr(tensors, "is_on_gpu", lambda tensor: True)
        monkeypatch.setattr(timing, "sets_needed", lambda size: 1)
        monkeypatch.setattr(timing, "race", self._race)
        # Only the graphs' caches are new. Inductor's kernels may be kept.
        folder = tempfile.TemporaryDirectory()
        monkeypatch.setattr(record, "cache_dir", lambda: folder.name)
        torch.compiler.reset()
        report.COMPILED.clear()

    def _race(self, calls, sets, guess_us):
        before = len(self.ran)
        ours = calls["warptune"](sets[0])
        self.raced.append(self.ran[-1])
        del self.ran[before:]
        if "inductor" not in calls:
            return {"warptune": 10.0}
        if self.raced[-1].startswith(("grouped", "moe")):
            if (theirs := calls["inductor"](sets[0])) is not None:
                torch.testing.assert_close(theirs, ours, rtol=0.02, atol=0.1)
            return {"warptune": 10.0, "inductor": 20.0 if self.wins(self.raced[-1]) else 10.0}
        shapes, out = [result.shape for result in calls["inductor"](sets[0])], sets[0].out.shape
        assert {shape[:-1] for shape in shapes} == {out[:-1]}
        assert sum(shape[-1] for shape in shapes) == out[-1] * (2 if "acc2" in self.raced[-1] else 1)
        return {"warptune": 10.0, "inductor": 20.0 if self.wins(self.raced[-1]) else 10.0}


def compiled(function, options=None, **others):
    others = {"fullgraph": True, "dynamic": False, **others}
    return torch.compile(function, backend="warptune", options=QUICK | (options or {}), **others)


def check(function, *inputs, tolerance=1e-4):
    """Returns the generated code."""
    found, code = run_and_get_code(compiled(function), *inputs)
    torch.testing.assert_close(found, function(*inputs), rtol=tolerance, atol=tolerance, check_stride=True)
    return "\n".join(code)


def problems():
    """The line of each product that warptune has taken."""
    return [row.problem for row in warptune.torch.report().rows if row.runner == "warptune" for _ in range(row.count)]
