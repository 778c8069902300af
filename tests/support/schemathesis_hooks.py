"""Hooks for `schemathesis run`, which point its generated requests at existing objects and log each status."""

import os
import random
from collections import Counter
from functools import cache
from pathlib import Path

import schemathesis

from tests.support.api_requests import RequestFactory
from tests.support.argos_process import ConnectionPerRequest
from tests.support.shop import ShopClient, generate_address
from tests.support.stripe_stand_in import StripeStandIn

SUBSTITUTION_PROBABILITY = 0.8
# The schema cannot express which values of these body fields are valid.
CONSTRAINED_FIELDS = {"product_id", "product_ids", "order_id", "fingerprint", "target", "tracking_url"}
CONSTRAINED_FIELDS |= {"credit_card_number", "payment_method", "email", "country"}

_random = random.Random(1)
_valid_requests = {}  # by operation label
_success_counts = Counter()
_called_labels = set()


@cache
def _get_factory():
    shop = ShopClient(os.environ["TEST_API_KEY"], os.environ["TEST_API_URL"], transport=ConnectionPerRequest())
    return RequestFactory(shop, StripeStandIn(os.environ["TEST_STRIPE_URL"]))


def _substitute_values(generated_values, valid_values, names):
    """Keep a generated value of another type, which is a negative test case."""
    for name, value in generated_values.items():
        if name in valid_values and type(value) is type(valid_values[name]):
            if isinstance(value, dict):
                _substitute_values(value, valid_values[name], names)
            elif name in names and _random.random() < SUBSTITUTION_PROBABILITY:
                generated_values[name] = valid_values[name]


@schemathesis.hook
def before_call(context, case, kwargs):
    label = case.operation.label
    if label not in _valid_requests:
        _valid_requests[label] = _get_factory().build_request(label)
    request = _valid_requests[label]
    case.headers.update(request.headers | {"X-Forwarded-For": generate_address()})
    if label not in _called_labels:  # the first request is valid, so that every success response is checked
        _called_labels.add(label)
        case.path_parameters, case.query = dict(request.path_parameters), {}
        if request.body:
            case.body, case.media_type = request.body, "application/json"
        return
    if isinstance(case.body, dict) or _random.random() < SUBSTITUTION_PROBABILITY:
        case.path_parameters = dict(request.path_parameters)
    if isinstance(case.body, dict) and request.body:
        _substitute_values(case.body, request.body, CONSTRAINED_FIELDS)


@schemathesis.hook
def after_call(context, case, response):
    label = case.operation.label
    with Path(os.environ["TEST_STATUS_LOG"]).open("a") as status_log:
        print(response.status_code, label, file=status_log)
    if response.status_code < 300 and _valid_requests[label].path_parameters:
        _success_counts[label] += 1
        if _success_counts[label] % 2 == 0 or case.method == "DELETE":  # the others are repeated on the same object
            del _valid_requests[label]
