"""The plain sentences at the top of a report, made from its scores alone."""

from collections.abc import Mapping
from typing import Any

_NOISE = 0.01
"""A difference in score that is not worth acting on."""


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.1f}"


def score_name(metrics: Mapping[str, Any]) -> str:
    return "F1" if metrics["headline"] == "f1" else "mAP50"


def sentences(metrics: Mapping[str, Any]) -> list[str]:
    key, name = metrics["headline"], score_name(metrics)
    low, high = metrics["interval"]
    said = [
        f"The model scores {percent(metrics[key])} {name} out of 100, on {metrics['pairs']} pairs with "
        f"{metrics['objects']} objects. "
        f"On other pairs like these, expect {percent(low)} to {percent(high)} (95% interval).",
        f"Keep detections that score {metrics['min_score']:g} or more. Then {percent(metrics['precision'])}% of "
        "them are right (precision), "
        f"and {percent(metrics['recall'])}% of the objects are found (recall).",
    ]
    if (cameras := metrics.get("cameras")) and cameras["both"][key] is not None:
        # A quarter of the interval is about one standard error.
        scores = {camera: row[key] for camera, row in cameras.items()}
        said.append(_camera_sentence(scores, name, (high - low) / 4))
    if len(metrics["per_class"]) > 1:
        weakest, row = min(metrics["per_class"].items(), key=lambda item: item[1][key])
        said.append(
            f"The weakest class is {weakest}, at {percent(row[key])}; {percent(row['recall'])}% of its "
            f"{row['objects']} objects are found."
        )
    if "miss_rate_reasonable" in metrics:
        rate = percent(metrics["miss_rate_reasonable"])
        said.append(f"On the reasonable subset of people, the log-average miss rate is {rate}; lower is better.")
    return [*said, *metrics.get("notes", ())]


def _camera_sentence(scores: Mapping[str, float], name: str, standard_error: float) -> str:
    both, visible, infrared = scores["both"], scores["visible"], scores["infrared"]
    better, other = ("visible", "infrared") if visible >= infrared else ("infrared", "visible")
    gain = both - scores[better]
    added = f"{other} adds {percent(gain)} points to {better} alone"
    if gain > max(_NOISE, standard_error):
        verdict = f"helps: {added}"
    elif gain > _NOISE:
        verdict = f"may help: {added}, which on so few pairs could be chance"
    elif gain >= -_NOISE:
        verdict = f"does not help here: {better} alone does as well"
    else:
        verdict = f"does not help here: {better} alone does better"
    each = f"both {percent(both)}, visible {percent(visible)}, infrared {percent(infrared)}"
    return f"The second camera {verdict} ({name}: {each})."


def comparison_sentences(rows: list[dict[str, Any]], key: str, name: str) -> list[str]:
    best, *rest = sorted(rows, key=lambda row: -row[key])
    quickest = min(rows, key=lambda row: row["latency_ms"])
    said = [
        f"{best['model']} scores highest, at {percent(best[key])} {name}. {quickest['model']} is the fastest, at "
        f"{quickest['latency_ms']:.1f} ms a pair."
    ]
    if rest and best["runs"] == 1:
        said.append("Each model ran once, so a gap of a point or two may be chance. Use --seeds 3 to see the spread.")
    elif rest:
        gap = best[key] - rest[0][key]
        clear = gap > best[f"{key}_std"] + rest[0][f"{key}_std"]
        said.append(
            f"Its lead of {percent(gap)} over {rest[0]['model']} is {'larger than' if clear else 'within'} the "
            "spread between runs."
        )
    return said
