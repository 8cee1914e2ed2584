import pytest

import warptune


@pytest.fixture
def fresh_start(tmp_path, monkeypatch):
    """An empty database, no compiled graphs, and the same random numbers."""
    import torch

    monkeypatch.setenv("WARPTUNE_DB", str(tmp_path / "results.db"))
    monkeypatch.delenv("WARPTUNE_SERVER", raising=False)
    warptune.set_default_client(None)
    torch.compiler.reset()
    torch.manual_seed(0)
    yield
    warptune.set_default_client(None)
