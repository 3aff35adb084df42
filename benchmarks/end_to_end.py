"""An end-to-end export in ONNX Runtime alone, beside duskdet: mAP50 on msrs val at the model's threshold."""

import cv2
import numpy as np
import onnxruntime
from common import DATA, fresh

import duskdet

session = onnxruntime.InferenceSession(duskdet.export("street", fresh("alone.onnx"), end_to_end=True).path)
detector = duskdet.load("street", "onnxruntime")
UNITS = {"8-bit pictures": lambda heat: heat, "16-bit counts": lambda heat: 7000 + 13 * heat.astype(np.uint16)}

for name, convert in UNITS.items():
    found = {"duskdet": {}, "the file alone": {}}
    for path in sorted((DATA / "msrs/visible/val").iterdir()):
        visible = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        infrared = convert(cv2.imread(str(DATA / "msrs/infrared/val" / path.name), cv2.IMREAD_GRAYSCALE))
        found["duskdet"][path.stem] = detector.predict(visible, infrared, rig="aligned")
        outputs = session.run(None, {"visible": visible, "infrared": infrared.astype(np.float32)})
        found["the file alone"][path.stem] = duskdet.Detections(*outputs, classes=tuple(detector.classes))
    for side, detections in found.items():
        print(f"{name}, {side}: {100 * duskdet.evaluate(DATA / 'msrs', detections=detections).map50:.1f}")
