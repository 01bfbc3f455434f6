"""Networks on PyTorch and SciPy. OMP_NUM_THREADS sets the threads.

    python models.py CASE...

A case is a JSON object with the fields of Case. The network and the inputs are packed files,
and the network has ReLU between its layers and none after the last. For each case this prints
a line of JSON, as model.h does. Putting the weights and the inputs into the form that a method
wants is left out of the time.
"""

import functools
import itertools
import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from scipy.sparse import csr_array

Floats = NDArray[np.float32]
Infer = Callable[[], Floats]

# Rows that go through a wide last layer at once, so that its outputs fit in memory.
CHUNK = 64


@dataclass(frozen=True)
class Case:
    method: str
    network: str
    inputs: str
    runs: int
    top: int = 0  # if not zero, only so many best scores of each row are returned


@dataclass(frozen=True)
class Layer:
    weights: csr_array  # [out, in]
    bias: Floats

    @functools.cached_property
    def by_input(self) -> Floats:
        """The weights with their zeros, as [in, out] in row order."""
        dense, start = np.zeros(self.weights.shape[::-1], np.float32), self.weights.indptr
        for neuron, (first, end) in enumerate(itertools.pairwise(start)):  # ten times as fast as toarray
            dense[self.weights.indices[first:end], neuron] = self.weights.data[first:end]
        return dense


def read_csr(file: safe_open, names: list[str], shape: tuple[int, int]) -> csr_array:
    value, index, start = (file.get_tensor(name) for name in names)
    return csr_array((value.astype(np.float32, copy=False), index, start.astype(np.int32)), shape=shape)


@functools.lru_cache(maxsize=1)
def read_network(path: str) -> list[Layer]:
    with safe_open(path, "numpy") as file:
        shapes = json.loads(file.metadata()["millrace.contents"])["layers"]
        return [
            Layer(
                read_csr(file, [f"layers.{k}.{part}" for part in ("weight", "source", "start")], (shape["out"], shape["in"])),
                file.get_tensor(f"layers.{k}.bias").astype(np.float32),
            )
            for k, shape in enumerate(shapes)
        ]


@functools.lru_cache(maxsize=1)
def read_inputs(path: str) -> csr_array:
    with safe_open(path, "numpy") as file:
        contents = json.loads(file.metadata()["millrace.contents"])
        return read_csr(file, ["value", "index", "start"], (contents["rows"], contents["width"]))


def torch_csr(matrix: csr_array) -> torch.Tensor:
    start, index, value = (torch.from_numpy(part) for part in (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(start, index, value, size=matrix.shape)


def csr_times(matrix: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
    """The faster of PyTorch's ways. Without MKL, its @ is several times slower than a product that names its reduction."""
    if dense.shape[1] == 1:
        return torch.mv(matrix, dense[:, 0])[:, None]
    return torch.sparse.mm(matrix, dense, reduce="sum")


def with_first_product(layers: list[Layer], product: Callable[[torch.Tensor], torch.Tensor]) -> Infer:
    """Runs dense weights on PyTorch. The product is given those of the first layer, and knows the inputs."""
    (first, first_bias), *rest = [(torch.from_numpy(layer.by_input), torch.from_numpy(layer.bias)) for layer in layers]

    def infer() -> Floats:
        y = product(first).add_(first_bias)
        for weights, bias in rest:
            y = torch.addmm(bias, y.relu_(), weights)
        return y.numpy()

    return infer


def csr_inputs(layers: list[Layer], inputs: csr_array, _top: int) -> Infer:
    x = torch_csr(inputs)
    return with_first_product(layers, lambda weights: csr_times(x, weights))


def dense_inputs(layers: list[Layer], inputs: csr_array, _top: int) -> Infer:
    x = torch.from_numpy(inputs.toarray())
    return with_first_product(layers, lambda weights: x @ weights)


def embedding_bag(layers: list[Layer], inputs: csr_array, _top: int) -> Infer:
    start, index, value = (torch.from_numpy(part) for part in (inputs.indptr, inputs.indices, inputs.data))
    return with_first_product(
        layers,
        lambda weights: torch.nn.functional.embedding_bag(
            index, weights, start, mode="sum", per_sample_weights=value, include_last_offset=True
        ),
    )


def csr_weights(layers: list[Layer], inputs: csr_array, top: int) -> Infer:
    """Runs pruned weights in CSR form, on activations that have a column for each row."""

    def best_form(weights: csr_array) -> torch.Tensor:
        pruned = 2 * weights.nnz < weights.shape[0] * weights.shape[1]
        return torch_csr(weights) if pruned else torch.from_numpy(weights.toarray())

    steps = [(best_form(layer.weights), torch.from_numpy(layer.bias)[:, None]) for layer in layers]
    chunks = [rows.T.contiguous() for rows in torch.from_numpy(inputs.toarray()).split(CHUNK)]

    def through_layers(y: torch.Tensor) -> torch.Tensor:
        for k, (weights, bias) in enumerate(steps):
            x = y.relu_() if k > 0 else y
            y = csr_times(weights, x) if weights.is_sparse_csr else weights @ x
            y.add_(bias)
        return y.T.contiguous().topk(top).values if top else y.T

    return lambda: torch.cat([through_layers(chunk) for chunk in chunks]).numpy()


def on_scipy(layers: list[Layer], inputs: csr_array, _top: int) -> Infer:
    (first, first_bias), *rest = [(layer.by_input, layer.bias) for layer in layers]

    def infer() -> Floats:
        y = inputs @ first
        y += first_bias
        for weights, bias in rest:
            y = np.maximum(y, 0, out=y) @ weights + bias
        return y

    return infer


PYTORCH = "PyTorch " + torch.__version__.split("+")[0] + ("" if torch.backends.mkl.is_available() else " without MKL")

METHODS: dict[str, tuple[Callable[[list[Layer], csr_array, int], Infer], str]] = {
    "csr-inputs": (csr_inputs, f"{PYTORCH}, CSR × dense"),
    "embedding-bag": (embedding_bag, f"{PYTORCH}, `embedding_bag`"),
    "dense": (dense_inputs, f"{PYTORCH}, dense"),
    "csr-weights": (csr_weights, f"{PYTORCH}, CSR weights"),
    "scipy": (on_scipy, f"SciPy {scipy.__version__}"),
}


def measure(case: Case) -> None:
    if case.method not in METHODS or case.runs < 1 or (case.top and case.method != "csr-weights"):
        sys.exit(f"{case} needs one of the methods {', '.join(METHODS)} and a run, and only csr-weights takes a top")
    prepare, library = METHODS[case.method]
    infer = prepare(read_network(case.network), read_inputs(case.inputs), case.top)
    seconds = []
    for _ in range(case.runs):
        start = time.perf_counter()
        outputs = infer()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"sum": outputs.sum(dtype=np.float64), "infer_seconds": statistics.median(seconds), "library": library}))


def main() -> None:
    warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")
    with torch.inference_mode():
        for text in sys.argv[1:]:
            measure(Case(**json.loads(text)))


if __name__ == "__main__":
    main()
