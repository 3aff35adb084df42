import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

import duskdet
from duskdet.datasets.scenes import write_scenes

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _library_logging():
    """The command line takes the logger over; give it back to pytest."""
    yield
    log = logging.getLogger("duskdet")
    log.handlers, log.propagate = [], True


@pytest.fixture(scope="session")
def real():
    """The real data sets, which are not part of the repository."""
    folder = Path(os.environ.get("DUSKDET_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("no real data; set DUSKDET_DATA")
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, train=100, val=40)
    return folder


@pytest.fixture(scope="session")
def few_scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    write_scenes(folder, train=8, val=2, size=(192, 160))
    return folder


@pytest.fixture(scope="session")
def run(scenes, tmp_path_factory):
    """A model that really finds the objects in the drawn scenes, learnt from nothing."""
    return duskdet.train(scenes, epochs=5, scratch=True, device="cpu", out=tmp_path_factory.mktemp("runs") / "run")


@pytest.fixture(scope="session")
def detector(run):
    return duskdet.load(run.path, "onnxruntime")
