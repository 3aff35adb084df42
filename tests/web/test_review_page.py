"""The review page in a browser, and its server as other sites and other users of the computer meet it."""

import csv
import http.client
import json
import queue
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from flights import Flight
from playwright.sync_api import expect
from support import COMMAND, command, load, noise, put

import duskdet
from duskdet.ops import boxes
from duskdet.surveying.state import Survey
from duskdet.web import loopback

NASTY = "<img src=x onerror=window.ran=1>"


def request(address, path="", body=None, **headers):
    """Status, headers and content. A path that begins with a slash leaves the secret out."""
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.hostname, parts.port)
    headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): value for name, value in headers.items()}
    target = path if path.startswith("/") else parts.path + path
    connection.request("GET" if body is None else "POST", target, None if body is None else json.dumps(body), headers)
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, response.headers, content


@contextmanager
def serving(data, **options):
    """The address of a review that runs in this process."""
    addresses = queue.Queue()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(duskdet.review, data, on_ready=addresses.put, **options)
        running.add_done_callback(lambda _: addresses.put(None))
        address = addresses.get() or running.result()
        try:
            yield address
        finally:
            request(address, "finish", {})
        running.result()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1100, "height": 700})
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    assert (errors, page.evaluate("window.ran")) == ([], None)
    context.close()


def settle(page):
    page.wait_for_selector("body[aria-busy=false]")


def press(page, *keys):
    """As fast as they can be typed."""
    settle(page)
    for key in keys:
        page.keyboard.press(key)
    settle(page)


def find_on(page):
    return int(re.match(r"Find (\d+)", page.text_content("#reason"))[1])


def listed(folder):
    features = json.loads((folder / "finds.geojson").read_text())["features"]
    return {feature["properties"]["id"]: feature["properties"] for feature in features}


def test_review_by_keyboard_survives_a_kill_and_retrains(tmp_path, page):
    card, out = Flight(strips=2, per_strip=3, objects=8).write(tmp_path / "card"), tmp_path / "survey"
    duskdet.survey(card, out=out, model="hot-spots")
    finds = {find.id: find for find in Survey.load(out).finds}
    with subprocess.Popen([*COMMAND, "review", out], stderr=subprocess.PIPE, text=True) as server:
        try:
            page.goto(re.search(r"http\S+", server.stderr.readline())[0])
            press(page)
            first = find_on(page)
            press(page, "c", *"person", "Enter")
            second = find_on(page)
            press(page, "a", "u")
            assert find_on(page) == second
            press(page, "r")
            third = find_on(page)
            press(page, "1", "d", "1", *["ArrowDown"] * 12, "Shift+ArrowRight", "Enter")
            expect(page.locator("#counts")).to_contain_text("3 accepted · 1 rejected")
            # The result files follow while the page is open.
            deadline = time.monotonic() + 60
            while second in listed(out) or listed(out).get(third, {}).get("class") != "person":
                assert time.monotonic() < deadline
                time.sleep(0.05)
            press(page, "n")
            fourth = find_on(page)
            press(page, "r")
        finally:
            server.kill()
    press(page, "a")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    expect(page.locator("#counts")).to_contain_text("3 accepted · 2 rejected")

    data = load(out)
    sightings = {id: len(find.sightings) for id, find in finds.items()}
    assert sightings[first] > 1
    assert data.counts(data.records) == {"person": sightings[first] + sightings[third] + 1}
    assert sum(len(record.hard_negatives) for record in data.records) == sightings[second] + sightings[fourth]
    assert all(record.ground_m and len(record.ignored_regions) for record in data.records)
    assert command("train", out, "--model", "aerial", "--epochs", 1, "--out", tmp_path / "run") == 0
    assert "person" in duskdet.load(tmp_path / "run").classes

    with serving(out) as address:
        page.goto(address)
        expect(page.locator("#counts")).to_contain_text("3 accepted · 2 rejected")
    results = listed(out)
    accepted = {id for id, find in results.items() if (find["review"], find["class"]) == ("accepted", "person")}
    assert accepted == {first, third, max(finds) + 1}
    assert not {second, fourth} & results.keys()
    with (out / "finds.csv").open(encoding="utf-8-sig") as table:
        assert {int(row["id"]) for row in csv.DictReader(table)} == results.keys()


def one_image(root, label_file, text, size=(400, 300)):
    put(root / "visible/a.png", cv2.resize(noise(0, (8, 6)), size))
    put(root / label_file, text)
    put(root / "classes.txt", NASTY)
    return root


def on_screen(page, x, y):
    """Where a pixel of the image is, by the browser's own transform."""
    script = "(svg, [x, y]) => { const p = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()); return [p.x, p.y] }"
    return page.locator(".marks").first.evaluate(script, [x, y])


def drag(page, start, end):
    settle(page)
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=2)
    page.mouse.up()
    settle(page)


def test_the_mouse_moves_resizes_and_draws(tmp_path, page):
    data = one_image(tmp_path / "data", "labels/a.txt", "0 0.5 0.5 0.1 0.1")
    with serving(data) as address:
        page.goto(address)
        expect(page.locator("#title")).to_have_text(f"{NASTY} · label")
        drag(page, (200, 150), (210, 140))
        drag(page, (230, 155), (240, 170))
        page.click("#draw")
        drag(page, (180, 185), (160, 175))
    [record] = load(tmp_path / "data-reviewed").records
    assert record.labels.xyxy == pytest.approx(np.array([[190, 125, 240, 170], [160, 175, 180, 185]]), abs=0.5)


def test_an_oriented_box_turns_and_keeps_its_shape(tmp_path, page):
    data = one_image(tmp_path / "data", "labels/a.txt", "180 140 220 140 220 160 180 160 car 0")
    with serving(data) as address:
        page.goto(address)
        press(page, "e", *"." * 10, "Enter")
    [record] = load(tmp_path / "data-reviewed").records
    expected = boxes.corners_of_xywhr(np.array([[200, 150, 40, 20, np.radians(30)]]))
    assert boxes.oriented_intersection(record.labels.corners, expected) == pytest.approx(800, rel=0.01)
    assert record.labels.sides.prod() == pytest.approx(800, rel=0.01)


def test_a_phone_adds_a_point_among_the_real_pixels_of_a_large_image(tmp_path, browser):
    data = one_image(tmp_path / "data", "labels/a.csv", "x,y\n2000,1500\n")
    picture = np.full((2000, 3000, 3), (90, 120, 60), np.uint8)
    picture[1450:1550:2, 1950:2050] = 250
    put(data / "visible/a.png", picture)
    phone = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}
    with serving(data) as address, browser.new_context(color_scheme="dark", **phone) as context:
        page = context.new_page()
        with page.expect_response(re.compile("scale=")) as detail:
            page.goto(address)
        lines = cv2.imdecode(np.frombuffer(detail.value.body(), np.uint8), 0).astype(int)
        assert np.abs(np.diff(lines, axis=0)).max() > 120
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        expect(page.locator("#reject")).to_be_in_viewport()
        page.tap("#draw")
        settle(page)
        page.touchscreen.tap(*on_screen(page, 2030, 1480))
        expect(page.locator("#counts")).to_contain_text("1 accepted")
    [record] = load(tmp_path / "data-reviewed").records
    assert record.labels.centres == pytest.approx(np.array([[2000, 1500], [2030, 1480]]), abs=1)


REJECT = {"action": "reject", "item": 0, "photo": 0}
PICTURE = "picture?photo=0&camera=visible"


def decisions(tmp_path):
    return (tmp_path / "data-reviewed/review/decisions.jsonl").read_text().splitlines()[1:]


def test_only_the_page_itself_is_answered(tmp_path, capsys):
    data = one_image(tmp_path / "data", "labels/a.txt", "0 0.5 0.5 0.1 0.1")
    with serving(data) as address:
        port = urlsplit(address).port
        for path, body, headers in (
            ("/", None, {}),
            (f"/{PICTURE}", None, {}),
            ("/wrong/decide", REJECT, {}),
            (PICTURE, None, {"Host": f"rebound.example:{port}"}),
            (PICTURE, None, {"Host": f"localhost.example:{port}"}),
            ("decide", REJECT, {"Origin": "http://other.example"}),
            ("decide", REJECT, {"Origin": "null"}),
            ("decide", REJECT, {"Content_Type": "text/plain"}),
            ("decide", REJECT | {"class_name": "x" * 100_000}, {}),
        ):
            assert request(address, path, body, **headers)[0] == 403, (path, headers)
        for path, body in (
            ("../../classes.txt", None),
            ("picture?photo=../classes.txt&camera=visible", None),
            ("picture?photo=1&camera=visible", None),
            (f"{PICTURE}&right=90000&bottom=90000&scale=1", None),
            ("decide", None),
            ("decide", REJECT | {"item": 7}),
            ("decide", REJECT | {"action": "accept", "box": [0, 0, float("nan"), 9]}),
            ("decide", REJECT | {"action": "accept", "box": [5, 5]}),
        ):
            assert request(address, path, body)[0] in (400, 404, 405), (path, body)
        assert decisions(tmp_path) == []
        assert request(address, PICTURE, Host=f"localhost:{port}")[0] == 200
        assert request(address, "decide", REJECT, Origin=f"http://127.0.0.1:{port}")[0] == 200
        assert len(decisions(tmp_path)) == 1

        assert command("review", data, "--out", tmp_path / "second", "--port", port) == 1
        assert f"port {port} cannot be used" in capsys.readouterr().err


def test_it_listens_on_the_loopback_address_alone():
    with loopback.listening(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_another_site_gets_nothing_even_with_the_secret(tmp_path, page):
    data = one_image(tmp_path / "data", "labels/a.txt", "0 0.5 0.5 0.1 0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with serving(data) as address, ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        put(tmp_path / "site/index.html", f'<iframe src="{address}"></iframe><img src="{address}{PICTURE}">')
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
        script = """async ([address, body]) => {
            await fetch(address, { method: "POST", mode: "no-cors", body }).catch(() => null);
            const headers = { "Content-Type": "application/json" };
            return fetch(address, { method: "POST", headers, body }).then(() => "read", () => "refused");
        }"""
        assert page.evaluate(script, [address + "decide", json.dumps(REJECT)]) == "refused"
        assert page.evaluate("document.images[0].naturalWidth") == 0
        assert page.frames[1].locator("#accept").count() == 0
        assert decisions(tmp_path) == []


def test_a_missing_photo_is_named_and_the_review_goes_on(tmp_path, page):
    data = one_image(tmp_path / "data", "labels/a.txt", "0 0.5 0.5 0.1 0.1")
    with serving(data) as address:
        image = (data / "visible/a.png").rename(tmp_path / "elsewhere.png")
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text("a.png: no such file")
        image.rename(data / "visible/a.png")
        press(page, "n")
        expect(page.get_by_role("img", name="visible image")).to_be_visible()
        expect(page.get_by_role("alert")).to_be_hidden()
