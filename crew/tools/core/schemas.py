"""JSON schemas as small and plain as every vendor accepts them."""

from typing import Any


def compact(schema: dict[str, Any]) -> dict[str, Any]:
    """Inline references, and drop titles, nulls and the defaults that a model would assume anyway."""
    definitions = schema.get("$defs", {})

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        node = dict(node)
        if reference := node.pop("$ref", None):
            node = {k: v for k, v in definitions[reference.rpartition("/")[2]].items() if k != "description"} | node
        if "anyOf" in node:
            choices = [plain(choice) for choice in node.pop("anyOf") if choice.get("type") != "null"]
            node |= choices[0] if len(choices) == 1 else {"anyOf": choices}
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if "properties" in node:
            node["properties"] = {name: plain(value) for name, value in node["properties"].items()}
            node.pop("additionalProperties", None)
        if "items" in node:
            node["items"] = plain(node["items"])
        if not node.get("default"):
            node.pop("default", None)
        return {key: value for key, value in node.items() if key not in ("title", "$defs")}

    return plain(schema)
