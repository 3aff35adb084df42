import json
import shutil
from functools import reduce

import pytest
from support import command, put

import duskdet
from duskdet.web import summary

NASTY = "</script><script>window.ran=1</script>"
NASTY_FILE = "<img src=x onerror=window.ran=1>"


def test_every_figure_equals_the_json(run, scenes, tmp_path, capsys, visit):
    assert command("evaluate", scenes, "--model", run.path, "--json", "--report", tmp_path / "a.html") == 0
    figures, page = json.loads(capsys.readouterr().out), visit(tmp_path / "a.html")
    assert json.loads(page.text_content("#figures")) == figures
    cells = page.eval_on_selector_all(
        "[data-figure]", "cells => cells.map(cell => [JSON.parse(cell.dataset.figure), cell.textContent])"
    )
    assert len(cells) > 30
    for path, text in cells:
        assert text == f"{100 * reduce(dict.get, path, figures):.1f}"
    for value in (figures["map50"], *figures["interval"], figures["precision"], figures["cameras"]["visible"]["map50"]):
        assert f"{100 * value:.1f}" in page.text_content("#summary")


@pytest.mark.parametrize("verb", ["check", "evaluate"])
def test_names_stay_text(run, few_scenes, tmp_path, visit, verb):
    data = shutil.copytree(few_scenes, tmp_path / "data")
    put(data / "classes.txt", f"person\n{NASTY}\n")
    for path in list(data.glob("*/*/*")):
        path.rename(path.with_name(NASTY_FILE + path.name))
    assert (
        command(verb, data, *(["--model", run.path] if verb == "evaluate" else []), "--report", tmp_path / "a.html")
        == 0
    )
    page = visit(tmp_path / "a.html")
    assert NASTY in page.locator("td").all_text_contents()
    assert page.locator(".scene figcaption").first.text_content().startswith(NASTY_FILE)


def test_compare_tabulates_and_does_only_what_is_missing(few_scenes, tmp_path, capsys, visit):
    out = tmp_path / "table"
    first = duskdet.compare(few_scenes, ["dusk-n"], seeds=2, epochs=2, out=out)
    stamp = (out / "dusk-n-seed1/model.onnx").stat().st_mtime_ns
    assert (
        command("compare", few_scenes, "--models", "dusk-n", "dusk-s", "--seeds", 2, "--epochs", 2, "--out", out) == 0
    )
    assert capsys.readouterr().out == (out / "table.md").read_text()
    assert (out / "dusk-n-seed1/model.onnx").stat().st_mtime_ns == stamp
    scores = [json.loads((out / f"dusk-n-seed{seed}/metrics.json").read_text())["map50"] for seed in (0, 1)]
    assert first.rows[0]["map50"] == pytest.approx(sum(scores) / 2)
    assert visit(out / "report.html").locator(".scene").count() == 4
    assert command("compare", few_scenes, "--models", "dusk-n", "--epochs", 3, "--out", out) == 1
    assert "<table>" in first._repr_html_()


@pytest.mark.parametrize(("interval", "verdict"), [((0.79, 0.81), "helps"), ((0.7, 0.9), "may help")])
def test_a_gain_within_the_noise_is_not_claimed(run, interval, verdict):
    cameras = {name: {"map50": score} for name, score in (("both", 0.8), ("visible", 0.78), ("infrared", 0.5))}
    said = summary.sentences(run.metrics | {"interval": interval, "cameras": cameras})
    assert said[2].startswith(f"The second camera {verdict}: infrared adds 2.0 points")
