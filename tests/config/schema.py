"""configs/schema.json must agree with the parser. Usage: schema.py KERNDIAL CONFIGS_FOLDER

The parser's names are read from its own messages, which list the valid ones. The schema leaves these to
`kerndial check`: which architectures and kernels exist, their parameters, and whether a range is empty.
"""

import json
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

try:
    import jsonschema
    import yaml
except ImportError as missing:
    print(f"skipped: {missing}; install python3-jsonschema and python3-yaml")
    sys.exit(77)

KERNDIAL, CONFIGS = sys.argv[1], Path(sys.argv[2])
SCHEMA = json.loads((CONFIGS / "schema.json").read_text())
OPS = SCHEMA["properties"]["ops"]["properties"]
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)


def config(**fields):
    return {"schema": 1, "arch": "gfx906", **fields}


def with_rule(rule, op="gemm_i8"):
    return config(ops={op: [rule]})


def with_test(key, test, op="gemm_i8"):
    return with_rule({"when": {key: test}, "use": "generic"}, op)


def check(document):
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(document, file)
        file.flush()
        return subprocess.run([KERNDIAL, "check", file.name], capture_output=True, text=True, check=False)


def valid_names(document):
    """What the parser offers in place of the document's one unknown name; nothing where it wants a number."""
    result = check(document)
    assert result.returncode == 1, result
    listed = re.search(r"\(valid: (.*)\)", result.stderr)
    return set(listed[1].split(", ")) if listed else set()


def keys_of(op):
    return OPS[op]["items"]["properties"]["when"]["properties"]


def words_of(test):
    definition = SCHEMA["definitions"][test["$ref"].rpartition("/")[2]]
    return definition["anyOf"][0].get("enum", [])


SIZES = [0, 4096, "4_096", [1, 2], {"min": 1}, {"max": "8", "multiple_of": 2}]
NO_SIZES = [None, -1, 1.5, True, "4,096", [], [[1]], [{"min": 1}], {}, {"below": 1}, {"multiple_of": 0}, {"min": [1]}]
ACCEPTED = [
    config(),
    config(ops=None, schema="1"),
    config(ops={"gelu": None, "reduce": []}, **{"x-notes": [1]}),
    with_rule({"use": "dl_gemv", "when": None, "params": None}),
    *(config(arch=arch) for arch in ["cpu", "gfx90a", "gfx1201", "sm_86"]),
    *(with_test("m", size) for size in SIZES),
]
REFUSED = [
    [],
    {"schema": 1},
    {"arch": "cpu"},
    config(schema=2),
    config(arch="gfx9"),
    config(notes=1),
    config(ops=[]),
    config(ops={"gemm": []}),
    config(ops={"gelu": {"use": "generic"}}),
    *(with_rule(rule) for rule in ["generic", None, {}, {"use": None}, {"use": ["generic"]}, {"use": "a b"}]),
    *(with_rule({"use": "generic", key: [1]}) for key in ["when", "params", "then"]),
    with_rule({"use": "generic", "params": {"split_k": "many"}}),
    with_test("rows", 1),
    *(with_test("m", size) for size in NO_SIZES),
    *(with_test("dtype", word) for word in [None, "f32", [], ["i8", "f32"], [["i8"]], {"min": 1}]),
]


class Agreement(unittest.TestCase):
    def expect(self, document, valid):
        with self.subTest(document=document):
            self.assertEqual(VALIDATOR.is_valid(document), valid, "the schema")
            self.assertEqual(check(document).returncode, 0 if valid else 1, "the parser")

    def test_it_is_a_schema(self):
        jsonschema.Draft7Validator.check_schema(SCHEMA)

    def test_shipped_configs_follow_it(self):
        files = sorted(CONFIGS.glob("*.yaml"))
        self.assertTrue(files)
        for file in files:
            with self.subTest(file=file.name):
                VALIDATOR.validate(yaml.safe_load(file.read_text()))

    def test_it_has_every_architecture_and_op(self):
        archs = valid_names(config(arch="?"))
        self.assertIn("gfx906", archs)
        for arch in archs:
            VALIDATOR.validate(config(arch=arch))
        self.assertEqual(valid_names(config(ops={"?": []})), set(OPS))

    def test_it_has_every_key_and_value(self):
        for op in OPS:
            self.assertEqual(valid_names(with_test("?", 1, op)), set(keys_of(op)), op)
            for key, test in keys_of(op).items():
                spelt = {word for word in words_of(test) if isinstance(word, str)}
                self.assertEqual(valid_names(with_test(key, "?", op)), spelt, f"{op} {key}")
            every_value = {key: words_of(test) or {"min": 1} for key, test in keys_of(op).items()}
            self.expect(with_rule({"when": every_value, "use": "generic"}, op), True)

    def test_both_accept(self):
        for document in ACCEPTED:
            self.expect(document, True)

    def test_both_refuse(self):
        for document in REFUSED:
            self.expect(document, False)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
