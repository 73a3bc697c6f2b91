"""Compile real Halide pipelines into the current folder."""

import halide as hl

TARGETS = {
    "shift": "host",
    "deep::unchecked": "host-no_asserts-no_runtime-c_plus_plus_name_mangling",
    "strided": "host-no_asserts-no_runtime",
    "shift_cuda": "host-cuda-cuda_capability_80-user_context",
}

for name, target in TARGETS.items():
    x, y, xi, yi = map(hl.Var, ("x", "y", "xi", "yi"))
    image, gain = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Float(32), "gain")
    stem = name.rpartition(":")[2]
    result = hl.Func("result" if stem == "shift" else f"{stem}_result")
    result[x, y] = image[x + 1, y] * gain
    if name == "strided":
        image.dim(0).set_stride(2)
    if "cuda" in target:
        result.gpu_tile(x, y, xi, yi, 2, 2)
    files = {hl.OutputFileType.c_header: f"{stem}.h", hl.OutputFileType.static_library: f"{stem}.a"}
    result.compile_to(files, [image, gain], name, hl.Target(target))

print(hl.install_dir())
