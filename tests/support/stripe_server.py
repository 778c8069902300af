"""A stateful stand-in for Stripe on loopback: localstripe, plus what it lacks.

    python -m tests.support.stripe_server PORT

It adds idempotency keys, a check of parameters against the installed SDK's own types, a rate limit and faults.
`POST /_faults` takes JSON with any of: `delay` (seconds), `per_second` (then 429), `lose_every` (do the work of
every nth write, then close the connection), `fail_writes` (do the work, then store and return a 500) and `down`
(503, with nothing done). `GET /_ledger` lists charges, refunds and requests. `POST /_reset` deletes all state.
"""

import asyncio
import importlib
import inspect
import re
import sys
import time
from collections import Counter

from aiohttp import web
from localstripe import resources, server, webhooks

resources.store.dump_to_disk = lambda: None
faults, stored_responses, in_progress, request_counts = {}, {}, set(), Counter()
request_log, disputes = [], {}


def accept_sdk_parameters(owner, method, sdk_type, consumed=()):
    """localstripe refuses parameters newer than itself. Refuse only those that the SDK does not know."""
    module = importlib.import_module("stripe.params._" + re.sub(r"(?<!^)(?=[A-Z])", "_", sdk_type).lower())
    sdk_names = set(getattr(module, sdk_type).__annotations__) | {"client_secret"}
    original = getattr(owner, method)
    supported_names = set(inspect.signature(owner.__init__ if method == "_api_create" else original).parameters)

    def call(*arguments, **parameters):
        if unknown := parameters.keys() - sdk_names - {"id"}:
            message = f"Received unknown parameter: {unknown.pop()}"
            raise resources.UserError(400, message, {"code": "parameter_unknown"})
        return original(*arguments, **{k: v for k, v in parameters.items() if k in supported_names or k in consumed})

    return call


def create_payment(off_session=None, **parameters):
    intent = plain_create_payment(**parameters)
    if off_session and intent.status == "requires_action":  # the card was authenticated when it was saved
        intent.next_action = None
        intent._create_charge(on_failure_now=intent._report_failure)
    return intent


def create_setup(confirm=None, payment_method=None, **parameters):
    intent = plain_create_setup(**parameters)
    intent.payment_method = payment_method
    if payment_method:
        intent.status = "requires_confirmation"
    return resources.SetupIntent._api_confirm(intent.id, payment_method=payment_method) if confirm else intent


def authenticate_setup(id, success="true", **_):
    """What the buyer's browser does with a 3-D Secure challenge."""
    intent = resources.SetupIntent._api_retrieve(id)
    intent.status, intent.next_action = "succeeded" if success == "true" else "requires_payment_method", None
    event_type = "setup_intent.succeeded" if success == "true" else "setup_intent.setup_failed"
    resources.schedule_webhook(resources.Event(event_type, intent))
    return intent


def create_refund(**parameters):
    charge = (
        parameters.get("charge") or resources.PaymentIntent._api_retrieve(parameters["payment_intent"]).latest_charge.id
    )
    refundable_amount = resources.Charge._api_retrieve(charge).amount - sum(
        r.amount for r in list_stored("refund") if r.charge == charge and r.status != "failed"
    )
    if int(parameters.setdefault("amount", refundable_amount)) > refundable_amount or not refundable_amount:
        raise resources.UserError(400, "The charge has already been refunded.", {"code": "charge_already_refunded"})
    return plain_create_refund(**parameters)


def list_payments(url, created=None, **parameters):
    page = resources.List(url, **parameters)
    bounds = {name: int(value) for name, value in (created or {}).items()}
    low, high = bounds.get("gte", bounds.get("gt", -1) + 1), bounds.get("lte", bounds.get("lt", 2**62) - 1)
    page._list = [intent for intent in reversed(list_stored("payment_intent")) if low <= intent.created <= high]
    return page


def list_stored(kind):
    return [item for key, item in resources.store.items() if key.startswith(f"{kind}:")]


plain_create_payment = accept_sdk_parameters(
    resources.PaymentIntent, "_api_create", "PaymentIntentCreateParams", ["confirm"]
)
plain_create_setup = accept_sdk_parameters(resources.SetupIntent, "_api_create", "SetupIntentCreateParams")
plain_create_refund = accept_sdk_parameters(resources.Refund, "_api_create", "RefundCreateParams")
confirm_payment = accept_sdk_parameters(resources.PaymentIntent, "_api_confirm", "PaymentIntentConfirmParams")
cancel_payment = accept_sdk_parameters(resources.PaymentIntent, "_api_cancel", "PaymentIntentCancelParams")
resources.PaymentIntent._api_create = staticmethod(create_payment)
resources.PaymentIntent._api_list_all = staticmethod(list_payments)
resources.SetupIntent._api_create = staticmethod(create_setup)
resources.Refund._api_create = staticmethod(create_refund)
declines_charge = resources.PaymentMethod._charging_is_declined
resources.PaymentMethod._charging_is_declined = lambda card: declines_charge(card) or card._attaching_is_declined()


def build_error(status, kind, message):
    return web.json_response({"error": {"type": kind, "message": message}}, status=status)


@web.middleware
async def simulate_stripe(request, handler):
    if not request.path.startswith("/v1/") or request.headers.get("X-Buyer"):  # no fault applies to the buyer
        return await handler(request)
    request_log.append({"method": request.method, "path": request.path, "time": time.time()})
    request_counts[second := int(time.time())] += 1
    if request_counts[second] > faults.get("per_second", 10**9):
        request_counts["limited"] += 1
        return build_error(429, "invalid_request_error", "Too many requests.")
    if faults.get("down"):
        return build_error(503, "api_error", "Down.")
    key = request.method == "POST" and request.headers.get("Idempotency-Key")
    if key in in_progress:
        return build_error(409, "idempotency_error", "A request with this key is in progress.")
    if key in stored_responses:
        request_content, status, body = stored_responses[key]
        if request_content != (request.path, await request.read()):
            return build_error(400, "idempotency_error", "This key was used with other parameters.")
        headers = {"Idempotent-Replayed": "true"}
        return web.Response(status=status, body=body, content_type="application/json", headers=headers)
    request_content = request.path, await request.read()
    in_progress.update([key] if key else [])
    try:
        await asyncio.sleep(faults.get("delay", 0))
        response = await handler(request)
        if key and faults.get("fail_writes"):
            response = build_error(500, "api_error", "Internal error.")
        if key:
            stored_responses[key] = request_content, response.status, response.body
    finally:
        in_progress.discard(key)
    request_counts["writes"] += request.method == "POST"
    if (
        request.method == "POST"
        and request_counts["writes"] % faults.get("lose_every", 10**9) == 0
        and request.transport
    ):
        request.transport.abort()
    return response


async def set_faults(request):
    faults.clear()
    faults.update(await request.json())
    return web.json_response(faults)


async def reset_state(request):
    for state in (disputes, faults, stored_responses, request_counts, request_log, resources.store, webhooks._webhooks):
        state.clear()
    return web.json_response({})


async def expire_idempotency_keys(request):
    stored_responses.clear()
    return web.json_response({})


async def update_refund(request):
    refund = resources.Refund._api_retrieve(request.match_info["id"])
    vars(refund).update(await request.json())
    return web.json_response({})


async def put_dispute(request):
    intent = resources.PaymentIntent._api_retrieve(request.match_info["id"])
    fields = {"id": f"du_{intent.id}", "object": "dispute", "payment_intent": intent.id, "created": int(time.time())}
    disputes[intent.id] = fields | {"amount": intent.amount, "currency": intent.currency} | await request.json()
    return web.json_response(disputes[intent.id])


async def list_disputes(request):
    data = [item for key, item in reversed(disputes.items()) if request.query.get("payment_intent", key) == key]
    return web.json_response({"object": "list", "url": "/v1/disputes", "has_more": False, "data": data})


async def get_ledger(request):
    paid = [charge for charge in list_stored("charge") if charge.status == "succeeded" and charge.captured]
    return web.json_response(
        {
            "charges": [
                {
                    "amount": c.amount,
                    "currency": c.currency,
                    "payment_method": c.payment_method,
                    "id": c.id,
                    "payment_intent": c.payment_intent,
                }
                for c in paid
            ],
            "refunds": [{"amount": refund.amount, "charge": refund.charge} for refund in list_stored("refund")],
            "requests": request_log,
            "rate_limited": request_counts["limited"],
        }
    )


app = web.Application(middlewares=[simulate_stripe])
app.router.add_post("/_faults", set_faults)
app.router.add_get("/_ledger", get_ledger)
app.router.add_post("/_reset", reset_state)
app.router.add_post("/_expire_keys", expire_idempotency_keys)
app.router.add_patch("/_refunds/{id}", update_refund)
app.router.add_put("/_disputes/{id}", put_dispute)
api_app = web.Application(middlewares=server.app.middlewares)
api_app.router.add_get("/disputes", list_disputes)
api_app.router.add_post("/payment_intents/{id}/confirm", server.api_extra(confirm_payment, ""))
api_app.router.add_post("/payment_intents/{id}/cancel", server.api_extra(cancel_payment, ""))
api_app.router.add_post("/setup_intents/{id}/_authenticate", server.api_extra(authenticate_setup, ""))
for route in server.app.router.routes():
    path = route.resource.canonical
    if (
        path.startswith("/v1/")
        and route.method != "HEAD"
        and not re.search(r"payment_intents/.*(confirm|cancel)", path)
    ):
        api_app.router.add_route(route.method, path.removeprefix("/v1"), route.handler)
app.router.add_post("/_config/webhooks/{id}", server.config_webhook)
app.add_subapp("/v1", api_app)

if __name__ == "__main__":
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, access_log=None, backlog=1024)
