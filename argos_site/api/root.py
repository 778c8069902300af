"""The API, made of the `router` in each installed app's `api` module."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

from django.apps import apps
from django.http import HttpRequest, HttpResponse
from django.utils.module_loading import module_has_submodule
from ninja import NinjaAPI
from ninja.openapi.schema import OpenAPISchema
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from argos_site.api.auth import admin_key
from argos_site.api.errors import ErrorOut, install_handlers
from argos_site.api.metrics import ArgosCollector
from argos_site.api.operator import bind_api_operator
from argos_site.api.strict_input import install_input_check, report_ignored_fields
from argos_site.core.errors import UnavailableError
from argos_site.core.json import decode_exact_json, encode_json
from argos_site.runtime.health import database_health


class ExactJsonParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return decode_exact_json(request.body)


class ExactJsonRenderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return encode_json(data)


class ArgosAPI(NinjaAPI):
    def create_temporal_response(self, request: HttpRequest) -> HttpResponse:
        """ninja's has text content, for which Django parses the content type on every request."""
        return HttpResponse(content_type=self.get_content_type())

    def create_response(self, request: HttpRequest, data: Any, **kwargs: Any) -> HttpResponse:
        response = super().create_response(request, data, **kwargs)
        if isinstance(data, dict):
            report_ignored_fields(request, response)
        return response

    def get_openapi_schema(self, **kwargs: Any) -> OpenAPISchema:
        """Add `ErrorOut` to every operation as its default response."""
        schema = super().get_openapi_schema(**kwargs)
        schema["components"]["schemas"]["Error"] = ErrorOut.model_json_schema()
        content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
        for operations in schema["paths"].values():
            for operation in operations.values():
                operation["responses"]["default"] = {"description": "Error", "content": content}
        return schema


api = ArgosAPI(
    title="Argos Mesh", version=version("argos-mesh"), parser=ExactJsonParser(), renderer=ExactJsonRenderer()
)
install_handlers(api)
api.add_decorator(install_input_check, mode="view")
api.add_decorator(bind_api_operator, mode="operation")

for app in apps.get_app_configs():
    if module_has_submodule(app.module, "api") and (
        router := getattr(import_module(f"{app.name}.api"), "router", None)
    ):
        api.add_router("", router)


@api.get("/healthz", tags=["operations"], response=dict[str, str])
async def health(request: HttpRequest) -> dict[str, str]:
    """200 while the database accepts writes. It does not depend on the broker or the payment provider."""
    if failure := database_health.get_failure():
        raise UnavailableError(f"The database has accepted no write for {failure.seconds:.0f} s.")
    return {"status": "ok"}


@api.get("/metrics", tags=["operations"], auth=admin_key)
def metrics(request: HttpRequest) -> HttpResponse:
    """In Prometheus's text format. Every process gives the figures of the whole installation."""
    return HttpResponse(generate_latest(ArgosCollector()), content_type=CONTENT_TYPE_LATEST)
