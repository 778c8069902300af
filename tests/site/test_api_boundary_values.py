"""Replaces each input of each operation, one at a time, with the values that parsers and databases handle worst."""

import json
from dataclasses import replace
from urllib.parse import quote, urlencode

from argos_site.api.root import api
from tests.support.api_requests import RequestFactory, get_operations, seed_installation
from tests.support.shop import generate_address

PLACEHOLDER = "<boundary value>"
TEXTS = ["a\0b", "\ud800", "\N{LATIN SMALL LIGATURE FFI}" * 200, "\N{GRINNING FACE}" * 1000, " ", "::1%\0", "http://["]
DATETIMES = ["0001-01-01T00:00:00+23:59", "0002-01-01T00:00:00Z", "9998-12-31T23:59:59-23:59", "9999-12-31T23:59:59Z"]
NUMBERS = [str(2**31 - 1), str(2**31), str(2**63 - 1), str(2**63), "9" * 5000]
NUMBERS += ["1e999999999", "1e-999999999", "1e9999999999999999999", "0e-999999999", '"NaN"']


def iter_body_variants(value):
    """Yield a copy of `value` with PLACEHOLDER for one leaf, and the JSON texts to substitute for it."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from ((value | {name: variant}, texts) for variant, texts in iter_body_variants(item))
    elif isinstance(value, list):
        yield from (([variant], texts) for variant, texts in iter_body_variants(value[0]))
    elif isinstance(value, str):
        yield PLACEHOLDER, [json.dumps(text) for text in (DATETIMES if value.endswith(":00Z") else TEXTS)]
    elif not isinstance(value, bool):
        yield PLACEHOLDER, NUMBERS


def get_parameter_values(parameter):
    schema = json.dumps(parameter["schema"])
    texts = DATETIMES if "date-time" in schema else NUMBERS[:5] if "integer" in schema else TEXTS
    if parameter["in"] == "header":
        return ["a" * 3000, "\t", '"']  # the HTTP server rejects NUL, and decodes other bytes as Latin-1
    values = [text.encode(errors="surrogatepass") for text in texts]
    # httpx's WSGI transport decodes a path as UTF-8, whereas a WSGI server passes its bytes as Latin-1.
    return [quote(value.decode("latin-1")) for value in values] if parameter["in"] == "path" else values


def send_request(shop, label, request, *, content=None, query=None):
    method, path = label.split()
    path = path.format_map(request.path_parameters)
    content = content or (request.body and json.dumps(request.body))
    headers = request.headers | {"X-Forwarded-For": generate_address()}
    return shop.request(method, f"{path}?{urlencode(query or {})}", content=content, headers=headers)


def iter_responses(shop, factory, label, operation):
    """Yield a description of each changed input, with its response."""
    request = factory.build_request(label)
    for parameter in operation["parameters"]:
        for value in get_parameter_values(parameter):
            values = {parameter["name"]: value}
            if parameter["in"] == "query":
                yield values, send_request(shop, label, request, query=values)
            else:
                field_name = "headers" if parameter["in"] == "header" else "path_parameters"
                changed_request = replace(request, **{field_name: getattr(request, field_name) | values})
                yield values, send_request(shop, label, changed_request)
    request = factory.build_request(label)
    for index, (_, texts) in enumerate(iter_body_variants(request.body or {})):
        for text in texts:
            variants = list(iter_body_variants(request.body))
            if index < len(variants):
                content = json.dumps(variants[index][0]).replace(json.dumps(PLACEHOLDER), text)
                yield content, (response := send_request(shop, label, request, content=content))
                if response.is_success:
                    request = factory.build_request(label)


def test_boundary_values_cause_no_server_error(shop, authorizer, stripe_stand_in):
    seed_installation(shop)
    factory = RequestFactory(shop, stripe_stand_in)
    failures = [
        f"{label} returned {response.status_code} for {description!r:.600}"
        for label, operation in get_operations(api.get_openapi_schema(path_prefix="/")).items()
        for description, response in iter_responses(shop, factory, label, operation)
        if response.is_server_error
    ]
    assert not failures, "\n".join(failures)
