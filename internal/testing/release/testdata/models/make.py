"""Writes the ONNX models in this folder, each of which takes 64 inputs."""

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper, save

WIDE = 8
random = np.random.default_rng(1)


class Chain:
    """A graph in which each node takes the output of the one before."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.last = "x"

    def then(self, operator: str, *operands: str | float | np.ndarray) -> "Chain":
        names = [self.last]
        for operand in operands:
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(np.asarray(operand, np.float32), f"c{len(self.constants)}"))
                operand = self.constants[-1].name
            names.append(operand)
        self.last = f"y{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [self.last]))
        return self

    def linear(self, inputs: int, outputs: int) -> "Chain":
        return self.then("Gemm", random.normal(0, inputs**-0.5, (inputs, outputs)), random.normal(0, 0.3, outputs))

    def save(self, path: str) -> None:
        ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", width]) for name, width in (("x", 64), (self.last, 3))]
        graph = helper.make_graph(self.nodes, "model", ports[:1], ports[1:], self.constants)
        save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), path)


def near_one(count: int) -> np.ndarray:
    return random.uniform(0.5, 1.5, count)


# Every kind of step, with constants that cost no accuracy however they are rearranged.
steps = Chain().then("Sub", near_one(64)).then("Div", near_one(64)).linear(64, WIDE)
steps.then("BatchNormalization", *(near_one(WIDE) for _ in range(4))).then("Gelu")
entered = steps.last
steps.then("LayerNormalization", near_one(WIDE), near_one(WIDE)).linear(WIDE, WIDE).then("Tanh").then("Add", entered)
steps.linear(WIDE, WIDE).then("Clip", -1, 1).linear(WIDE, 3).then("Softmax").save("steps.onnx")

# Release 95cb1b4 lost the digits of these two.
Chain().then("Add", 1e5 * near_one(64)).linear(64, 3).save("offset.onnx")
Chain().then("Mul", 1e-5).then("Clip", -10, 10).then("Mul", 1e5).linear(64, 3).save("clip.onnx")
