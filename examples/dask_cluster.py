"""The exact AUROC of 500 million float64 scores, on two workers limited to 2 GB each.

python examples/dask_cluster.py [rows]
"""

import sys
import time

import dask.array as da
from distributed import Client, LocalCluster

import gpumetrics.dask as gmd


def peak_gigabytes():
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e6)


def main(rows=500e6):
    rows = int(float(rows))
    rng, chunk = da.random.default_rng(0), min(rows // 4, 4_000_000)
    scores = rng.random(rows, chunks=chunk)
    labels = rng.random(rows, chunks=chunk) < scores  # for which AUROC tends to 5/6
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="2GB",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        start = time.perf_counter()
        print(f"rows {rows}, AUROC {gmd.roc_auc(labels, scores):.6f}")
        print(f"took {time.perf_counter() - start:.0f} s")
        peaks = [*client.run(peak_gigabytes).values(), peak_gigabytes()]
        print("peak GB of each worker, then of the client:", *(f"{peak:.2f}" for peak in peaks))


if __name__ == "__main__":
    main(*sys.argv[1:])
