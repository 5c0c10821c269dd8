"""Pillow's bilinear resizing of 8-bit images, as ONNX text.

ONNX's own antialiased Resize rounds some pixels the other way, which is enough to move boxes.
"""

# One pass: (A, B, C) to (count, A, C). Two passes resize the width and then the height, in Pillow's order.
# Each new pixel is a triangle-weighted mean of old ones, with the weights in 22-bit fixed point.
RESAMPLE = """
<domain: "local", opset_import: ["": 18]>
SwapAndResample (image, count) => (resampled) {
    zero = Constant <value = double {0}> ()
    half = Constant <value = double {0.5}> ()
    one = Constant <value = double {1}> ()
    unit = Constant <value = double {4194304}> ()
    whole_unit = Constant <value = int32 {4194304}> ()
    half_unit = Constant <value = int32 {2097152}> ()
    second = Constant <value_ints = [1]> ()
    first_two = Constant <value_ints = [0, 0, -1]> ()

    lines = Transpose <perm = [1, 0, 2]> (image)
    old_shape = Shape <end = 1> (lines)
    old_count = Squeeze (old_shape)
    old = Cast <to = 11> (old_count)
    new_count = Squeeze (count)
    new = Cast <to = 11> (new_count)
    step = Div (old, new)
    radius = Max (step, one)

    middles = Range (half, new, one)
    column = Unsqueeze (middles, second)
    centres = Mul (column, step)
    edges = Sub (centres, radius)
    nearest = Add (edges, half)
    floors = Floor (nearest)
    starts = Max (floors, zero)
    diameter = Add (radius, radius)
    taps = Range (zero, diameter, one)
    places = Add (starts, taps)

    corners = Sub (places, centres)
    offsets = Add (corners, half)
    distances = Abs (offsets)
    inverse = Div (one, radius)
    relative = Mul (distances, inverse)
    slopes = Sub (one, relative)
    triangle = Max (slopes, zero)
    inside = Less (places, old)
    heights = Where (inside, triangle, zero)
    total = ReduceSum (heights, second)
    shares = Div (heights, total)
    units = Mul (shares, unit)
    rounded = Add (units, half)
    weight_rows = Cast <to = 6> (rounded)
    weights = Unsqueeze (weight_rows, second)

    safe_places = Where (inside, places, zero)
    indices = Cast <to = 7> (safe_places)
    neighbours = Gather (lines, indices)
    flat_neighbours = Reshape (neighbours, first_two)
    values = Cast <to = 6> (flat_neighbours)
    sums = MatMul (weights, values)
    biased = Add (sums, half_unit)
    levels = Div (biased, whole_unit)
    flat = Cast <to = 2> (levels)
    rest = Shape <start = 1> (lines)
    new_shape = Concat <axis = 0> (count, rest)
    resampled = Reshape (flat, new_shape)
}
"""
