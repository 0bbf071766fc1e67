"""Write sample.gguf with the gguf package: one value of every type, and three tensors."""

from pathlib import Path

import gguf
import numpy as np

writer = gguf.GGUFWriter(Path(__file__).with_name("sample.gguf"), "test")
writer.add_uint8("u8", 200)
writer.add_int8("i8", -100)
writer.add_uint16("u16", 60000)
writer.add_int16("i16", -30000)
writer.add_uint32("u32", 4 * 10**9)
writer.add_int32("i32", -2 * 10**9)
writer.add_uint64("u64", 2**63)
writer.add_int64("i64", -(2**62))
writer.add_float32("f32", 0.5)
writer.add_float64("f64", 0.1)
writer.add_bool("bool", True)
writer.add_array("texts", ["", "café"])
writer.add_array("ints", [1, -2])
writer.add_array("floats", [1.5])
writer.add_tensor("odd", np.arange(30, dtype=np.uint8).view(np.float16).reshape(3, 5))
writer.add_tensor("blocks", np.arange(68, dtype=np.uint8).reshape(2, 34), raw_dtype=gguf.GGMLQuantizationType.Q8_0)
writer.add_tensor("ids", np.arange(28, dtype=np.uint8).view(np.int32))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
