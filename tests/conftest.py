"""Every engine and every device, so that one test runs on all of them."""

import shutil
from pathlib import Path

import pytest

from nearwise import TextEncoder
from nearwise.core.devices import find_device
from nearwise.engine.blocks.matrix import Blocked
from nearwise.engine.blocks.runners import Threads
from nearwise.engine.opening import open_engine


@pytest.fixture(scope="session")
def minilm(tmp_path_factory):
    """A fitted encoder with a real pretrained model, whose network loads once for all tests."""
    pytest.importorskip("sentence_transformers")
    cache = tmp_path_factory.mktemp("vectors")
    return TextEncoder("sentence-transformers/all-MiniLM-L6-v2", cache_dir=cache).fit(["a text"])


@pytest.fixture
def tiny_network(tmp_path, monkeypatch):
    """The folder of an image model with random weights, whose vectors are cached beside it."""
    pytest.importorskip("transformers")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return shutil.copytree(Path(__file__).parent / "io" / "saved" / "network", tmp_path / "network")


def require_device(name):
    if not pytest.importorskip("torch").cuda.is_available() and name == "cuda":
        pytest.skip("There is no GPU here.")
    return name


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return require_device(request.param)


@pytest.fixture(
    params=[
        "plain",
        "blocks",
        "low_memory blocks",
        "cpu tensors",
        "cpu tensors in blocks",
        "cuda",
        "cuda in blocks",
    ]
)
def engine_for(request):
    words = request.param.split()
    device = find_device(require_device(words[0])) if words[0] in ("cpu", "cuda") else None

    def engine_for(Z, y=None, **options):
        if "blocks" in words:
            parts = [Z[:3], Z[3 : 1 + len(Z) // 2], Z[1 + len(Z) // 2 :]]
            Z = Blocked.of(Threads(2, "low_memory" in words), parts, [*map(len, parts)], Z.shape[1])
        return open_engine(Z, y, n_jobs=2, device=device, **options)

    return engine_for
