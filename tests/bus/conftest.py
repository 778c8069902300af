import os

import pytest

from tests.support.dedicated_servers import DedicatedRabbit


@pytest.fixture(scope="session")
def dedicated_rabbit():
    """Yield RabbitMQ 4 if it is installed, or else the system's version. Tests in xdist group `contract` share it."""
    with DedicatedRabbit(os.environ.get("TEST_RABBITMQ4_PREFIX")) as server:
        yield server


@pytest.fixture
def barong(signing_peer, mailbox, settings):
    settings.EMAIL_CONFIRMATION_URL_TEMPLATE = "https://shop.example/confirm?a=b&token=#{token}"
    return signing_peer("barong")
