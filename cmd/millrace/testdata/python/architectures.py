"""Exports seeded random models into a folder, with what ONNX Runtime makes of them.

usage: architectures.py FOLDER COUNT

Each NAME.onnx has NAME.x.npy and NAME.y.npy beside it.
"""

import random
import sys
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from skl2onnx import to_onnx
from sklearn import linear_model, neural_network, pipeline, preprocessing
from torch import nn
from torch.nn.utils import prune

ACTIVATIONS = [
    nn.ReLU, nn.ReLU6, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.Identity,
    lambda: nn.GELU("tanh"), lambda: nn.LeakyReLU(0.2), nn.PReLU,
]


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Standardise(nn.Module):
    def forward(self, x):
        return (x / 2 - 0.13) / 0.31


class View(nn.Module):
    def forward(self, x):
        return x.view(x.size(0), -1)


def layer(rng, inputs, outputs):
    linear = nn.Linear(inputs, outputs, bias=rng.random() < 0.8)
    nn.init.normal_(linear.weight, std=1.5 / inputs**0.5)
    prune.l1_unstructured(linear, "weight", amount=0.6)
    if rng.random() < 0.5:
        prune.remove(linear, "weight")
    after = [rng.choice(ACTIVATIONS)(), nn.Dropout(0.1)]
    if rng.random() < 0.5:
        after.insert(rng.randrange(2), norm(rng, outputs))
    return [linear, *after]


def norm(rng, width):
    module = rng.choice([nn.BatchNorm1d, nn.LayerNorm])(width, 10 ** -rng.randint(2, 4))
    for tensor in [*module.parameters(), *module.buffers()]:
        if tensor.is_floating_point():
            nn.init.uniform_(tensor, 0.5, 1.5)
    return module


def architecture(rng):
    width, shape = 24, rng.choice([(24,), (2, 3, 4)])
    modules = [Standardise()] if rng.random() < 0.3 else []
    if len(shape) > 1:
        modules.append(rng.choice([nn.Flatten, View])())
    for _ in range(rng.randint(1, 4)):
        other = rng.randint(8, 40)
        if rng.random() < 0.4:
            before = [norm(rng, width)] if rng.random() < 0.5 else []
            modules.append(Residual(*before, *layer(rng, width, other), *layer(rng, other, width)))
            modules.append(rng.choice([nn.Identity(), nn.ReLU(), norm(rng, width)]))
        else:
            modules += layer(rng, width, other)
            width = other
    modules += [nn.Linear(width, 5), rng.choice([nn.Identity(), nn.Softmax(1), nn.LogSoftmax(-1)])]
    return nn.Sequential(*modules).eval(), shape


def record(path, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    y = session.run(None, {session.get_inputs()[0].name: x})[-1]
    if isinstance(y, list):  # through ZipMap
        y = np.array([list(row.values()) for row in y])
    np.save(path.with_suffix(".x.npy"), x)
    np.save(path.with_suffix(".y.npy"), y)


def export_torch(folder, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    model, shape = architecture(rng)
    x = torch.randn(16, *shape)
    dynamic = rng.random() < 0.5
    exports = [(False, 11 + seed % 10, {"dynamic_axes": {"x": [0]}})]
    if seed % 2 == 0:  # this exporter takes far longer
        exports.append((True, 18 + seed // 2 % 6, {"dynamic_shapes": [{0: "rows"}]}))
    for dynamo, opset, axes in exports:
        path = folder / f"torch-{seed}-{'dynamo' if dynamo else 'script'}-{opset}.onnx"
        torch.onnx.export(model, (x,), path, dynamo=dynamo, opset_version=opset, input_names=["x"], verbose=False,
                          **(axes if dynamic else {}))
        record(path, x.numpy())


def export_sklearn(folder, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(2, 3, (40, 7)).astype(np.float32)
    activation = ["relu", "tanh", "logistic", "identity"][seed % 4]
    options = {"hidden_layer_sizes": (9, 6), "activation": activation, "max_iter": 5, "random_state": seed}
    model, y = [
        (neural_network.MLPClassifier(**options), rng.choice(["a", "b", "c"], 40)),
        (neural_network.MLPClassifier(**options), rng.integers(0, 2, 40)),
        (neural_network.MLPRegressor(**options), rng.normal(size=40)),
        (linear_model.LogisticRegression(), rng.integers(0, 2 + seed % 2, 40)),
        (linear_model.Ridge(), rng.normal(size=(40, 2))),
    ][seed % 5]
    scalers = [[preprocessing.StandardScaler()], [preprocessing.MinMaxScaler()], []][seed % 3]
    model = pipeline.make_pipeline(*scalers, model).fit(x, y)
    path = folder / f"sklearn-{seed}.onnx"
    path.write_bytes(to_onnx(model, x[:1]).SerializeToString())
    record(path, x)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for seed in range(int(sys.argv[2])):
        export_torch(Path(sys.argv[1]), seed)
        export_sklearn(Path(sys.argv[1]), seed)
