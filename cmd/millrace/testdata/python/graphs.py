"""Exports seeded random graphs that treat each row alone, with what ONNX Runtime makes of them.

usage: graphs.py FOLDER COUNT

Each NAME.onnx has its inputs in NAME.x.npy or NAME.x.csv, and its outputs in NAME.y.npy.
A model in the folder "refused" has none, and is named for words of the reason.
"""

import random
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch
import torch.nn.functional as F
from onnxruntime import quantization
from skl2onnx import to_onnx
from sklearn import compose, decomposition, impute, linear_model, neural_network, pipeline, preprocessing
from torch import Tensor, nn
from torch.nn.utils import parametrizations, prune

ROWS, WIDTH = 70, 24


class Formula(nn.Module):
    """A function of some modules, and then of its inputs."""

    def __init__(self, f: Callable[..., Tensor], *modules: nn.Module) -> None:
        super().__init__()
        self.f, self.parts = f, nn.ModuleList(modules)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.f(*self.parts, *inputs)


def linear(inputs: int = WIDTH, outputs: int = WIDTH) -> nn.Module:
    layer = nn.Linear(inputs, outputs, bias=random.random() < 0.7)
    prune.random_unstructured(layer, "weight", random.choice([0.0, 0.5]))
    prune.remove(layer, "weight")
    return parametrizations.weight_norm(nn.Linear(inputs, outputs)) if random.random() < 0.1 else layer


def varied(module: nn.Module) -> nn.Module:
    for parameter in module.parameters():
        nn.init.uniform_(parameter, 0.2, 1.2)
    return module


def keep_top(x: Tensor, k: int) -> Tensor:
    values, indices = x.topk(k, -1)
    return torch.zeros_like(x).scatter(-1, indices, values)


def route(x: Tensor) -> Tensor:
    values, indices = x.topk(3, -1)
    return torch.full_like(x, -torch.inf).scatter(-1, indices, values).softmax(-1)


def weighted_rows(encoder: nn.Module, table: nn.Module, x: Tensor) -> Tensor:
    values, indices = encoder(x).topk(4, -1)
    return (table(indices) * values.unsqueeze(-1)).sum(-2)


def heads(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:-1], 4, -1)


# Each keeps the width, and works along the last axis.
ONE_INPUT: list[Callable[[], nn.Module]] = [
    linear, nn.ELU, nn.SELU, nn.CELU, nn.Mish, nn.Softplus, nn.Softsign, nn.Hardswish, nn.Hardsigmoid, nn.Hardtanh, nn.GELU, nn.SiLU,
    nn.LogSigmoid, nn.Tanhshrink, nn.Softshrink, nn.Hardshrink, nn.ReLU,
    lambda: varied(nn.LayerNorm(WIDTH)),
    lambda: Formula(lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-3)),
    lambda: Formula(lambda x: F.normalize(x + 0.1, dim=-1)),
    lambda: Formula(lambda x: (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 0.1)),
    lambda: Formula(lambda x: x - x.amax(-1, keepdim=True) + x.logsumexp(-1, keepdim=True) + x.amin(-1, keepdim=True)),
    lambda: Formula(lambda x: torch.sin(3 * x) + torch.cos(x) * torch.erf(x)),
    lambda: Formula(lambda x: torch.log1p(x.abs()) + torch.exp(-x * x) + (x.abs() + 0.5) ** 0.3),
    lambda: Formula(lambda x: x * (x > 0.25)),
    lambda: Formula(lambda x: x.softmax(-1)),
    lambda: Formula(lambda x: heads(x).log_softmax(-1).flatten(-2)),
    lambda: Formula(lambda x: heads(x).transpose(-1, -2).flatten(-2)),
    lambda: Formula(lambda x: F.pad(x[..., 1::2], (5, 7)) + x.flip(-1)),
    lambda: Formula(lambda x: x[..., :8].repeat(*[1] * (x.dim() - 1), 3)),
    lambda: Formula(lambda f, x: f(heads(x)).flatten(-2), linear(6, 6)),
    lambda: Formula(lambda f, x: F.glu(f(x), -1), linear(outputs=2 * WIDTH)),
    lambda: Formula(lambda f, x: f(x).unflatten(-1, (WIDTH, 2)).amax(-1), linear(outputs=2 * WIDTH)),
    lambda: Formula(lambda f, x: route(f(x)), linear()),
    lambda: Formula(lambda f, x: x.gather(-1, f(x).topk(WIDTH, -1, largest=False).indices), nn.Linear(WIDTH, WIDTH)),
    lambda: Formula(lambda f, g, x: g(keep_top(f(x).relu(), 5)), nn.Linear(WIDTH, 64), linear(64)),
    lambda: Formula(lambda f, x: (y := f(x)) * (y >= y.topk(5, -1).values[..., -1:]), nn.Linear(WIDTH, WIDTH)),
    lambda: Formula(weighted_rows, nn.Linear(WIDTH, 40), nn.Embedding(40, WIDTH)),
]
TWO_INPUTS: list[Callable[[], nn.Module]] = [
    lambda: Formula(torch.add), lambda: Formula(torch.sub), lambda: Formula(torch.maximum), lambda: Formula(torch.minimum),
    lambda: Formula(lambda a, b: a * torch.sigmoid(b)),
    lambda: Formula(lambda a, b: a / (1 + b.abs())),
    lambda: Formula(lambda a, b: torch.where((a < 0.3) & (b >= -0.2), a, b)),
    lambda: Formula(lambda a, b: torch.cat([a[..., :10], b[..., 10:]], -1)),
    lambda: Formula(lambda a, b: torch.stack([a, b], -1).mean(-1)),
    lambda: Formula(lambda a, b: a * (a * b).sum(-1, keepdim=True).tanh()),
    lambda: Formula(lambda f, a, b: f(torch.cat([a, b], -1)), linear(2 * WIDTH)),
    lambda: Formula(lambda f, g, a, b: F.silu(f(a)) * g(b), linear(), linear()),
]


class Graph(nn.Module):
    """Steps that each read the one before, and some an earlier one too. A seed picks its share of the kinds, so that few seeds cover them all."""

    def __init__(self, first: nn.Module, seed: int) -> None:
        super().__init__()
        steps = [(ONE_INPUT[(3 * seed + i) % len(ONE_INPUT)](), False) for i in range(3)] + [(random.choice(ONE_INPUT)(), False)]
        steps += [(TWO_INPUTS[seed % len(TWO_INPUTS)](), True), (random.choice(TWO_INPUTS)(), True)]
        random.shuffle(steps)
        self.first, self.steps, self.last = first, nn.ModuleList(step for step, _ in steps), linear(outputs=5)
        self.others = [random.randint(0, i) if joins else None for i, (_, joins) in enumerate(steps)]

    def forward(self, x: Tensor) -> Tensor:
        values = [self.first(x)]
        for step, other in zip(self.steps, self.others):
            values.append(step(values[-1]) if other is None else step(values[-1], values[other]))
        return self.last(values[-1])


def session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def save_answers(path: Path, x: np.ndarray, rows_at_once: int | None = None) -> None:
    run = session(path)
    if rows_at_once == 0:  # it has no batch axis
        y = np.stack([run.run(None, {"x": row})[0] for row in x])
    else:
        y = np.concatenate([run.run(None, {"x": part})[0] for part in np.split(x, len(x) // (rows_at_once or len(x)))])
    np.save(path.with_suffix(".x.npy"), x)
    np.save(path.with_suffix(".y.npy"), y)


def export(model: nn.Module, example: Tensor, path: Path, dynamo: bool = False, dynamic: bool = True) -> None:
    axes = {"dynamic_shapes": ({0: torch.export.Dim("n")},)} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    torch.onnx.export(model.eval(), (example,), path, input_names=["x"], dynamo=dynamo, verbose=False, **(axes if dynamic else {}))


def from_pytorch(folder: Path, seed: int) -> None:
    first, x = linear(10), torch.randn(ROWS, 10)
    rows_at_once = [None, 2, None, 1, None, 0, None][seed % 7]
    if seed % 7 == 2:
        x = torch.randn(ROWS, 3, 10)
    elif seed % 7 == 4:
        first, x = nn.Sequential(nn.Embedding(50, 8), nn.Flatten()), torch.randint(50, (ROWS, 3))
    elif seed % 7 == 6:
        first = nn.Sequential(first, varied(nn.GroupNorm(3, WIDTH)), varied(nn.PReLU(WIDTH)))
    model = Graph(first, seed)
    for dynamo in False, True:
        path = folder / f"torch-{seed}-{'dynamo' if dynamo else 'script'}.onnx"
        export(model, x[0] if rows_at_once == 0 else x[: rows_at_once or 2], path, dynamo, rows_at_once is None)
        save_answers(path, x.numpy(), rows_at_once)


def from_scikit_learn(folder: Path, seed: int) -> None:
    generator = np.random.default_rng(seed)
    numbers = ["year", "sepal length (cm)", "2nd", "c"]
    frame = pd.DataFrame(generator.normal([2000, 5, 0, -3], [10, 1, 1e-3, 2], (ROWS, 4)).astype(np.float32), columns=numbers)
    frame["region"], frame["size"] = (pd.Series(generator.choice(texts, ROWS), dtype=object) for texts in (["north", "south", "far east"], ["S", "M", "?"]))
    frame["floor"], frame["unused"] = generator.choice([1, 2, 30], ROWS), np.float32(1)
    frame.loc[generator.choice(ROWS, 9), random.choice(numbers[:2])] = np.nan
    scalers = [preprocessing.StandardScaler(), preprocessing.RobustScaler(), preprocessing.MaxAbsScaler()]
    further = [preprocessing.PolynomialFeatures(2), preprocessing.Normalizer(), decomposition.PCA(2), preprocessing.Binarizer(), preprocessing.MinMaxScaler()]
    lenient = seed % 2 == 0
    texts = [preprocessing.OneHotEncoder(handle_unknown="ignore" if lenient else "error", drop=None if lenient else "first")]
    if seed % 3 == 0:
        texts.insert(0, impute.SimpleImputer(missing_values="?", strategy="constant", fill_value="M"))
    columns = compose.make_column_transformer(
        (pipeline.make_pipeline(impute.SimpleImputer(strategy=random.choice(["mean", "median"])), preprocessing.StandardScaler(), further[seed % 5]), numbers[:2]),
        (random.choice(scalers), numbers[2:]),
        (pipeline.make_pipeline(*texts), ["region", "size"]),
        (random.choice([preprocessing.OneHotEncoder(), preprocessing.OrdinalEncoder(), "passthrough"]), ["floor"]),
        sparse_threshold=0,
    )
    estimator = [
        neural_network.MLPClassifier((9,), max_iter=20, random_state=seed),
        neural_network.MLPRegressor(hidden_layer_sizes=(9, 4), activation="tanh", max_iter=20, random_state=seed),
        linear_model.LogisticRegression(),
    ][seed // 2 % 3]
    model = pipeline.make_pipeline(columns, estimator).fit(frame, generator.integers(random.choice([2, 3]), size=ROWS))
    path = folder / f"sklearn-{seed}.onnx"
    options = {id(estimator): {"zipmap": False}} if hasattr(estimator, "predict_proba") else None
    path.write_bytes(to_onnx(model, frame[:1], options=options).SerializeToString())
    if lenient:
        frame.loc[3, "region"] = "never seen"
    run = session(path)
    np.save(path.with_suffix(".y.npy"), run.run(None, {port.name: frame[[name]].to_numpy() for port, name in zip(run.get_inputs(), frame)})[-1])
    frame[random.sample(list(frame), frame.shape[1])].to_csv(path.with_suffix(".x.csv"))


class Samples(quantization.CalibrationDataReader):
    def __init__(self, x: np.ndarray) -> None:
        self.batches = iter([{"x": x}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def refusals(folder: Path) -> None:
    """Writes models that must be refused, and one that follows a refusal's advice."""
    refused, x = folder / "refused", torch.randn(ROWS, 6, WIDTH)
    refused.mkdir()
    export(Formula(lambda f, x: f(x, x, x, need_weights=False)[0], nn.MultiheadAttention(WIDTH, 2, batch_first=True)), x[:2], refused / "attention.onnx")
    export(nn.Conv1d(6, 2, 3), x[:2], refused / "sliding.onnx")
    export(Formula(lambda x: x - x.mean(0)), x[:2], refused / "mixes rows.onnx")
    plain, rows = folder / "plain.onnx", x[:, 0].contiguous()
    export(nn.Sequential(linear(), nn.ReLU(), linear(outputs=3)), rows[:2], plain)
    save_answers(plain, rows.numpy())
    quantization.quantize_dynamic(plain, refused / "quantize_static.onnx")
    quantization.quantize_static(plain, folder / "static.onnx", Samples(rows.numpy()), quant_format=quantization.QuantFormat.QDQ, per_channel=True)
    save_answers(folder / "static.onnx", rows.numpy())


warnings.simplefilter("ignore")
for number in range(int(sys.argv[2])):
    random.seed(number)
    torch.manual_seed(number)
    from_pytorch(Path(sys.argv[1]), number)
    from_scikit_learn(Path(sys.argv[1]), number)
refusals(Path(sys.argv[1]))
