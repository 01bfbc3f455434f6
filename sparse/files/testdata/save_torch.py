"""Writes the PyTorch fixtures of this folder: python save_torch.py (needs torch and safetensors)."""

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils import prune


def save(name: str, model: nn.Module, inputs: torch.Tensor) -> None:
    save_file(model.state_dict(), f"{name}.safetensors")
    np.save(f"{name}.npy", model.double()(inputs).detach().numpy())


def deep(dtype: torch.dtype) -> nn.Sequential:
    """Six square layers, numbered 0 to 10, so that only their numbers order them."""
    layers: list[nn.Module] = []
    for k in range(6):
        linear = nn.Linear(6, 6, bias=k != 3, dtype=dtype)
        nn.init.normal_(linear.weight)
        prune.l1_unstructured(linear, "weight", 0.4)
        if k == 1:
            prune.l1_unstructured(linear, "bias", 0.5)
        if k == 2:
            prune.remove(linear, "weight")
        layers += [linear, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


torch.manual_seed(1)
rows = torch.randn(5, 6, dtype=torch.float64)
np.save("inputs.npy", rows.numpy())
for kind in torch.float16, torch.bfloat16, torch.float32, torch.float64:
    save(str(kind).removeprefix("torch."), deep(kind), rows)
torch.save(nn.Linear(1, 1).state_dict(), "model.pt")
torch.save(nn.Linear(1, 1).state_dict(), "legacy.pt", _use_new_zipfile_serialization=False)
