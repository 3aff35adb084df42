"""One trained run in every runtime and precision: its latency, and its mAP50 on msrs val."""

import argparse
import time
from pathlib import Path
from statistics import median

from common import DATA, fresh, unseen_pairs

import duskdet
from duskdet.cameras.pairs import as_pair

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
model = parser.parse_args().model
pairs = [as_pair(*paths) for paths in unseen_pairs()]
int8 = Path(duskdet.export(model, fresh("int8.onnx"), int8=True, data=DATA / "msrs").path)
floats = [(model, runtime, "float32") for runtime in ("torch", "onnxruntime", "openvino")]
for source, runtime, precision in (*floats, (model, "openvino", "bfloat16"), (int8, "openvino", "int8")):
    detector, times = duskdet.load(source, runtime, precision), []
    for pair in pairs * 2:
        start = time.perf_counter()
        detector.predict(pair.visible, pair.infrared)
        times.append(time.perf_counter() - start)
    score = duskdet.evaluate(DATA / "msrs", detector).map50
    print(f"{runtime} {detector.precision}: {1000 * median(times):.2f} ms, mAP50 {100 * score:.1f}", flush=True)
