"""Compiles every kernel with NVRTC, as CuPy would. This needs CuPy, but no GPU and no driver."""

import re
import sys
from importlib.resources import files
from io import StringIO

from cuda.pathfinder import find_nvidia_header_directory
from cupy.cuda.compiler import _NVRTCProgram

from gpumetrics._backends.cuda import goals
from gpumetrics._backends.cuda.launch import OPTIONS, source
from gpumetrics._metrics.metric import distinct_metrics

ARCHITECTURES = 75, 80, 90
CCCL = files("cupy") / "_core/include/cupy/_cccl"
CUPY_OPTIONS = (
    "-ftz=true",
    "--device-as-default-execution-space",
    *(f"-I{CCCL / library}" for library in ("cub", "thrust", "libcudacxx")),
    f"-I{find_nvidia_header_directory('cudart')}",
)

PLAIN = "Reader<Float32, Bool, Unweighted, false, CONTIGUOUS>"
WIDEST = "Reader<Float64, Int64, Float64, false, GROUPED>"
NARROW = "Reader<Bfloat16, Float16, Float32, false, STRIDED>"
LAYOUTS = "LabelledWords<u32>", "LabelledWords<u64>", "WeightedWords", "KeysAndValues<u64, double>"

INSTANCES = {
    "calibrate.cu": [
        f"calibrate<{PLAIN}, ByThreshold<Float32, 1024, 1>>",
        f"calibrate<{WIDEST}, ByThreshold<Float64, 1024, 0>>",
        f"calibrate<{NARROW}, ByThreshold<Bfloat16, 2048, 5>>",
    ],
    "count.cu": [
        *(f"count_at_threshold<{reader}>" for reader in (PLAIN, WIDEST, NARROW)),
        "count_at_threshold<Reader<Int64, Uint8, Unweighted, true, CONTIGUOUS>>",
        f"count_in_bins<{PLAIN}, ByThreshold<Float32, 1024, 1>>",
        f"count_in_bins<{WIDEST}, ByThreshold<Float64, 16384, 5>>",
        f"count_in_bins<{WIDEST}, ByThreshold<Float64, 1024, 9>>",
        f"count_in_bins<{NARROW}, ByValue<Bfloat16>>",
        "count_in_bins<Reader<Int8, Int16, Unweighted, false, CONTIGUOUS>, ByValue<Int8>>",
        f"count_by_key<{PLAIN}, Int64, AtCut>",
        "count_by_key<Reader<Int64, Int64, Unweighted, true, STRIDED>, Bool, AtCut>",
        "count_by_key<Reader<Float64, Bool, Unweighted, false, STRIDED>, Int16, "
        "ByThreshold<Float64, 1024, 9>>",
    ],
    "group.cu": [
        "find_range<Int64>",
        "mark_offsets<Int32>",
        "write_offsets<Float32, u32>",
        "list_starts<u16, u32>",
        "describe_groups<u64, u64>",
    ],
    "pack.cu": [
        f"pack_rows<{PLAIN}>",
        "pack_rows<Reader<Uint64, Float32, Unweighted, false, STRIDED>>",
    ],
    "rewrite.cu": [
        "binarize<Float16>",
        "join_chunks<u32>",
        f"store_rows<{PLAIN}>",
        "store_rows<Reader<Int64, Uint8, Unweighted, true, CONTIGUOUS>>",
        f"key_rows<{NARROW}, ROW_NUMBER>",
        "key_rows<Reader<Float64, Bool, Float64, false, CONTIGUOUS>, NO_PAYLOAD>",
        "key_rows<Reader<Float32, Bool, Float32, false, CONTIGUOUS>, FLOAT32_WEIGHT>",
    ],
    "scan.cu": [
        *(f"{kernel}<{layout}>" for kernel in ("summarize", "fold_shares") for layout in LAYOUTS),
        "write_curve<LabelledWords<u32>, Float32>",
        "write_curve<KeysAndValues<u64, double>, Int64>",
    ],
    "search.cu": [
        "search_shares<LabelledWords<u32>>",
        "search_shares<WeightedWords>",
        "search_segments<KeysAndValues<u32, u8>>",
    ],
    "segments.cu": [
        f"rank_segments<{PLAIN}>",
        f"rank_segments<{WIDEST}>",
        "rank_segments<Reader<Float64, Int64, Unweighted, false, STRIDED>>",  # most shared memory
    ],
}


def assert_no_spills(code, name, architecture):
    program, log = (
        _NVRTCProgram(code, "kernel", name_expressions=[name], method="cubin"),
        StringIO(),
    )
    options = *OPTIONS, *CUPY_OPTIONS, f"-arch=sm_{architecture}", "--ptxas-options=-v"
    program.compile(options, log)
    assert " 0 bytes stack frame" in log.getvalue(), log.getvalue()


def main(architectures):
    for path in files("gpumetrics._backends.cuda").joinpath("kernels").iterdir():
        kernels = re.findall(r"__global__ void __launch_bounds__\(.+?\)\s+(\w+)", path.read_text())
        assert len(kernels) == path.read_text().count("__global__")
        listed = {name.partition("<")[0] for name in INSTANCES.get(path.name, [])}
        assert listed == set(kernels), f"{path.name} has {kernels}, but {listed} are compiled"
    for file, names in INSTANCES.items():
        for architecture in architectures:
            code = goals.preamble(tuple(distinct_metrics())) + source(file)
            program = _NVRTCProgram(code, file, name_expressions=names, method="cubin")
            cubin, compiled = program.compile((*OPTIONS, *CUPY_OPTIONS, f"-arch=sm_{architecture}"))
            assert cubin
            assert set(compiled) == set(names)
            if (
                file == "count.cu" and int(architecture) == 90
            ):  # counting runs at memory bandwidth only from registers
                assert_no_spills(code, f"count_at_threshold<{PLAIN}>", architecture)
            print(f"{file}: {len(names)} kernels compiled for sm_{architecture}")


if __name__ == "__main__":
    main(sys.argv[1:] or ARCHITECTURES)
