import footage
import pytest


@pytest.fixture(scope="session")
def spotter():
    return footage.spot_detector()


@pytest.fixture
def spotting_command(spotter, monkeypatch):
    """The command finds the drawn spots."""
    monkeypatch.setattr("duskdet.load", lambda *_, **__: spotter, raising=False)


@pytest.fixture(scope="session")
def walk(tmp_path_factory):
    """A video of 40 frames at 20 a second, in which one person walks to the right, from x = 20 to 137."""
    background = footage.ground((160, 128))
    frames = [footage.spots(background, [(20 + 3 * frame, 60)]) for frame in range(40)]
    return footage.put_video(tmp_path_factory.mktemp("walk") / "walk.avi", frames, 20)
