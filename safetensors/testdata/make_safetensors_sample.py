"""Write sample.safetensors with the safetensors package."""

from pathlib import Path

import torch
from safetensors.torch import save_file


def filled(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.arange(torch.Size(shape).numel() * dtype.itemsize, dtype=torch.uint8).view(dtype).reshape(shape)


tensors = {
    "bytes": filled(torch.uint8, 3),
    "café <&>": filled(torch.bfloat16, 2, 3),
    "empty": torch.zeros(0, 4),
    "scalar": filled(torch.int64),
}
save_file(tensors, Path(__file__).with_name("sample.safetensors"), {"format": "pt"})
