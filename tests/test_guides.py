"""The Python blocks of the manual's guides really run, and its reference names all that is public."""

import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import duskdet
from duskdet.datasets.scenes import scene

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def write_video(path, frame):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, frame.shape[1::-1])
    for step in range(12):
        writer.write(np.roll(frame, 3 * step, axis=1))
    writer.release()


@pytest.fixture
def workplace(few_scenes, tmp_path, monkeypatch):
    """The files that the guides speak of."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(few_scenes, "DATA")
    pair = scene(0)[0]
    cv2.imwrite("a.jpg", pair.visible[..., ::-1])
    cv2.imwrite("a.tiff", 7000 + 9 * pair.infrared.astype(np.uint16))
    write_video("day.mp4", pair.visible[..., ::-1])
    write_video("heat.mp4", cv2.cvtColor(pair.infrared, cv2.COLOR_GRAY2BGR))


def run_page(page):
    """Only the budgets are shortened."""
    names = {}
    assert blocks(page)
    for block in blocks(page):
        exec(compile(re.sub(r"minutes=[\d.]+", "epochs=1", block), page.name, "exec"), names)
    return names


def check_fusion(names):
    assert len(blocks(DOCS / "guides/fusion.md")[0].splitlines()) < 25
    assert [row.model for row in names["table"].rows] == ["esm-yolo-plus", "esm-yolo-plus+GatedFusion"]
    assert names["detector"].spec.name == "esm-yolo-plus+GatedFusion"


def check_other_detector(names):
    assert names["scores"].pairs == 2
    assert names["scores"].recall > 0
    assert Path("report.html").exists()


def check_without_duskdet(names):
    assert len(blocks(DOCS / "guides/without-duskdet.md")[1].strip().splitlines()) <= 10
    expected = duskdet.load("street", "onnxruntime", pixel_scale=0.5).predict("a.jpg", "a.tiff", min_score=0.1)
    assert len(expected)
    assert names["boxes"][0] == pytest.approx(expected.xyxy[0], abs=2)


CHECKS = {"fusion": check_fusion, "other-detector": check_other_detector, "without-duskdet": check_without_duskdet}


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize("page", sorted(DOCS.glob("guides/*.md")), ids=lambda page: page.stem)
def test_a_guide_runs(page):
    names = run_page(page)
    if page.stem in CHECKS:
        CHECKS[page.stem](names)


def test_the_reference_has_every_public_name():
    reference = (DOCS / "python.md").read_text()
    assert [name for name in duskdet.__all__ if not re.search(rf"`{name}[(`]", reference)] == []
    assert all(callable(getattr(duskdet, name)) for name in duskdet.__all__)


def test_links_between_pages_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]:
        for target, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if section:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert section in anchors, f"{page.name}: {target}#{section}"
