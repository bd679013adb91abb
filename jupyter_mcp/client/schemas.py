"""Reads other servers' JSON Schemas, even those that are loose, recursive or malformed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jupyter_mcp.protocol.schemas import declared_types, resolve_reference

_PYTHON_NAMES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}
_JSON_NAMES = {python: name for name, python in _PYTHON_NAMES.items()} | {"NoneType": "null"}
_CONSTRAINTS = (
    *("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "minItems", "maxItems"),
)


@dataclass(frozen=True)
class Schema:
    """One `node` of the schema `root`, with `$ref`, `anyOf`, `oneOf` and `allOf` followed."""

    node: Any
    root: Any

    @classmethod
    def of(cls, root: Any) -> "Schema":
        return cls(root, root)

    @cached_property
    def _branches(self) -> list[dict[str, Any]]:
        """This node, and every node that it reaches through references and combinators."""
        found: dict[int, dict[str, Any]] = {}
        to_visit = [self.node]
        for node in to_visit:
            if node and isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                to_visit.append(resolve_reference(node.get("$ref"), self.root))
                for combinator in ("anyOf", "oneOf", "allOf"):
                    if isinstance(node.get(combinator), list):
                        to_visit += node[combinator]
        return list(found.values())

    def _keyword_values(self, keyword: str, kind: Any = object) -> list[Any]:
        """Return the value of `keyword` in each branch where the value is an instance of `kind`."""
        values = (branch[keyword] for branch in self._branches if keyword in branch)
        return [value for value in values if isinstance(value, kind)]

    @cached_property
    def types(self) -> list[str]:
        """The JSON types that the schema allows. The list is empty if the schema does not say."""
        named = [name for branch in self._branches for name in declared_types(branch)]
        if not named and any(isinstance(choice, str) for choice in self.choices):
            named = [_JSON_NAMES[type(choice).__name__] for choice in self.choices]
        return [name for name in _PYTHON_NAMES if name in named]

    @property
    def alternatives(self) -> list["Schema"]:
        """The members of a union, or else this schema alone."""
        nodes = (
            node
            for node in self._branches
            if node.keys() & {"type", "enum", "const"} and not node.keys() & {"anyOf", "oneOf"}
        )
        is_union = self._keyword_values("anyOf") or self._keyword_values("oneOf")
        return (is_union and [Schema(node, self.root) for node in nodes]) or [self]

    @property
    def constraints(self) -> dict[str, Any]:
        """The limits on a value beyond its type, such as `minimum`."""
        return {key: value for key in _CONSTRAINTS for value in self._keyword_values(key)}

    @property
    def is_text(self) -> bool:
        """Whether the value must be a string, or a string or null."""
        return self.types in (["string"], ["string", "null"])

    @property
    def choices(self) -> list[Any]:
        """The values allowed by `enum` and `const`."""
        listed = [choice for row in self._keyword_values("enum", list) for choice in row]
        return listed + self._keyword_values("const")

    @property
    def description(self) -> str:
        texts = self._keyword_values("description", str) + self._keyword_values("title", str)
        return str(texts[0]) if texts else ""

    @property
    def defaults(self) -> list[Any]:
        """The default value in a list, or an empty list. A default may itself be None."""
        return self._keyword_values("default")[:1]

    def allows_type_of(self, value: Any) -> bool:
        """Return whether the JSON `value` has one of the schema's types."""
        name = _JSON_NAMES[type(value).__name__]
        return (
            not self.types or name in self.types or (name == "integer" and "number" in self.types)
        )

    @cached_property
    def properties(self) -> dict[str, "Schema"]:
        groups = self._keyword_values("properties", dict)
        return {name: Schema(node, self.root) for group in groups for name, node in group.items()}

    @property
    def required(self) -> list[str]:
        names = self.node.get("required") if isinstance(self.node, dict) else None
        return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []

    @cached_property
    def takes_any_name(self) -> bool:
        """Whether names other than `properties` are accepted.

        JSON Schema allows them by default, but servers tend to ignore them, which would hide a
        typo. So they are accepted only if the schema says so, or has no properties.
        """
        extra = any(rule is not False for rule in self._keyword_values("additionalProperties"))
        return extra or bool(self._keyword_values("patternProperties")) or not self.properties

    def member(self, name: str) -> "Schema":
        """Return the schema of the property `name`, or else that of additional properties."""
        return self.properties.get(name) or self._subschema("additionalProperties")

    @property
    def items(self) -> "Schema":
        return self._subschema("items")

    def _subschema(self, keyword: str) -> "Schema":
        return Schema(next(iter(self._keyword_values(keyword, dict)), None), self.root)

    @property
    def annotation(self) -> str:
        """The type as a Python annotation, such as `list[str] | None`."""
        if self.choices:
            return f"Literal[{', '.join(map(repr, self.choices))}]"
        inner = " | ".join(_PYTHON_NAMES[name] for name in self.items.types)
        names = (
            f"list[{inner}]" if name == "array" and inner else _PYTHON_NAMES[name]
            for name in self.types
        )
        return " | ".join(names) or "Any"
