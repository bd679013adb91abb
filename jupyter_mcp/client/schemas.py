"""Reading other servers' JSON Schemas, which may be as loose or as odd as the standard allows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

_PYTHON_NAMES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}


@dataclass(frozen=True)
class Schema:
    """One `node` of the schema `root`, seen through its references and alternatives."""

    node: Any
    root: Any

    @classmethod
    def of(cls, root: Any) -> "Schema":
        return cls(root, root)

    @cached_property
    def _branches(self) -> list[dict[str, Any]]:
        found: dict[int, dict[str, Any]] = {}
        pending = [self.node]
        for node in pending:
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                pending.append(self._target(node.get("$ref")))
                for combinator in ("anyOf", "oneOf", "allOf"):
                    if isinstance(node.get(combinator), list):
                        pending += node[combinator]
        return list(found.values())

    def _target(self, reference: Any) -> Any:
        if not (isinstance(reference, str) and reference.startswith("#")):
            return None
        node = self.root
        for step in reference.split("/")[1:]:
            node = node.get(step) if isinstance(node, dict) else None
        return node

    def _all(self, keyword: str, kind: Any = object) -> list[Any]:
        values = (branch[keyword] for branch in self._branches if keyword in branch)
        return [value for value in values if isinstance(value, kind)]

    @cached_property
    def types(self) -> list[str]:
        """The JSON types that it names; none if it takes anything."""
        named = self._all("type", str) + [name for row in self._all("type", list) for name in row]
        if not named and any(isinstance(choice, str) for choice in self.choices):
            return ["string"]
        return [name for name in _PYTHON_NAMES if name in named]

    @property
    def is_text(self) -> bool:
        return self.types in (["string"], ["string", "null"])

    @property
    def choices(self) -> list[Any]:
        return [choice for row in self._all("enum", list) for choice in row] + self._all("const")

    @property
    def description(self) -> str:
        return str(next(iter(self._all("description", str) + self._all("title", str)), ""))

    @property
    def defaults(self) -> list[Any]:
        """Its default, or nothing. A list, because the default may be null."""
        return self._all("default")[:1]

    @cached_property
    def properties(self) -> dict[str, "Schema"]:
        groups = self._all("properties", dict)
        return {name: Schema(node, self.root) for group in groups for name, node in group.items()}

    @property
    def required(self) -> list[str]:
        names = self.node.get("required") if isinstance(self.node, dict) else None
        return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []

    @cached_property
    def takes_any_name(self) -> bool:
        """Servers that say nothing of other names tend to ignore them, which would hide a typo."""
        extra = any(rule is not False for rule in self._all("additionalProperties"))
        return extra or bool(self._all("patternProperties")) or not self.properties

    def member(self, name: str) -> "Schema":
        return self.properties.get(name) or self._part("additionalProperties")

    @property
    def items(self) -> "Schema":
        return self._part("items")

    def _part(self, keyword: str) -> "Schema":
        return Schema(next(iter(self._all(keyword, dict)), None), self.root)

    @property
    def annotation(self) -> str:
        """Its type, as Python would write it."""
        if self.choices:
            return f"Literal[{', '.join(map(repr, self.choices))}]"
        inner = " | ".join(_PYTHON_NAMES[name] for name in self.items.types)
        names = (
            f"list[{inner}]" if name == "array" and inner else _PYTHON_NAMES[name]
            for name in self.types
        )
        return " | ".join(names) or "Any"
