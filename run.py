"""Sets up .venv, with CuPy if there is an NVIDIA GPU, and runs one job in it.

python3 run.py demo     score a real model's held-out predictions
python3 run.py test     run the tests; further arguments go to pytest
python3 run.py bench    time gpumetrics beside its peers; further arguments go to the benchmark
"""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
JOBS = {
    "demo": ("examples", ["examples/quickstart.py"]),
    "test": ("test", ["-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "8"]),
    "bench": ("bench", ["-m", "benchmarks"]),
}


def cuda_extras() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    report = subprocess.run(["nvidia-smi"], capture_output=True, text=True).stdout
    version = re.search(r"CUDA (?:UMD )?Version: (\d+)", report)
    return [f"cuda{min(int(version[1]), 13)}"] if version and int(version[1]) >= 12 else []


def main(job: str = "", *arguments: str) -> "int | str | None":
    if job not in JOBS:
        return __doc__
    extra, command = JOBS[job]
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    project = f".[{','.join([extra, *cuda_extras()])}]"
    print(f"Installing {project} into .venv", file=sys.stderr)
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", project]
    return subprocess.call(install, cwd=ROOT) or subprocess.call(
        [PYTHON, *command, *arguments], cwd=ROOT
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
