"""Lets the backend of torch.compile take graphs on the CPU, with the simulated GPU and races of a given outcome."""

import tempfile

import torch
from backend_cases import QUICK
from simulated_gpu import SimulatedGpu

import warptune.torch
from warptune._torch import report, timing
from warptune._torch.backend import choosing, products, record


class SimulatedBackend(SimulatedGpu):
    """Every call of a race runs once.

    Attributes:
        wins: Says for a canonical line whether warptune wins its race.
        raced: The canonical line of each race.
    """

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        self.wins, self.raced = lambda line: True, []
        for module in products, choosing:
            monkeypatch.setattr(module, "is_on_gpu", lambda tensor: True)
        monkeypatch.setattr(timing, "sets_needed", lambda size: 1)
        monkeypatch.setattr(timing, "race", self._race)
        # Only the graphs' caches are new. Inductor's kernels may be kept.
        folder = tempfile.TemporaryDirectory()
        monkeypatch.setattr(record, "cache_dir", lambda: folder.name)
        torch.compiler.reset()
        report.COMPILED.clear()

    def _race(self, calls, sets, guess_us):
        calls["warptune"](sets[0])
        self.raced.append(self.ran.pop())
        for result in calls["inductor"](sets[0]):
            assert result.shape == sets[0].out.shape
        return {"warptune": 10.0, "inductor": 20.0 if self.wins(self.raced[-1]) else 10.0}


def compiled(function, options=None, **others):
    others = {"fullgraph": True, "dynamic": False, **others}
    return torch.compile(function, backend="warptune", options=QUICK | (options or {}), **others)


def problems():
    """The line of each product that warptune has taken."""
    return [row.problem for row in warptune.torch.report().rows if row.runner == "warptune" for _ in range(row.count)]
