"""From the two images to the network's input: the thermal rule, resizing and padding."""

from onnx import TensorProto

from duskdet.exporting.end_to_end.builder import FLOAT, INT, Value
from duskdet.ops.thermal import DARK, MIN_COUNTS, NOISE_SPREADS, SAMPLED_PIXELS
from duskdet.spec import STRIDE, ModelSpec, ThermalRule

_END = 2**31


def canvas(visible: Value, infrared: Value, spec: ModelSpec) -> Value:
    """(h, w, 4) floats that hold whole numbers from 0 to 255, at the model's scale."""
    graph = visible.graph
    height, width = visible.side(0).to(FLOAT), visible.side(1).to(FLOAT)
    scale = graph.op("Div", float(spec.fit), height.op("Max", width)) if spec.fit else spec.pixel_scale
    size = scaled(height, scale), scaled(width, scale)
    colours = visible.to(FLOAT)
    colours_live = _shows_something(colours, black=float(DARK)) * float("visible" in spec.cameras)
    heat = _thermal_rule(infrared, spec.thermal).op("Unsqueeze", [2]) * float("infrared" in spec.cameras)
    return graph.op("Concat", resize(colours, *size) * colours_live, resize(heat, *size), axis=2)


def scaled(side: Value, scale: Value | float) -> Value:
    return (side * scale).op("Round").op("Max", 1.0)


def padded_batch(pixels: Value, spec: ModelSpec) -> Value:
    """(1, H, W, 4) bytes, filled up at the right and bottom to sides that the network takes."""
    sides = pixels.side(0), pixels.side(1)
    extra = [(side.op("Max", spec.fit or 0) + (STRIDE - 1)) / STRIDE * STRIDE - side for side in sides]
    pads = pixels.graph.op("Concat", [0, 0, 0], *extra, [0], axis=0)
    return pixels.op("Pad", pads, float(spec.fill)).to(TensorProto.UINT8).op("Unsqueeze", [0])


def resize(pixels: Value, height: Value, width: Value) -> Value:
    """(H, W, C) by the mean over each new pixel's area, or linearly where it is enlarged, as OpenCV does."""
    rows = _resize_rows(pixels, height).op("Transpose", perm=[1, 0, 2])
    return (_resize_rows(rows, width).op("Transpose", perm=[1, 0, 2]) + 0.5).op("Floor").op("Clip", 0.0, 255.0)


def _resize_rows(pixels: Value, count: Value) -> Value:
    """ONNX's Resize has no mean over an area. That is the difference of two running sums, over their distance."""
    graph, length = pixels.graph, pixels.side(0).to(FLOAT)
    sums = pixels.op("Pad", [1, 0, 0, 1, 0, 0]).op("CumSum", 0)
    step = length / count
    centres = (graph.op("Range", 0.0, count.op("Squeeze"), 1.0) + 0.5) * step
    half = step.op("Max", 1.0) * 0.5
    start, stop = (centres - half).op("Max", 0.0), (centres + half).op("Min", length)

    def sum_up_to(place: Value) -> Value:
        whole = place.op("Floor")
        before, after = sums.take(whole.to(INT)), sums.take(whole.to(INT) + 1)
        return before + (after - before) * (place - whole).op("Unsqueeze", [1, 2])

    return (sum_up_to(stop) - sum_up_to(start)) / (stop - start).op("Unsqueeze", [1, 2])


def _shows_something(pixels: Value, black: float) -> Value:
    """0 for a black, saturated or blank picture of 8 bits, else 1."""
    low, high = pixels.reduce("Min"), pixels.reduce("Max")
    return ((high >= black + 1) & (low <= 254 - black) & (high - low >= 2.0)).to(FLOAT)


def _thermal_rule(infrared: Value, rule: ThermalRule) -> Value:
    """Whole numbers from 1 to 255; 0 where there is no data, and everywhere if the image is blank."""
    known = _is_number(infrared)
    step = ((infrared.side(0) * infrared.side(1)).to(FLOAT) / float(SAMPLED_PIXELS)).op("Sqrt").to(INT).op("Max", 1)
    steps = infrared.graph.op("Concat", step, step, axis=0)
    grid = infrared.op("Slice", [0, 0], [_END, _END], [0, 1], steps)
    beside = infrared.op("Slice", [0, 1], [_END, _END], [0, 1], steps)
    values, count = _sorted_numbers(grid)
    median = values.take(count / 2)
    whole_numbers = (values - values.op("Round")).op("Abs").reduce("Max") <= 0.0

    noise, noise_count = _sorted_numbers((grid.op("Slice", [0], beside.side(1), [1]) - beside).op("Abs"))
    grain = noise.op("Slice", [0], (noise_count * 3 / 4).op("Max", 1)).reduce("Mean") * 1.4
    min_spread = whole_numbers.where(float(MIN_COUNTS), median.op("Abs") * 1e-4 + 1e-12)
    spread = (values.take(count * 49 / 50) - values.take(count / 50)).op(
        "Max", grain * float(NOISE_SPREADS), min_spread
    )

    filled = known.where(infrared, median)
    curve = ((filled - median) * 2.0 / spread).op("Asinh") * float(rule.gain) + (rule.level + 0.5)
    result = curve.op("Clip", 1.0, 255.0).op("Floor")
    low, high = filled.reduce("Min"), filled.reduce("Max")
    if rule.keep_8bit:
        result = (whole_numbers & (low >= 0.0) & (high <= 255.0)).where(filled, result)
    blank = high - low <= whole_numbers.where(1.0, 0.0)
    return (known & blank.op("Not")).where(result, 0.0)


def _is_number(values: Value) -> Value:
    return values.op("IsNaN").op("Or", values.op("IsInf")).op("Not")


def _sorted_numbers(grid: Value) -> tuple[Value, Value]:
    """The finite values in rising order, and their count. If there is none, a single 0."""
    flat = grid.flat()
    known = _is_number(flat)
    none_known = known.to(FLOAT).reduce("Sum") <= 0.0
    keep = flat.graph.op("Concat", known, none_known.op("Unsqueeze", [0]), axis=0)
    numbers = flat.graph.op("Concat", flat, [0.0], axis=0).op("Compress", keep, axis=0)
    return flat.graph.op_with_outputs("TopK", 2, numbers, numbers.side(0), largest=0)[0], numbers.side(0)
