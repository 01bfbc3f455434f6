"""Writes seeded ONNX models whose rearrangement could cost accuracy.

usage: offsets.py FOLDER COUNT

Each NAME.onnx comes with inputs in NAME.x.npy, their float64 outputs in NAME.y.npy,
and ONNX Runtime's worst error in NAME.error.
"""

import math
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

ROWS = 200


class Model:
    """A chain of nodes, and what it makes of some rows in float64."""

    def __init__(self, random: np.random.Generator, x: np.ndarray) -> None:
        self.random, self.x, self.y, self.last = random, x, x.astype(np.float64), "x"
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, operator: str, y: np.ndarray, *operands: str | np.ndarray, **attributes: str | float | list[float]) -> None:
        names = [self.last]
        for operand in operands:
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(np.asarray(operand, np.float32), f"c{len(self.constants)}"))
                operand = self.constants[-1].name
            names.append(operand)
        self.y, self.last = y, f"y{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [self.last], **attributes))

    def arithmetic(self, operator: str, constant: float | np.ndarray) -> None:
        c = stored(constant)
        self.node(operator, {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}[operator](self.y, c), c)

    def linear(self, outputs: int, gain: float = 1) -> None:
        inputs = self.y.shape[1]
        w, b = stored(self.random.normal(0, gain / inputs**0.5, (inputs, outputs))), stored(self.random.normal(0, 0.2 * gain, outputs))
        self.node("Gemm", self.y @ w + b, w, b)

    def normalise(self) -> None:
        """Brings each column to a spread of one, in any of the ways that exporters write it."""
        mean, spread, width = stored(self.y.mean(0)), self.y.std(0), self.y.shape[1]
        spread = np.where(spread > 0, spread, 1e-7)
        match self.random.integers(5):
            case 0:
                self.arithmetic("Sub", mean)
                self.arithmetic("Div", spread)
            case 1:
                self.arithmetic("Add", -mean)
                self.arithmetic("Mul", 0.5)
                self.arithmetic("Mul", 2 / spread)
            case 2:
                scale = stored(1 / spread)
                self.node("Scaler", (self.y - mean) * scale, offset=list(mean), scale=list(scale), domain="ai.onnx.ml")
            case 3:
                weight, bias, variance = stored(self.random.uniform(0.5, 1.5, width)), stored(self.random.normal(0, 0.3, width)), stored(spread**2)
                self.node("BatchNormalization", (self.y - mean) / np.sqrt(variance) * weight + bias, weight, bias, mean, variance, epsilon=0.0)
            case 4:
                self.arithmetic("Mul", 1 / spread)
                self.arithmetic("Sub", self.y.mean(0))

    def layer_norm(self) -> None:
        centred, epsilon = self.y - self.y.mean(1, keepdims=True), float(stored(1e-12))
        self.node("LayerNormalization", centred / np.sqrt(centred.var(1, keepdims=True) + epsilon), np.ones(self.y.shape[1]), epsilon=epsilon)

    def activate(self) -> None:
        y, entered = self.y, self.last
        match self.random.integers(5):
            case 0:
                self.node("Relu", np.maximum(y, 0))
            case 1:
                self.node("Tanh", np.tanh(y))
            case 2:  # GELU, as it was written before opset 20
                self.arithmetic("Div", math.sqrt(2))
                self.node("Erf", np.vectorize(math.erf)(self.y))
                self.arithmetic("Add", 1)
                self.node("Mul", self.y * y, entered)
                self.arithmetic("Mul", 0.5)
            case _:
                size = 10.0 ** self.random.choice([0, -2, -5])
                lo, hi = map(stored, [(-1, 1), (-10, 10), (-3, 3e38), (-5, 0), (-40, 0.5)][self.random.integers(5)])
                self.arithmetic("Mul", size)
                self.node("Clip", np.clip(self.y, lo, hi), lo, hi)
                self.arithmetic("Div", size)

    def save(self, stem: Path) -> None:
        ends = (("x", self.x), (self.last, self.y))
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", rows.shape[1]]) for name, rows in ends)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
        file = helper.make_model(helper.make_graph(self.nodes, "model", [x], [y], self.constants), opset_imports=opsets, ir_version=8).SerializeToString()
        theirs = onnxruntime.InferenceSession(file).run(None, {"x": self.x})[0]
        Path(f"{stem}.onnx").write_bytes(file)
        Path(f"{stem}.error").write_text(repr(float(np.abs(theirs - self.y).max())))
        np.save(f"{stem}.x.npy", self.x)
        np.save(f"{stem}.y.npy", self.y)


def stored(values: float | np.ndarray) -> np.ndarray:
    """Returns what a float32 file holds of some values."""
    return np.asarray(values, np.float32).astype(np.float64)


def columns(random: np.random.Generator) -> np.ndarray:
    """Returns rows whose columns may be tiny or constant, and have means up to 10⁹ times their spread."""
    width, most = random.choice([1, 2, 4, 13, 30, 200]), random.choice([0.5, 1, 1.5, 2, 3, 5, 9])
    spread = 10 ** random.uniform(-8, 4, width)
    mean = spread * 10 ** random.uniform(0, most, width) * random.choice([-1, 1], width)
    constant = random.random(width) < random.choice([0, 0, 0.2])
    return (mean + np.where(constant, 0, spread) * random.normal(size=(ROWS, width))).astype(np.float32)


def model_of(seed: int) -> Model:
    random = np.random.default_rng(seed)
    m = Model(random, columns(random))
    width = m.y.shape[1]
    if seed % 10 == 9:  # the model picks its columns first
        picks = np.eye(width)[:, random.integers(width, size=3)]
        m.node("MatMul", m.y @ picks, picks)
    m.normalise()
    match seed % 10:
        case 0:
            m.activate()
        case 1:
            entered, y = m.last, m.y
            m.linear(width)
            m.node("Add", m.y + y, entered)
        case 2:  # small sums, which a norm then magnifies
            m.linear(16, 1e-3)
            m.layer_norm()
    m.linear(16)
    if seed % 10 == 3 and m.y.std(0).min() > 1e-3:
        m.normalise()
    m.activate()
    m.linear(3)
    return m


for number in range(int(sys.argv[2])):
    model_of(number).save(Path(sys.argv[1], str(number)))
