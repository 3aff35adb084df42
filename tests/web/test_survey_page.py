import numpy as np
import pytest
from flights import Flight, save_photo
from PIL import Image

import duskdet
from duskdet.api.survey import write_results
from duskdet.surveying.state import Decision, Survey

SCRIPT = "</script><img src=x onerror=window.ran=1>"


@pytest.fixture(scope="module")
def page_file(tmp_path_factory):
    """Eight finds on the map, one of them with a class of its own, and an untagged photo's. The page is moved away."""
    folder = tmp_path_factory.mktemp("survey")
    card = Flight(strips=2, per_strip=4, objects=8, visible=True).write(folder / "<i>card")
    save_photo(card / "<img src=x onerror=window.ran=1>_T.JPG", np.array(Image.open(sorted(card.iterdir())[0])))
    duskdet.survey(card, out=folder / "out", model="hot-spots")
    state = Survey.load(folder / "out")
    find = next(find for find in state.finds if find.position)
    best = find.sightings[0]
    decision = Decision(find=find.id, status="accepted", class_name=SCRIPT, photo=best.photo, box=best.box)
    write_results(folder / "out", state, [decision])
    return (folder / "out/index.html").rename(folder / "alone.html")


def test_the_page_works_offline_by_keyboard_and_mouse(page_file, visit):
    page = visit(page_file)
    assert page.inner_text("h1") == "<i>card" and "No position (1 photo)" in page.inner_text("summary")
    count = page.locator("#finds li").count()
    assert page.inner_text("#count") == f"{count} finds" and count > 8
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"):
        page.keyboard.press(key)
    assert page.inner_text(".chosen .name").startswith("2 ")

    page.select_option(
        "#class", index=[each.startswith("<") for each in page.locator("option").all_inner_texts()].index(True)
    )
    assert page.inner_text("#count") == f"1 of {count} finds" and "onerror" in page.inner_text(".name")
    page.wait_for_function("[...document.images].every((image) => image.naturalWidth > 0)")
    assert page.locator("#finds img").count() == 2 and page.locator("#map img").count() == 1
    marker = page.evaluate("map.latLngToContainerPoint(placeOf(shown[0]))")
    page.click("#map", position=marker)
    assert "accepted" in page.inner_text(".chosen .name") and "_T.JPG" in page.inner_text(".chosen .details")


def test_a_phone_in_the_dark_has_the_map_above_the_list(page_file, visit):
    page = visit(page_file, viewport={"width": 360, "height": 720}, color_scheme="dark", has_touch=True)
    page.locator(".choose").nth(3).tap()
    map_box, find_box = page.locator("#map").bounding_box(), page.locator(".chosen").bounding_box()
    assert map_box["width"] == 360 and map_box["height"] > 300
    assert map_box["height"] <= find_box["y"] and find_box["y"] + find_box["height"] <= 720
    assert page.evaluate("panel.scrollWidth <= panel.clientWidth")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 22, 29)"
