"""Write importance.json: what llama-quantize makes of a tiny model, with an importance matrix in each form.

Needs the gguf package, and llama-quantize b9222 on PATH. importance_test.go builds the same inputs.
"""

import hashlib
import json
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from gguf import GGUFReader, GGUFWriter
from numpy.typing import NDArray

HERE = Path(__file__).parent
SHAPES = {"blk.0.attn_q.weight": (4, 256), "blk.0.attn_k.weight": (4, 256), "blk.0.ffn_up_exps.weight": (3, 4, 256)}
COUNTS = {"blk.0.attn_q.weight": [7], "blk.0.ffn_up_exps.weight": [3, 0, 11]}


def pattern(count: int, step: int) -> NDArray[np.float32]:
    """Scattered multiples of 1/1024, from 0 to about 1."""
    index = np.arange(count)
    return np.asarray(index * index * step % 1021 / 1024, np.float32)


def finish(writer: GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(path: Path) -> None:
    writer = GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(128)
    writer.add_embedding_length(256)
    writer.add_layer_norm_rms_eps(1e-5)
    for name, shape in SHAPES.items():
        writer.add_tensor(name, pattern(int(np.prod(shape)), 31).reshape(shape) - np.float32(0.5))
    finish(writer)


def write_matrices(folder: Path) -> None:
    writer = GGUFWriter(folder / "imatrix.gguf", "imatrix")
    writer.add_array("imatrix.datasets", ["first.txt", "second.txt"])
    writer.add_uint32("imatrix.chunk_count", 5)
    writer.add_uint32("imatrix.chunk_size", 128)
    dat = struct.pack("<i", len(COUNTS))
    for name, counts in COUNTS.items():
        sums = pattern(256 * len(counts), 17)
        writer.add_tensor(f"{name}.in_sum2", sums.reshape(-1, 256))
        writer.add_tensor(f"{name}.counts", np.array(counts, np.float32).reshape(-1, 1))
        dat += struct.pack("<i", len(name)) + name.encode() + struct.pack("<ii", counts[0], sums.size) + sums.tobytes()
    finish(writer)
    (folder / "imatrix.dat").write_bytes(dat + struct.pack("<ii", 5, 9) + b"first.txt")


def main() -> None:
    goldens = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_model(folder / "model.gguf")
        write_matrices(folder)
        for file in ("imatrix.gguf", "imatrix.dat"):
            command = ["llama-quantize", "--imatrix", file, "model.gguf", "out.gguf", "Q4_K_M"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            out = GGUFReader(folder / "out.gguf")
            goldens[file] = {
                "hashes": {t.name: hashlib.sha256(t.data.tobytes()).hexdigest() for t in out.tensors},
                "provenance": [f"{key}={f.contents()}" for key, f in out.fields.items() if key.startswith("quantize.")],
            }
    (HERE / "importance.json").write_text(json.dumps(goldens, indent=2) + "\n")


if __name__ == "__main__":
    main()
