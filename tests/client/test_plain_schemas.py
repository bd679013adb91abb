import random
import subprocess
import sys

from jsonschema import Draft202012Validator

from jupyter_mcp.client.plain_schemas import accepts, is_plain

TYPES = ["string", "integer", "number", "boolean", "array", "object", "null"]
SCALARS = ["a", "b", "", 0, 1, 2.5, True, False, None]


def random_schema(rng, depth):
    def inner():
        return random_schema(rng, depth - 1) if depth else {}

    rules = {
        "type": lambda: rng.choice([rng.choice(TYPES), rng.sample(TYPES, 3)]),
        "enum": lambda: rng.choice([["a"], ["a", "b"], [1]]),
        "anyOf": lambda: [inner(), inner()],
        "items": inner,
        "properties": lambda: {name: inner() for name in rng.sample("abc", 2)},
        "required": lambda: rng.sample("abc", 1),
        "additionalProperties": lambda: rng.choice([True, False, inner()]),
        "format": lambda: "date",
        "minimum": lambda: 1,
    }
    return {keyword: rules[keyword]() for keyword in rng.sample(list(rules), rng.randint(0, 3))}


def random_value(rng, depth):
    kind = rng.randrange(3) if depth else 0
    if kind == 1:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == 2:
        return {name: random_value(rng, depth - 1) for name in rng.sample("abc", rng.randrange(4))}
    return rng.choice(SCALARS)


def test_the_shortcut_agrees_with_jsonschema():
    rng = random.Random(1)
    verdicts = []
    for schema in filter(is_plain, (random_schema(rng, 2) for _ in range(1500))):
        validator = Draft202012Validator(schema)
        for value in (random_value(rng, 2) for _ in range(6)):
            verdicts.append(validator.is_valid(value))
            assert accepts(schema, value) == verdicts[-1], (schema, value)
    assert min(verdicts.count(True), verdicts.count(False)) > 500


def test_valid_arguments_of_a_plain_tool_need_no_jsonschema():
    code = """
import sys
from jupyter_mcp.client.validation import Validator
validator = Validator({"type": "object", "properties": {"n": {"type": "integer"}}})
print(validator.problems({"n": 1}), "jsonschema" in sys.modules, validator.problems({"n": "1"}))
"""
    shown = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert shown.strip() == """[] False ["n is not of type 'integer'"]"""
