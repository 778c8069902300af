"""Refuses the body fields and query parameters that an operation does not declare. ninja would ignore them.

ninja documents no hook between authentication and validation, so this module uses the internals of its `Operation`.
Run tests/site/test_strict_input.py after upgrading django-ninja.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from inspect import unwrap
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.operation import Operation
from ninja.params.models import ParamModel
from pydantic import BaseModel

from argos_site.api.field_names import (
    MAX_REPORTED_FIELDS,
    JsonSchema,
    UnknownField,
    find_unknown_fields,
    get_alternatives,
    normalize_name,
)
from argos_site.core.errors import InvalidInputError
from argos_site.core.json import decode_exact_json

IGNORED_FIELDS_HEADER = "X-Ignored-Fields"

_READ_ONLY_VALUES = "argos.read_only_values"  # key in `request.META`


def install_input_check[Run: Callable[..., Any]](run: Run) -> Run:
    """For `api.add_decorator(mode="view")`. A wrapper around `run` would answer 400 before 401, so this adds none."""
    operation: Operation = unwrap(run).__self__
    declared_input = DeclaredInput(operation)

    class InputCheck(ParamModel):
        """ninja resolves an operation's parameter models in order, after authentication."""

        @classmethod
        def resolve(cls, request: HttpRequest, api: NinjaAPI, path_params: dict[str, Any]) -> Any:
            if request.path_info not in settings.ARGOS_UNCHECKED_INPUT_PATHS:
                declared_input.check_request(request, path_params)
            return {}

    operation.models = [InputCheck, *operation.models]
    return run


def report_ignored_fields(request: HttpRequest, response: HttpResponse) -> None:
    """Name, in a header, each read-only field whose value in the request differs from its value in the response."""
    if sent_values := request.META.get(_READ_ONLY_VALUES):
        stored_values = decode_exact_json(response.content)
        if names := [name for name, value in sent_values.items() if stored_values.get(name) != value]:
            response[IGNORED_FIELDS_HEADER] = ", ".join(names)


class DeclaredInput:
    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        self._models: dict[str | None, Any] = {model.__ninja_param_source__: model for model in operation.models}
        self._is_form = "form" in self._models or "file" in self._models
        self._has_raw_body = "body" not in self._models and "requestBody" in (operation.openapi_extra or {})

    def check_request(self, request: HttpRequest, path_params: dict[str, Any]) -> None:
        if request.META.get("QUERY_STRING"):
            self._check_query(request)
        if self._is_form:
            _check_names([*request.POST, *request.FILES], self._get_names("form", "file", "body"), "field")
        elif not self._has_raw_body and request.META.get("CONTENT_LENGTH") and request.body:
            self._check_body(request, path_params)

    def _check_query(self, request: HttpRequest) -> None:
        _check_names(request.GET, self._get_names("query"), "query parameter")
        for name, values in request.GET.lists():
            if len(values) > 1 and name not in self._models["query"].__ninja_collection_fields__:
                raise InvalidInputError(f"The query parameter {name!r} takes one value, but is repeated.")

    def _check_body(self, request: HttpRequest, path_params: dict[str, Any]) -> None:
        try:
            body = decode_exact_json(request.body)
        except ValueError, ArithmeticError, RecursionError:
            if "body" in self._models:
                return  # ninja reports the cause
            raise InvalidInputError("This call takes no request body.") from None
        if isinstance(body, dict):
            if self._flat_names.issuperset(body):
                return
            if read_only_names := self._response_names.intersection(body) - self._body_names:
                read_only_values = {name: body.pop(name) for name in sorted(read_only_names)}
                self._check_read_only_values(request, read_only_values, path_params)
        if unknown_fields := find_unknown_fields(body, *self._body_schema):
            raise InvalidInputError(" ".join(field.describe("field") for field in unknown_fields))

    def _check_read_only_values(
        self, request: HttpRequest, values: dict[str, Any], path_params: dict[str, Any]
    ) -> None:
        """Accept a response that is sent back as an update, or a copied object's id in a create. Null means unset."""
        path_values = {normalize_name(name): value for name, value in path_params.items()}
        if path_params:
            path_values.setdefault("id", [*path_params.values()][-1])
        sent_values = {name: value for name, value in values.items() if value is not None}
        for name, value in sent_values.items():
            if (path_value := path_values.get(normalize_name(name))) is not None:
                if str(value) != str(path_value):
                    raise InvalidInputError(f"The field {name!r} is read-only, and differs from the value in the path.")
            elif request.method not in ("PUT", "PATCH") and (path_params or not name.lower().endswith("id")):
                raise InvalidInputError(UnknownField(name, self._body_names).describe("field"))
        request.META[_READ_ONLY_VALUES] = sent_values

    def _get_names(self, *sources: str) -> set[str]:
        models = [self._models[source] for source in sources if source in self._models]
        return {name for model in models for name in getattr(model, "__ninja_flatten_map__", model.model_fields)}

    @cached_property
    def _body_schema(self) -> tuple[JsonSchema, JsonSchema]:
        """The schema and its definitions. A view's only body argument is the whole body."""
        if "body" not in self._models:
            return {"type": "object", "properties": {}}, {}
        schema = self._models["body"].model_json_schema()
        first_argument, *other_arguments = schema["properties"].values()
        return schema if other_arguments else first_argument, schema.get("$defs", {})

    @cached_property
    def _body_names(self) -> set[str]:
        return _get_property_names(*self._body_schema)

    @cached_property
    def _flat_names(self) -> set[str]:
        """The fields that contain no others. Most bodies have only these, and need no traversal."""
        schema, definitions = self._body_schema
        body_schema, *other_schemas = get_alternatives(schema, definitions)
        return {
            name
            for name, field in ({} if other_schemas else body_schema.get("properties", {})).items()
            if all(item.get("type") not in ("object", "array") for item in get_alternatives(field, definitions))
        }

    @cached_property
    def _response_names(self) -> set[str]:
        if any(schema.get("additionalProperties") for schema in get_alternatives(*self._body_schema)):
            return set()  # the view receives every field, so none is read-only
        schemas = [
            model.model_json_schema(mode="serialization", by_alias=self._operation.by_alias)
            for model in self._operation.response_models.values()
            if isinstance(model, type) and issubclass(model, BaseModel)
        ]
        return {
            name
            for schema in schemas
            for name in _get_property_names(schema["properties"]["response"], schema.get("$defs", {}))
        }


def _get_property_names(schema: JsonSchema, definitions: JsonSchema) -> set[str]:
    return {name for item in get_alternatives(schema, definitions) for name in item.get("properties", {})}


def _check_names(names: Collection[str], known_names: set[str], noun: str) -> None:
    if unknown_names := [name for name in names if name not in known_names][:MAX_REPORTED_FIELDS]:
        raise InvalidInputError(" ".join(UnknownField(name, known_names).describe(noun) for name in unknown_names))
