#!/usr/bin/env python3
"""Times a generated network on cuSPARSE, through PyTorch, as Millrace's peer.

Prints the median seconds and the number of categories. The timing favours the
peer: its inputs are already dense on the device. Activations are held with a
neuron's values together, as cuSPARSE prefers, and dead rows are dropped.
"""

import argparse
import json
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import torch

REPEATS = 5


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
    """Returns how many inputs end non-zero. y has an input in each column."""
    for number, weights in enumerate(layers, start=1):
        y = torch.mm(weights, y)
        if bias != 0:
            y.add_(bias)
        y.clamp_(0, cap)
        if bias < 0 and number <= 16 and number % 2 == 0:
            y = y[:, y.any(dim=0)].contiguous()
    return int(y.any(dim=0).sum())  # which waits for the device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path, help="a folder from millrace generate network")
    parser.add_argument("inputs", type=Path, help="a .tsv file from millrace generate inputs")
    parser.add_argument("--rows", type=int, required=True, help="the number of inputs")
    parser.add_argument("--device", default="cuda", help="cpu rehearses the script without cuSPARSE")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

    # A generated network's layers are square, and alike but for their edges.
    described = json.loads((args.network / "network.json").read_text())["layers"]
    width, bias, cap = described[0]["in"], described[0]["bias"], described[0].get("cap")
    paths = [args.network / f"n{width}-l{number + 1}.tsv" for number in range(len(described))]
    layers = [compress(read_transposed(path, width, width, args.device)) for path in paths]
    inputs = read_transposed(args.inputs, args.rows, width, args.device).to_dense().contiguous()

    categories = infer(layers, inputs, bias, cap)  # also a warm-up
    seconds = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        infer(layers, inputs, bias, cap)
        seconds.append(time.perf_counter() - began)
    print(f"{statistics.median(seconds):.6f} {categories}")


if __name__ == "__main__":
    main()
