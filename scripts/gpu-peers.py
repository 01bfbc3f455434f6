#!/usr/bin/env python3
"""Times Millrace's peers on a GPU, through PyTorch.

The timing favours the peers: their inputs are already dense on the device.
Activations are held with a neuron's values together, as cuSPARSE prefers.
"""

import argparse
import json
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

REPEATS = 5
PRUNED_LAYERS = 4  # as in BenchmarkPruned


def median_seconds(run: Callable[[], int], device: str) -> float:
    """Times a function, after one call to warm it up."""
    seconds = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        run()
        if device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds[1:])


def read_transposed(path: Path, rows: int, columns: int, device: str) -> torch.Tensor:
    """Returns the transpose of a matrix of 1-based triplets."""
    triplets = np.loadtxt(path)
    indices = torch.from_numpy(triplets[:, [1, 0]].T.astype(np.int64) - 1)
    values = torch.from_numpy(triplets[:, 2].astype(np.float32))
    return torch.sparse_coo_tensor(indices, values, (columns, rows), device=device, check_invariants=True)


def compress(matrix: torch.Tensor) -> torch.Tensor:
    """Returns the matrix as CSR, with the 32-bit indices that cuSPARSE prefers."""
    csr = matrix.to_sparse_csr()
    return torch.sparse_csr_tensor(csr.crow_indices().int(), csr.col_indices().int(), csr.values(), csr.shape)


def infer(layers: list[torch.Tensor], y: torch.Tensor, bias: float, cap: float | None) -> int:
    """Returns how many inputs end non-zero, and drops dead ones on the way. y has an input in each column."""
    for number, weights in enumerate(layers, start=1):
        y = torch.mm(weights, y)
        if bias != 0:
            y.add_(bias)
        y.clamp_(0, cap)
        if bias < 0 and number <= 16 and number % 2 == 0:
            y = y[:, y.any(dim=0)].contiguous()
    return int(y.any(dim=0).sum())


def time_network(folder: Path, inputs_path: Path, rows: int, device: str) -> None:
    """Prints the seconds that cuSPARSE takes, and the number of categories."""
    # A generated network's layers are square, and alike but for their edges.
    described = json.loads((folder / "network.json").read_text())["layers"]
    width, bias, cap = described[0]["in"], described[0]["bias"], described[0].get("cap")
    paths = [folder / f"n{width}-l{number + 1}.tsv" for number in range(len(described))]
    layers = [compress(read_transposed(path, width, width, device)) for path in paths]
    inputs = read_transposed(inputs_path, rows, width, device).to_dense().contiguous()
    run = partial(infer, layers, inputs, bias, cap)
    print(f"{median_seconds(run, device):.6f} {run()}")


def forward(layers: list[torch.Tensor], y: torch.Tensor) -> int:
    """Takes y through layers with a ReLU, and returns how many they were."""
    for weights in layers:
        y = torch.mm(weights, y).relu_()
    return len(layers)


def time_pruned(width: int, device: str) -> None:
    """Prints a line for each percentage pruned: that, and the milliseconds of FP32, TF32 and cuSPARSE for one layer."""
    torch.manual_seed(1)
    inputs = torch.rand(width, width, device=device)
    for percent in (50, 90, 98):
        density = 1 - percent / 100
        weights = torch.randn(width, width, device=device) * (2 / (density * width)) ** 0.5
        weights *= torch.rand(width, width, device=device) < density
        dense = [weights.clone() for _ in range(PRUNED_LAYERS)]
        sparse = [compress(layer) for layer in dense]
        times = []
        for precision, layers in (("highest", dense), ("high", dense), ("highest", sparse)):
            torch.set_float32_matmul_precision(precision)  # "high" allows TF32
            times.append(median_seconds(partial(forward, layers, inputs), device) * 1e3 / PRUNED_LAYERS)
        print(percent, *(f"{milliseconds:.4f}" for milliseconds in times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses the script without a GPU")
    cases = parser.add_subparsers(dest="case", required=True)
    network = cases.add_parser("network", help="a generated network, on cuSPARSE")
    network.add_argument("folder", type=Path, help="from millrace generate network")
    network.add_argument("inputs", type=Path, help="a .tsv file from millrace generate inputs")
    network.add_argument("--rows", type=int, required=True, help="the number of inputs")
    pruned = cases.add_parser("pruned", help="pruned layers, as dense FP32, as dense TF32 and on cuSPARSE")
    pruned.add_argument("--width", type=int, required=True, help="the neurons of a layer, and the rows")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

    if args.case == "network":
        time_network(args.folder, args.inputs, args.rows, args.device)
    else:
        time_pruned(args.width, args.device)


if __name__ == "__main__":
    main()
