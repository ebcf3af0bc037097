"""Prints C that compiles only if the Python package lays out its structs as the headers do."""

import ctypes
import runpy
from pathlib import Path

abi = runpy.run_path(str(Path(__file__).parents[2] / "hosts/python/kerndial/_abi.py"))
structs = {f"kd_{op}_args": struct for op, struct in abi["ARGS"].items()}
for name in ("tensor", "device_info", "context_options", "choice", "call", "key_info", "explain_args", "api"):
    structs[f"kd_{name}"] = abi[name.title().replace("_", "")]
structs["kd_format_info"] = abi["FormatInfo"]

print("#include <kerndial/kerndial.h>\n#include <stddef.h>")
for name, struct in structs.items():
    print(f'_Static_assert(sizeof({name}) == {ctypes.sizeof(struct)}, "{name}");')
    for field, kind in struct._fields_:
        member, place = f"(({name} *)0)->{field}", getattr(struct, field)
        tests = [
            f"offsetof({name}, {field}) == {place.offset}",
            f"sizeof({member}) == {place.size}",
            f"_Generic({member}, float: 1, default: 0) == {int(kind is ctypes.c_float)}",
        ]
        print(f'_Static_assert({" && ".join(tests)}, "{name}.{field}");')
