"""Writes the checkpoints in this folder, and expected.json from the objects in memory.

Run it with torch and numpy installed: python make_checkpoints.py
"""

import argparse
import collections
import hashlib
import io
import json
import pickle
import struct
import tarfile
import warnings
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

HERE = Path(__file__).parent
DTYPES = dict(
    zip(
        "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool complex64 "
        "float8_e4m3fn float8_e5m2 float8_e8m0fnu float8_e4m3fnuz float8_e5m2fnuz float4_e2m1fn_x2".split(),
        "F64 F32 F16 BF16 I64 I32 I16 I8 U64 U32 U16 U8 BOOL C64 "
        "F8_E4M3 F8_E5M2 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ F4".split(),
        strict=True,
    )
)
cases: list[dict[str, Any]] = []


def describe(value: Any) -> str:
    """Returns the type, the shape and the start of the SHA-256 of the dense little-endian bytes."""
    shape = list(value.shape)
    if isinstance(value, np.ndarray):
        dtype, data = value.dtype.name, value.astype(value.dtype.newbyteorder("<")).tobytes()
    else:
        dense = value.detach().dequantize() if value.is_quantized else value.detach().to_dense()
        dtype = str(dense.dtype).removeprefix("torch.")
        flat = torch.empty(dense.numel(), dtype=dense.dtype)
        flat.view(dense.shape).copy_(dense)
        data = flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""
    if DTYPES[dtype] == "F4":
        shape[-1] *= 2
    return f"{DTYPES[dtype]} [{' '.join(map(str, shape))}] {hashlib.sha256(data).hexdigest()[:16]}"


def case(file: str, data: bytes | None, tensors: Mapping[str, Any], container: str = "zip", **more: Any) -> None:
    """A tensor that cannot be converted is given as part of its error message."""
    if data is not None:
        (HERE / file).write_bytes(data)
    described = {name: t if isinstance(t, str) else describe(t) for name, t in tensors.items()}
    cases.append({"file": file, "container": container, **more, "tensors": described})


def saved(obj: Any, **options: Any) -> bytes:
    buffer = io.BytesIO()
    torch.save(obj, buffer, **options)
    return buffer.getvalue()


def rezipped(data: bytes, edit: Callable[[str, bytes], tuple[str, bytes]], method: int = zipfile.ZIP_STORED) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for member in old.namelist():
            name, content = edit(member, old.read(member))
            new.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def under(prefix: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": t for name, t in tensors.items()}


def noise(dtype: str, *shape: int) -> torch.Tensor:
    kind = getattr(torch, dtype)
    high = 2 if kind == torch.bool else 256
    return torch.randint(high, (*shape[:-1], shape[-1] * kind.itemsize), dtype=torch.uint8).view(kind)


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2, bias=False))


def oldest_tar(weight: torch.Tensor) -> bytes:
    """Lays out torch 0.1's container, which no current torch writes, and has torch read it back."""
    count = struct.pack("<q", weight.numel())
    storages = b"".join(
        [
            *(pickle.dumps(1, 2), pickle.dumps((10, "cpu", torch.FloatStorage), 2), count, weight.numpy().tobytes()),
            pickle.dumps([(11, 10, 4, 6)], 2),
        ]
    )
    tensors = pickle.dumps(2, 2)
    for key, storage, layout in ((20, 10, (3, 4, 4, 1, 0)), (21, 11, (2, 2, 1, 3, 1))):
        tensors += pickle.dumps((key, storage, torch.FloatTensor), 2) + struct.pack("<i4x5q", 2, *layout)

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: Any) -> str | None:
            return str(obj) if obj in (20, 21) else None

    main, buffer = io.BytesIO(), io.BytesIO()
    Pickler(main, 2).dump(collections.OrderedDict(weight=20, part=21))
    members = {"sys_info": pickle.dumps({}, 2), "pickle": main.getvalue(), "tensors": tensors, "storages": storages}
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()[:5120]


def containers() -> None:
    state = mlp().state_dict()
    case("state.pt", saved(state), state)
    case("protocol5.pt", saved(state, pickle_protocol=5), state)
    case("stream.pth", saved(state, _use_new_zipfile_serialization=False), state, "stream")
    moved = rezipped(saved(state), lambda name, data: ("a/my model" + name[7:], data), zipfile.ZIP_DEFLATED)
    case("rezipped.pt", moved, state)
    torch.serialization.set_crc32_options(False)
    case("no-crc.pt", saved(state), state)
    torch.serialization.set_crc32_options(True)

    pair = {"real": torch.randn(2, 3).t(), "complex": torch.randn(2, dtype=torch.complex64)}

    def swap(name: str, data: bytes) -> tuple[str, bytes]:
        if "/data/" in name:
            return name, np.frombuffer(data, "u4").byteswap().tobytes()
        return name, b"big" if name.endswith("byteorder") else data

    case("big-endian.pt", rezipped(saved(pair), swap), pair)
    (HERE / "oldest.tar").write_bytes(oldest_tar(torch.randn(3, 4)))
    case("oldest.tar", None, torch.load(HERE / "oldest.tar", weights_only=False), "tar")
    plain = {"small": torch.randn(3), "large": torch.randn(20, 20).t()}
    for protocol in (2, 4):
        case(f"tensors{protocol}.pkl", pickle.dumps(plain, protocol), plain, "pickle")


class Tagged(torch.Tensor):  # type: ignore[misc, unused-ignore]
    pass


def tensors() -> None:
    types = {name: noise(name, 3, 4)[1:] for name in DTYPES}
    case("dtypes.pt", saved(types), types)
    grid, z = torch.randn(4, 6), torch.randn(2, 3, dtype=torch.complex64)
    views = {
        "grid": grid,
        "tied": grid.detach(),
        "turned": grid.t(),
        "stepped": grid[1::2, 2:5],
        "scalar": grid[2, 3],
        "empty": grid[4:],
        "expanded": grid[:, :1].expand(4, 3),
        "conjugate": z.conj(),
        "negated": z.clone().conj().imag,
        "parameter": nn.Parameter(torch.randn(2)),
        "subclass": torch.randn(2).as_subclass(Tagged),
    }
    case("views.pt", saved(views), views, ties=["grid", "tied"])

    holes = torch.randn(2, 4, 6, 2) * (torch.arange(24).reshape(4, 6, 1) % 5 < 2)
    sparse = {
        "coo": torch.sparse_coo_tensor(torch.tensor([[2, 0, 2], [1, 3, 1]]), [1.5, -2.0, 0.25], (3, 4)),
        "hybrid": holes.to_sparse(2),
        "csr": holes[0, :, :, 0].to_sparse_csr(),
        "csc": holes.to_sparse_csc(dense_dim=1),
        "bsr": holes.to_sparse_bsr((2, 3), dense_dim=1),
        "bsc": holes[0, :, :, 0].to_sparse_bsc((2, 2)),
    }
    for dtype in ("float16", "bfloat16", "float64", "int8", "bool"):
        values = (torch.randn(9) * 50).to(getattr(torch, dtype))
        sparse[dtype] = torch.sparse_coo_tensor(torch.arange(9)[None] % 2, values, (3,))
    case("sparse.pt", saved(sparse), sparse)

    arrays = {
        "plain": np.random.randn(20, 20).astype("f4"),
        "fortran": np.asfortranarray(np.random.randn(3, 4)),
        "permuted": np.arange(24, dtype="i2").reshape(2, 3, 4).transpose(1, 2, 0),
        "big": np.arange(6, dtype=">i4"),
        "scalar": np.array(1.5, "f2"),
        "empty": np.zeros((0, 2), "u2"),
    }
    boxed = np.array([None, arrays["big"] + 1], object)
    for protocol in (0, 2, 4, 5):
        data = pickle.dumps({**arrays, "labels": np.array(["cat"]), "boxed": boxed, "lr": np.float32(0.5)}, protocol)
        case(f"numpy{protocol}.pkl", data, {**arrays, "boxed.1": boxed[1]}, "pickle")


def quantized() -> None:
    x, scales, zeros = torch.randn(3, 5, 4), torch.rand(5, dtype=torch.float64) / 9, torch.arange(5)
    packed = {
        "qint8": torch.quantize_per_tensor(x, 0.03, -5, torch.qint8),
        "quint8": torch.quantize_per_tensor(x, 0.03, 120, torch.quint8).transpose(0, 2),
        "qint32": torch.quantize_per_tensor(x, 1e-8, 77, torch.qint32),
        "channels": torch.quantize_per_channel(x, scales, zeros, 1, torch.qint8),
        "float_zeros": torch.quantize_per_channel(x, scales.float(), zeros + 99.3, 1, torch.quint8),
    }
    case("quantized.pt", saved(packed), packed, dequantize=True)
    case("quantized.pt", None, dict.fromkeys(packed, "floating-point type"))
    net = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(3, 2)))
    layer = {
        "scale": torch.tensor(1.0),
        "zero_point": torch.tensor(0),
        "weight": net[0].weight(),
        "bias": net[0].bias(),
    }
    case("quantized-linear.pt", saved(net.state_dict()), under("0", layer), dequantize=True)


class Net(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 2))
        self.register_buffer("mean", torch.randn(3))
        self.gain = torch.randn(2)

    def forward(self, x: torch.Tensor) -> Any:
        return self.body(x) * self.gain


class Squared:
    """Pickles as a call whose result is not its argument."""

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.square, (torch.randn(2),)


def naming() -> None:
    net = Net()
    for file, module, left_out in (
        ("script.pt", torch.jit.script(net), "gain"),
        ("traced.pt", torch.jit.trace(net, torch.ones(3)), "(the constants of the TorchScript code)"),
    ):
        # The debugging records hold the path of this script.
        script = rezipped(module.save_to_buffer(), lambda name, data: (name, b")." if "debug" in name else data))
        case(file, script, net.state_dict(), "torchscript", left_out=[left_out])
    net.again, net.rnn = net.body, nn.GRU(1, 1)
    net.register_buffer("cache", torch.randn(2), persistent=False)
    case("module.pt", saved(net), net.state_dict(), left_out=["cache", "gain"], ties=["again.0.bias", "body.0.bias"])

    state, moment = mlp().state_dict(), torch.randn(2)
    settings = argparse.Namespace(lr=0.1)
    settings.parent = settings
    run = {"epoch": 5, "settings": settings, "optimizer": {"state": {0: [moment]}}, "model": state}
    case("training.pt", saved(run), state, selected="model", left_out=["optimizer"])
    case("training.pt", None, {"optimizer.state.0.0": moment, **under("model", state)}, key=".")
    case("training.pt", None, {"0.0": moment}, key="optimizer.state", selected="optimizer.state", left_out=["model"])
    others = [f"model.{name}" for name in state if not name.startswith("2.")]
    last = {"weight": state["2.weight"]}
    case("training.pt", None, last, key="model.2", selected="model.2", left_out=["optimizer", *others])
    case("bare.pt", saved(moment), {"tensor": moment})

    odd = {
        "good": moment,
        "meta": torch.empty(2, device="meta"),
        "wide": torch.randn(2, dtype=torch.complex128),
        "call": Squared(),
    }
    reasons = {"good": moment, "meta": "meta tensor", "wide": "complex128", "call.0": "only an argument"}
    case("unsupported.pt", saved(odd), reasons)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    np.random.seed(0)
    for group in (containers, tensors, quantized, naming):
        group()
    (HERE / "expected.json").write_text(json.dumps(cases, indent=1) + "\n")
