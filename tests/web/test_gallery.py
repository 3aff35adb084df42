"""The report's gallery in a browser, on detections that are given, so that every mark is known."""

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from support import detections, put, put_pairs

import duskdet

CLASSES = ("person", "car")
SIZE = 1600, 1200
MISSED = [1003, 605, 1013, 615]
BOXES = {"missed person": MISSED, "car around it": [900, 500, 1200, 800], "found person": [100, 100, 130, 160]}
PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}


def yolo(class_id, box):
    left, top, right, bottom = np.array(box) / (*SIZE, *SIZE)
    return f"{class_id} {(left + right) / 2} {(top + bottom) / 2} {right - left} {bottom - top}\n"


@pytest.fixture(scope="module")
def texture():
    """Detail that no reduced picture could keep."""
    return np.random.default_rng(0).choice(np.array([30, 225], np.uint8), (10, 10))


@pytest.fixture(scope="module")
def report(tmp_path_factory, texture):
    root = tmp_path_factory.mktemp("gallery")
    for shade, name in enumerate(("errors", "right")):
        picture = cv2.resize(np.array([[[60, 90, 40], [120, 90, 200 - shade]]], np.uint8), SIZE)
        picture[605:615, 1003:1013] = texture[..., None]
        put(root / f"data/visible/{name}.png", picture)
        put(root / f"data/infrared/{name}.png", picture[..., 0])
    put(root / "data/classes.txt", "\n".join(CLASSES))
    put(root / "data/labels/errors.txt", "".join(map(yolo, (0, 1, 0), BOXES.values())))
    put(root / "data/labels/right.txt", yolo(0, BOXES["found person"]))
    found = {
        "errors": detections(
            [BOXES["car around it"], BOXES["found person"], [300, 900, 340, 960]],
            [0.9, 0.8, 0.85],
            [1, 0, 0],
            classes=CLASSES,
        ),
        "right": detections([BOXES["found person"]], [0.95], classes=CLASSES),
    }
    duskdet.evaluate(root / "data", detections=found, rig="aligned", report=root / "report.html")
    return root / "report.html"


def marks(page):
    return sorted(page.eval_on_selector_all(".scene:not([hidden]) .mark", "all => all.map(mark => mark.classList[1])"))


def centre(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def width(locator):
    return locator.evaluate("mark => mark.getBoundingClientRect().width")


def test_filters_choose_marks_and_survive_back(report, visit):
    page = visit(report)
    page.fill("#threshold", "0.5")
    assert marks(page) == ["alarm", "hit", "hit", "hit", "miss"]
    page.fill("#threshold", "0.8")
    assert marks(page) == ["alarm", "hit", "hit", "hit", "miss"]
    page.fill("#threshold", "0.93")
    assert marks(page) == ["hit", "miss", "miss", "miss"]
    page.select_option("#kind", "miss")
    page.select_option("#class", label="person")
    assert marks(page) == ["miss", "miss"]
    assert page.locator(".scene:visible").count() == 1

    page.goto(put(report.with_name("elsewhere.html"), "<p>elsewhere").as_uri())
    page.go_back()
    assert [page.input_value(name) for name in ("#threshold", "#kind", "#class")] == ["0.93", "miss", "0"]
    assert marks(page) == ["miss", "miss"]


def test_the_smallest_box_answers_and_zooms_to_its_real_pixels(report, visit, texture):
    page = visit(report, permissions=["clipboard-read", "clipboard-write"])
    page.fill("#threshold", "0.5")
    page.fill("#swipe", "100")
    x, y = centre(page.locator(".scene .miss"))
    page.mouse.move(x, y)
    expect(page.locator(".tip:visible")).to_have_text("person: missed")
    page.mouse.move(x + 20, y + 20)
    expect(page.locator(".tip:visible")).to_have_text("car: found, score 0.90")

    page.mouse.click(x, y)
    miss = page.locator("#zoom .miss")
    page.mouse.move(*centre(miss))
    page.mouse.wheel(0, -300)
    expect(page.locator("#zoom-level")).to_contain_text("real pixels here")
    page.wait_for_function("zoomed.zoom > 15 && document.querySelector('.tile')")
    place = miss.evaluate("mark => mark.getBoundingClientRect().toJSON()")
    page.keyboard.press("m")
    expect(miss).to_be_hidden()
    shot = page.screenshot(clip={key: place[key] for key in ("x", "y", "width", "height")})
    seen = cv2.resize(cv2.imdecode(np.frombuffer(shot, np.uint8), 0), (10, 10), interpolation=cv2.INTER_AREA)
    assert np.corrcoef(seen.ravel(), texture.ravel())[0, 1] > 0.9

    page.keyboard.press("m")
    x, y = centre(miss)
    page.mouse.down()
    page.mouse.move(x - 100, y + 40)
    page.mouse.up()
    assert centre(miss) == pytest.approx((x - 100, y + 40), abs=2)
    page.click("#zoom-copy")
    expect(page.locator("#zoom-copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "visible/errors.png\ninfrared/errors.png"
    assert report.stat().st_size < 400_000


def test_the_keyboard_reaches_every_scene(report, visit):
    page = visit(report)
    page.get_by_role("slider", name="Threshold").fill("0.5")
    page.get_by_role("slider", name="Visible | infrared").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#zoom-title")).to_have_text("errors")
    miss = page.locator("#zoom .miss")
    whole = width(miss)
    for key in "nn":
        page.keyboard.press(key)
    expect(page.locator("#zoom-mark")).to_have_text("person: missed")
    assert width(miss) > 10 * whole
    x, y = centre(miss)
    page.keyboard.press("ArrowRight")
    assert centre(miss) == pytest.approx((x - 80, y), abs=1)
    page.keyboard.press("]")
    expect(page.locator("#zoom-title")).to_have_text("right")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Zoom into right")).to_be_focused()


def test_a_dark_phone(report, visit):
    page = visit(report, color_scheme="dark", **PHONE)
    assert cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), 0).mean() < 70
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for key in ("recall", "f1"):
        cell = page.locator(f"[data-figure='[\"{key}\"]']").bounding_box()
        assert cell["x"] + cell["width"] <= 390

    page.fill("#threshold", "0.5")
    page.touchscreen.tap(*centre(page.locator(".scene .miss")))
    miss = page.locator("#zoom .miss")
    before, (x, y) = width(miss), centre(miss)
    assert before > 50
    touch = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 40), ("touchMove", 60), ("touchMove", 80)):
        fingers = [{"x": x + side * apart, "y": y} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert width(miss) == pytest.approx(2 * before, rel=0.1)


def test_check_tells_classes_apart_and_shows_each(tmp_path, visit):
    names = [f"{number:02}" for number in range(30)]
    root = put_pairs(tmp_path / "data", names)
    put(root / "classes.txt", "common\nrare\nrarer")
    for name in names:
        class_id = {"01": 1, "04": 2}.get(name, 0)
        put(root / f"labels/{name}.txt", f"{class_id} 0.5 0.5 0.2 0.2\n")
    duskdet.check(root, rig="aligned", report=tmp_path / "check.html")
    page = visit(tmp_path / "check.html")
    assert set(page.locator(".marks text").all_text_contents()) == {"common", "rare", "rarer"}
    assert len(set(page.eval_on_selector_all(".mark", "all => all.map(mark => mark.getAttribute('stroke'))"))) == 3
    assert page.locator("#legend b").all_text_contents() == ["common", "rare", "rarer"]


def test_extra_points_are_judged_by_the_radius(tmp_path, visit):
    root = put_pairs(tmp_path / "data", ["a"])
    put(root / "labels/a.csv", "x,y,class\n40,40,tree\n")
    # The second is 9.2 px from the label, with little overlap. The third overlaps it too, but is 14 px away.
    centres = np.array([[41, 40], [46.5, 46.5], [54, 40]])
    found = detections(np.hstack([centres - 10, centres + 10]), [0.9, 0.6, 0.5], classes=("tree",))
    duskdet.evaluate(root, detections={"a": found}, rig="aligned", report=tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    page.fill("#threshold", "0.3")
    assert marks(page) == ["alarm", "duplicate", "hit"]
    expect(page.locator("#legend")).to_contain_text("within 10 px of a point that is already found")
