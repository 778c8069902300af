"""Compares the names in a request with those that a JSON Schema declares."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any, NamedTuple

type JsonSchema = dict[str, Any]

MAX_REPORTED_FIELDS = 5
MAX_NAME_LENGTH = 60


class UnknownField(NamedTuple):
    name: str
    known_names: Collection[str]
    prefix: str = ""  # the path of a nested object, such as "shipping_address."

    def describe(self, noun: str) -> str:
        # The client chose the name, so it can be long, or be a card number.
        path = re.sub(r"\d[\d -]{8,}", "...", self.prefix + self.name[:MAX_NAME_LENGTH])
        subject = f"Unknown {noun} {path!r}"
        known_names = {normalize_name(name): name for name in self.known_names}
        if matches := get_close_matches(normalize_name(self.name[:MAX_NAME_LENGTH]), known_names, n=1, cutoff=0):
            return f"{subject}: the nearest known one is {self.prefix + known_names[matches[0]]!r}."
        return f"{subject}: this call takes none."


def normalize_name(name: str) -> str:
    return name.replace("_", "").lower()


def get_alternatives(schema: JsonSchema, definitions: JsonSchema) -> list[JsonSchema]:
    """Resolve `$ref`, and expand a union into its members."""
    if reference := schema.get("$ref"):
        return get_alternatives(definitions[reference.rpartition("/")[2]], definitions)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return [alternative for member in members for alternative in get_alternatives(member, definitions)]
    return [schema]


def find_unknown_fields(value: Any, schema: Any, definitions: JsonSchema, prefix: str = "") -> list[UnknownField]:
    """Return the first few undeclared fields of `value`, at any depth. In a union, the closest member counts."""
    if not isinstance(value, dict | list) or not isinstance(schema, dict):
        return []
    json_type, iterate = ("object", _iter_in_object) if isinstance(value, dict) else ("array", _iter_in_array)
    results = [
        list(islice(iterate(value, alternative, definitions, prefix), MAX_REPORTED_FIELDS))
        for alternative in get_alternatives(schema, definitions)
        if alternative.get("type") == json_type
    ]
    return min(results, key=len, default=[])


def _iter_in_object(value: Any, schema: JsonSchema, definitions: JsonSchema, prefix: str) -> Iterator[UnknownField]:
    properties = schema.get("properties", {})
    extra_schema = schema.get("additionalProperties", "properties" not in schema)
    for name, item in value.items():
        if (item_schema := properties.get(name, extra_schema)) is False:
            yield UnknownField(name, properties, prefix)
        else:
            yield from find_unknown_fields(item, item_schema, definitions, f"{prefix}{name[:MAX_NAME_LENGTH]}.")


def _iter_in_array(value: Any, schema: JsonSchema, definitions: JsonSchema, prefix: str) -> Iterator[UnknownField]:
    tuple_schemas = dict(enumerate(schema.get("prefixItems", [])))
    for index, item in enumerate(value):
        if isinstance(item, dict | list):
            item_schema = tuple_schemas.get(index, schema.get("items"))
            yield from find_unknown_fields(item, item_schema, definitions, f"{prefix}{index}.")
