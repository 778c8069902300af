import json

import pika
import pytest

from argos_site.bus.testing.signing_peer import SigningPeer
from argos_site.server.subprocess_runner import ArgosRunner
from tests.support.servers import open_plain_channel
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system
BARONG = SigningPeer("barong", None)
SUBSCRIPTION_SETTINGS = {
    "EVENT_API_APPLICATION": "barong",
    "EVENT_API_EVENT_CATEGORY": "model",
    "EVENT_API_EVENT_NAME": "account.created",
}


@pytest.mark.parametrize("command", ["event_api_listener", "serve"])
def test_duplicate_signed_event_on_rabbitmq_sends_one_mail(embedded, broker_url, mailbox, command):
    embedded.environment |= (
        BARONG.listener_settings
        | SUBSCRIPTION_SETTINGS
        | {"EVENT_API_RABBITMQ_URL": broker_url, "EMAIL_URL": mailbox.url}
    )
    embedded.environment["EMAIL_CONFIRMATION_URL_TEMPLATE"] = "https://shop.example/confirm/#{token}"
    with open_plain_channel(broker_url) as channel:
        channel.exchange_declare("barong.events.model", "direct")  # as Barong declares it
        channel.queue_delete(queue := "argos.notify.barong.model.account_created")
        channel.queue_declare(queue, durable=True)
        process = embedded.start(command, *(["--bind", embedded.bind] if command == "serve" else []))
        wait_until(lambda: channel.queue_declare(queue, passive=True).method.consumer_count)
        first, last = (
            BARONG.build_message(
                "model.account.created", record={"email": f"{name}@example.com", "confirmation_token": "s3cret"}
            )
            for name in ("first", "last")
        )
        for message in (first, first, last):
            channel.basic_publish(
                message.exchange, message.routing_key, message.body, pika.BasicProperties(delivery_mode=2)
            )
        wait_until(lambda: len(mailbox.messages) >= 2)
    assert [mail["To"] for mail in mailbox.messages] == ["first@example.com", "last@example.com"]
    assert "https://shop.example/confirm/s3cret" in mailbox.messages[0].get_content()
    process.terminate()
    assert process.wait(30) == 0
    assert "s3cret" not in embedded.log


def test_product_event_is_signed_and_published_for_external_listeners(production, broker_url):
    name, _, private_key = production.get_output("event_api_keys").splitlines()[0].partition("=")
    shop = production.start_server(**{name: private_key})
    shop.add_product()
    wait_until(lambda: shop.get_backlog() == 0)  # no queue is bound yet
    with open_plain_channel(broker_url) as channel:
        channel.exchange_declare("argos.events.model", "direct")
        channel.queue_bind(
            queue := channel.queue_declare("", exclusive=True).method.queue, "argos.events.model", "product.created"
        )
        shop.add_product()
        body = wait_until(lambda: channel.basic_get(queue, auto_ack=True)[2])
    assert json.loads(body)["signatures"][0]["header"] == {"kid": "argos"}
    assert shop.get("/bus/status").json()["unroutable"] == 0


@pytest.mark.parametrize(
    ("settings", "expected_name"),
    [
        ({}, "BARONG_EVENT_API_JWT_PUBLIC_KEY"),
        (
            {"BARONG_EVENT_API_JWT_PUBLIC_KEY": "-----BEGIN PUBLIC KEY-----"},
            "BARONG_EVENT_API_JWT_PUBLIC_KEY",
        ),
        (BARONG.listener_settings | {"BARONG_EVENT_API_JWT_ALGORITHM": "HS256"}, "BARONG_EVENT_API_JWT_ALGORITHM"),
        (BARONG.listener_settings | {"EVENT_API_EVENT_NAME": "profile.created"}, "ProfileCreatedConsumer"),
    ],
    ids=["no key", "bad key", "bad algorithm", "no consumer"],
)
def test_listener_with_invalid_configuration_exits_and_names_the_cause(tmp_path, settings, expected_name):
    result = ArgosRunner(tmp_path).run("event_api_listener", **SUBSCRIPTION_SETTINGS | settings)
    assert result.returncode == 1
    assert expected_name in result.stderr
    assert "Traceback" not in result.stderr
