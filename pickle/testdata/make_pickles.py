"""Writes pickles.json: values as Python pickles them in each protocol, and as it prints them.

Run it with any Python from 3.8 on: python make_pickles.py
"""

import json
import pickle
from pathlib import Path
from typing import Any

shared = [1]
cycle: list[Any] = [1]
cycle.append(cycle)
inner: list[Any] = []
tuple_cycle = (inner, 2)
inner.append(tuple_cycle)

# Each value, and the first protocol that writes it without a call.
VALUES: list[tuple[Any, int]] = [
    ([None, True, False], 0),
    ([0, 255, 256, 65535, 65536, -1, 2**31 - 1, -(2**31), 2**31, 2**63 - 1, -(2**63), 2**63, -(2**100)], 0),
    ([0.0, -0.0, 1.5, 1e-7, 1e16, 1e300, 0.1, float("inf"), float("-inf"), float("nan")], 0),
    (["", "plain", "größe 编码 🙂", "back\\slash \\u0041", "line\nbreak\r\x00\x1a", "x" * 300, "y" * 1100], 0),
    ([(), (1,), (1, 2), (1, 2, 3), (1, 2, 3, 4), [], {}], 0),
    ({"a": 1, 2: {"b": [3]}, (4, "c"): None, None: 1.5}, 0),
    ({str(n): n for n in range(20)}, 0),
    ([shared, shared], 0),
    (cycle, 0),
    (tuple_cycle, 0),
    ([b"", b"\x00\xff", b"z" * 300], 3),
    ([set(), {1, 2}, frozenset({3})], 4),
    (bytearray(b"ab"), 5),
]

cases = [
    {
        "text": repr(value).replace("[...]", "...").replace("(...)", "..."),
        "pickles": [pickle.dumps(value, protocol).hex() for protocol in range(first, 6)],
    }
    for value, first in VALUES
]
(Path(__file__).parent / "pickles.json").write_text(json.dumps(cases, indent=1) + "\n")
