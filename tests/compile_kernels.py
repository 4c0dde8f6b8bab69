"""Compiles every kernel with NVRTC, as CuPy would. This needs CuPy, but no GPU and no driver."""

import re
import sys
from importlib.resources import files

from cupy.cuda.compiler import _NVRTCProgram

from gpumetrics._backends.cuda.launch import source

ARCHITECTURES = 75, 80, 90
# Ours, then those that CuPy adds.
OPTIONS = "-std=c++17", "-ftz=true", "--device-as-default-execution-space"

PLAIN = "Reader<Float32, Bool, Unweighted, false>"
WIDEST = "Reader<Float64, Int64, Float64, false>"
NARROW = "Reader<Bfloat16, Float16, Float32, false>"
SORTED = {"LabelledRows<u32>": "u64", "LabelledRows<u64>": "u64", "WeightedRows<32>": "double"}

INSTANCES = {
    "calibrate.cu": [
        f"calibrate<{PLAIN}, ByThreshold<Float32, 1024, 1>>",
        f"calibrate<{WIDEST}, ByThreshold<Float64, 1024, 0>>",
        f"calibrate<{NARROW}, ByThreshold<Bfloat16, 2048, 5>>",
    ],
    "count.cu": [
        *(f"count_at_threshold<{reader}>" for reader in (PLAIN, WIDEST, NARROW)),
        "count_at_threshold<Reader<Int64, Uint8, Unweighted, true>>",
        f"count_in_bins<{PLAIN}, ByThreshold<Float32, 1024, 1>>",
        f"count_in_bins<{WIDEST}, ByThreshold<Float64, 16384, 5>>",
        f"count_in_bins<{WIDEST}, ByThreshold<Float64, 1024, 9>>",
        f"count_in_bins<{NARROW}, ByValue<Bfloat16>>",
        "count_in_bins<Reader<Bfloat16, Bool, Unweighted, false>, ByValue<Bfloat16>>",
        "count_in_bins<Reader<Int8, Int16, Unweighted, false>, ByValue<Int8>>",
    ],
    "pack.cu": [f"pack_rows<{PLAIN}>", "pack_rows<Reader<Uint64, Float32, Unweighted, false>>"],
    "rewrite.cu": [
        "binarize<Float16>",
        f"key_rows<{PLAIN}, TASK_AND_LABEL>",
        f"key_rows<{NARROW}, ROW_NUMBER>",
        f"store_rows<{PLAIN}>",
        f"key_rows<{WIDEST}, NO_PAYLOAD>",
        "key_rows<Reader<Float32, Bool, Float32, false>, FLOAT32_MASS>",
    ],
    "scan.cu": [
        *(f"summarize<{rows}>" for rows in SORTED),
        *(
            f"walk<{rows}, {visitor}>"
            for rows, mass in SORTED.items()
            for visitor in (f"FoldRoc<{mass}>", f"FoldPrecision<{mass}>")
        ),
        "stack_curves<LabelledRows<u64>, Bfloat16>",
        "stack_curves<WeightedRows<0>, Float64>",
        "walk<LabelledRows<u32>, WriteCurve<u64, Float32>>",
        "walk<WeightedRows<0>, WriteCurve<double, Int64>>",
    ],
}


def main(architectures):
    for path in files("gpumetrics._backends.cuda").joinpath("kernels").iterdir():
        kernels = re.findall(r"__global__ void __launch_bounds__\(.+?\)\s+(\w+)", path.read_text())
        assert len(kernels) == path.read_text().count("__global__")
        listed = {name.partition("<")[0] for name in INSTANCES.get(path.name, [])}
        assert listed == set(kernels), f"{path.name} has {kernels}, but {listed} are compiled"
    for file, names in INSTANCES.items():
        for architecture in architectures:
            program = _NVRTCProgram(source(file), file, name_expressions=names, method="cubin")
            cubin, compiled = program.compile((*OPTIONS, f"-arch=sm_{architecture}"))
            assert cubin
            assert set(compiled) == set(names)
            print(f"{file}: {len(names)} kernels compiled for sm_{architecture}")


if __name__ == "__main__":
    main(sys.argv[1:] or ARCHITECTURES)
