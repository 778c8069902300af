import base64
import json
import time
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import call_command
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from argos_site.bus import outbox, topology
from argos_site.bus.backends.memory import MemoryBus
from argos_site.bus.base import BusUnavailableError
from argos_site.bus.operations import dead_letters
from argos_site.bus.operations.monitor import check_bus_health
from argos_site.bus.signed import config, publishing, tokens
from argos_site.bus.signed.queues import EXPIRY_CHECKED_HEADER
from argos_site.bus.testing.signing_peer import SigningPeer
from argos_site.core.environment.mail import parse_mailer
from argos_site.models import Revision

VECTORS = json.loads((Path(__file__).parents[1] / "data/event-api-vectors.json").read_text())
ACCOUNT = {"email": "alice@example.com", "confirmation_token": "s3cret+token"}
QUEUE = "argos.notify.barong.model.account_created"
INVALID_SIGNATURE = "invalid RS256 signature"
REJECTION_REASONS = {
    "barong_signature_on_peatio_exchange": "no signature by peatio",
    "same_kid_twice_one_bad": INVALID_SIGNATURE,
    "expired_exactly_at_exp": "token expired",
    "expiration_leeway_zero_overrides_default": "token expired",
    "future_iat": "iat is in the future",
    "nbf_not_reached": "nbf is in the future",
    "wrong_issuer": "issuer is not",
    "wrong_audience": "audience is not",
    "wrong_subject": "subject is not",
    "missing_jti": "missing required field `jti`",
    "missing_exp": "missing required field `exp`",
    "altered_payload": INVALID_SIGNATURE,
    "signed_by_another_key": INVALID_SIGNATURE,
    "unknown_kid_only": "no signature by barong",
    "empty_signatures": "no signature by barong",
    "rs512_while_rs256_configured": INVALID_SIGNATURE,
    "hs256_keyed_with_public_key": INVALID_SIGNATURE,
    "alg_none": INVALID_SIGNATURE,
    "ampersand_from_old_producer": INVALID_SIGNATURE,
}


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
def test_ruby_test_vector_is_accepted_or_rejected_for_the_expected_reason(case, settings):
    settings.EVENT_API = {
        "BARONG_EVENT_API_JWT_PUBLIC_KEY": VECTORS["public_key_env"].rstrip("="),
        "BARONG_EVENT_API_JWT_DEFAULT_LEEWAY": "0",  # Ruby's default, with which the vectors were recorded
        **case["settings"],
    }
    verifier_config = config.get_verifier_config(case["exchange"].partition(".")[0])

    def verify_case():
        claims = tokens.verify_token(case["body"].encode(), verifier_config)
        tokens.check_time_claims(claims, verifier_config, case["now"])
        return claims.event

    if case.get("should_accept", case["accept"]):
        assert verify_case() == case["event"]
    else:
        with pytest.raises(ValueError, match=REJECTION_REASONS[case["name"]]):
            verify_case()


VERIFIER_CONFIG = config.VerifierConfig(
    "barong", config._import_key(VECTORS["public_key_env"], "RS256"), "RS256", None, None, None, 0, 0, 0
)
RUBY_ENVELOPE = json.loads(VECTORS["cases"][0]["body"])
json_values = st.recursive(
    st.none() | st.integers() | st.sampled_from(["RS256", "none", "b64"]) | st.booleans(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["alg", "crit", "b64", "kid", "jwk"]), inner),
    max_leaves=6,
)


@given(
    st.sampled_from(["protected", "signature"]),
    st.text()
    | json_values.map(lambda value: base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")),
)
def test_tampered_signature_is_rejected_as_invalid(field, value):
    body = json.dumps(RUBY_ENVELOPE | {"signatures": [RUBY_ENVELOPE["signatures"][0] | {field: value}]}).encode()
    with pytest.raises(ValueError, match=r"token has an invalid RS256 signature"):
        tokens.verify_token(body, VERIFIER_CONFIG)


def test_a_new_account_gets_one_mail_however_often_its_event_is_replayed(barong, event_bus, mailbox):
    message = barong.build_message("model.account.created", record=ACCOUNT)
    event_bus.publish([message, replace(message, id="another"), replace(message, body=message.body + b" ")])
    (mail,) = mailbox.messages
    assert mail["To"] == "alice@example.com"
    assert mail["Subject"] == "Confirm your e-mail address"
    assert "https://shop.example/confirm?a=b&token=s3cret%2Btoken" in mail.get_content()


@pytest.mark.parametrize("wrapped", [True, False])
@pytest.mark.parametrize(
    ("name", "path"),
    [("email.confirmation", "confirmation?confirmation_token"), ("password.reset", "password_reset?reset_token")],
)
def test_barong_2_token_event_sends_mail_with_link(barong, mailbox, name, path, wrapped):
    fields = {"user": {"email": "bob@example.com"}, "domain": "www.example.com", "token": "t0ken"}
    barong.publish(f"system.user.{name}.token", **({"record": fields} if wrapped else fields))
    assert f"https://www.example.com/accounts/{path}=t0ken" in mailbox.messages[0].get_content()


def test_main_broker_is_monitored_during_an_event_api_broker_outage(barong, event_bus, shop, monkeypatch):
    def get_queue_stats(queues):
        if queues[0].broker == config.BROKER:
            raise BusUnavailableError("connection refused")
        return MemoryBus.get_queue_stats(event_bus, queues)

    monkeypatch.setattr(event_bus, "get_queue_stats", get_queue_stats)
    event_bus.expects_failures = True
    event_bus.publish_as_peer("", "order_queue", b"{")
    check_bus_health()
    check_bus_health()
    assert shop.get("/bus/status").json()["queues"]["order_queue"]["dead"] == 1
    outage_alert, dead_letter_alert = shop.list_items("/notify/alerts")
    assert dead_letter_alert["type"] == "Messages Quarantined"
    assert "Event API" in outage_alert["detail"]


def test_a_user_can_override_a_template(barong, mailbox, settings, tmp_path):
    (tmp_path / "notify/account").mkdir(parents=True)
    (tmp_path / "notify/account/verification.txt").write_text("Willkommen\n\n{{ record.email }}")
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    barong.publish("model.account.created", record=ACCOUNT)
    assert mailbox.messages[0]["Subject"] == "Willkommen"


def test_invalid_tokens_are_dead_lettered_and_replay_waives_only_expiry(barong, event_bus, mailbox):
    event_bus.expects_failures = True
    valid, expired = (barong.build_message("model.account.created", record=ACCOUNT, age=age) for age in (0, 61))
    other_message_headers = topology.queues[QUEUE].prepare_replay(valid).headers
    event_bus.publish(
        [
            replace(valid, body=VECTORS["cases"][0]["body"].encode()),
            replace(barong.build_message("model.account.updated", record=ACCOUNT), routing_key="account.created"),
            expired,
            replace(expired, headers={EXPIRY_CHECKED_HEADER: "yes"}, attempts=2),
            replace(expired, headers=other_message_headers),
            barong.build_message(
                "model.account.created", record={**ACCOUNT, "email": "a@example.com\nBcc: b@example.com"}
            ),
        ]
    )
    expected = ["signature", "misrouted", "expired", "expired", "expired", "address is not valid"]
    assert all(
        word in entry.reason for word, entry in zip(expected, dead_letters.list_dead_letters(QUEUE), strict=True)
    )
    assert mailbox.messages == []

    dead_letters.replay_dead_letters(QUEUE, None)
    event_bus.retry_now()
    assert len(mailbox.messages) == 1, "an operator's replay waives expiry"
    assert len(dead_letters.list_dead_letters(QUEUE)) == 3, "the other checks still apply"


def test_token_that_arrived_before_expiry_is_accepted_on_retry(
    barong, event_bus, mailbox, settings, time_machine, caplog
):
    event_bus.expects_failures = True
    settings.MAILERS = {"default": parse_mailer("smtp://127.0.0.1:1")}
    barong.publish("model.account.created", record=ACCOUNT)
    time_machine.move_to(time.time() + 300)
    event_bus.retry_now()
    settings.MAILERS = {"default": parse_mailer(mailbox.url)}
    event_bus.retry_now()
    assert len(event_bus.failures) == 2
    assert len(mailbox.messages) == 1
    assert "retrying" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_consumer_in_a_users_own_app_is_found_by_its_file_name(signing_peer, settings):
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, "tests.support.exchange_app"]
    signing_peer("peatio").publish("market.btcusd.order_created", id=7)
    assert Revision.objects.filter(name="order 7").exists()


def test_our_events_are_published_signed_in_the_form_that_ruby_accepts(
    shop, event_bus, authorizer, settings, monkeypatch, time_machine
):
    call_command("event_api_keys", stdout=(output := StringIO()))
    settings.EVENT_API = dict(line.split("=", 1) for line in output.getvalue().splitlines())
    monkeypatch.setattr(topology, "exchanges", dict(topology.exchanges))
    monkeypatch.setattr(outbox, "post_publish_hooks", [publishing.store_copies_for_signing])
    product_id = shop.add_product(name="Fish & <Chips>\u2028é", price=4.5)
    shop.put(f"/orders/products/{product_id}", json={"productName": "Cod", "productPrice": 4.5})
    shop.checkout(shop.create_cart({product_id: 2}), country="de")
    shop.post(f"/warehouse/shipments/{shop.list_items('/warehouse/shipments')[0]['id']}/ship")
    for _ in range(51):
        shop.sell(0, address="203.0.113.7")
    assert shop.get_backlog() == 5

    time_machine.move_to(time.time() + 600)
    publishing.publish_signed_batch()
    sent, verifier_config = event_bus.published[-5:], config.get_verifier_config("argos")
    claims = [tokens.verify_token(message.body, verifier_config) for message in sent]
    assert all(claim.exp > time.time() for claim in claims), "signed when sent, not when stored"
    assert [f"{message.exchange} {message.routing_key}" for message in sent] == [
        *(
            f"argos.events.model {key}"
            for key in ["product.created", "product.updated", "order.created", "order.updated"]
        ),
        "argos.events.system alert.raised",
    ]
    payload = base64.urlsafe_b64decode(json.loads(sent[0].body)["payload"] + "==").decode()
    assert '"name":"Fish \\u0026 \\u003cChips\\u003e\\u2028é","price":"4.50"' in payload
    assert claims[1].event["changes"] == {"name": "Fish & <Chips>\u2028é"}
    assert claims[2].event["record"]["total"] == "9.00"
    assert shop.get_backlog() == 0
    assert shop.get("/bus/status").json()["unroutable"] == 0


def test_our_signature_has_rubys_layout():
    envelope = json.loads(SigningPeer("barong", None).build_message("model.account.created").body)
    assert envelope.keys() == RUBY_ENVELOPE.keys()
    assert envelope["signatures"][0] | {"signature": ""} == RUBY_ENVELOPE["signatures"][0] | {"signature": ""}
