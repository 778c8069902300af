import os

import httpx
import hypothesis
import pytest
from django.core.management.commands import flush

from argos_site.bus import topology
from argos_site.caches.api_keys import create_api_key
from argos_site.core.environment.mail import parse_mailer
from argos_site.runtime import counters
from argos_site.runtime.event_loop import run_coroutine
from argos_site.runtime.http_client import close_http_session
from argos_site.server.wsgi_application import WsgiApplication
from orders.payments.sandbox import SandboxAuthorizer
from sentinel.windows.store import reset_limiter_state
from tests.support import servers
from tests.support.argos_process import ArgosProcess
from tests.support.database import DatabaseCleaner
from tests.support.receivers import run_mail_server, run_webhook_server
from tests.support.shop import ShopClient
from tests.support.stripe_stand_in import run_stripe_stand_in

hypothesis.settings.register_profile("argos", derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis.settings.load_profile("argos")

PROXY_ADDRESS = "10.0.0.1"


def pytest_itemcollected(item):
    """Mark the tests that use `transactional_db`, so that `-m django_db` selects them for the PostgreSQL run."""
    if "transactional_db" in item.fixturenames:
        item.add_marker(pytest.mark.django_db(transaction=True))


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings):
    if os.environ.get("TEST_ON_POSTGRES"):
        servers.connect_postgres_admin().close()


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        cleaner = DatabaseCleaner()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flush.Command, "handle", lambda *args, **options: cleaner.delete_rows())
        yield


@pytest.fixture(autouse=True)
def _reset_process_state():
    reset_limiter_state(setting="REDIS_URL")
    counters._pending_counts.clear()


@pytest.fixture
def make_shop_client(event_bus):
    """Return a factory of in-process clients of the WSGI application, guard included, for a given peer address."""
    _, key = create_api_key(name="tests", scope="admin")
    application = WsgiApplication()
    return lambda peer_address: ShopClient(key, transport=httpx.WSGITransport(application, remote_addr=peer_address))


@pytest.fixture
def shop(make_shop_client):
    return make_shop_client(PROXY_ADDRESS)


@pytest.fixture
def authorizer(settings):
    with SandboxAuthorizer(slow_seconds=2) as sandbox:
        settings.ARGOS_AUTHORIZER_URL = sandbox.url
        yield sandbox
        run_coroutine(close_http_session())


@pytest.fixture(scope="session")
def _stripe_process():
    with run_stripe_stand_in() as stand_in:
        yield stand_in


@pytest.fixture
def stripe_stand_in(_stripe_process, settings):
    """Yield the stand-in with no data and no faults. For a subprocess, pass its `settings` as variables."""
    _stripe_process.post("/_reset").raise_for_status()
    for name, value in _stripe_process.settings.items():
        setattr(settings, name, value)
    settings.ARGOS_STRIPE_RATE_LIMIT = settings.ARGOS_STRIPE_ENDPOINT_RATE_LIMIT = 1000
    yield _stripe_process
    run_coroutine(close_http_session())


@pytest.fixture
def mailbox(settings):
    with run_mail_server() as server:
        settings.EMAIL_URL, settings.MAILERS = server.url, {"default": parse_mailer(server.url)}
        yield server


@pytest.fixture
def webhook():
    with run_webhook_server() as server:
        yield server


@pytest.fixture
def admin_client(event_bus, admin_client):
    return admin_client


@pytest.fixture(scope="session")
def _vhost_url():
    with servers.create_temporary_vhost() as url:
        yield url


@pytest.fixture
def broker_url(_vhost_url):
    """Return the URL of the session's vhost, after deleting Argos's queues from it."""
    names = [name for queue in topology.queues.values() for name in (queue.name, queue.dead_letter_queue_name)]
    with servers.open_plain_channel(_vhost_url) as channel:
        for name in [*names, "faults", "faults.dlq"]:
            channel.queue_delete(name)
    return _vhost_url


@pytest.fixture(scope="session")
def embedded_template(tmp_path_factory):
    with ArgosProcess(tmp_path_factory.mktemp("template")) as argos:
        yield argos


@pytest.fixture(scope="session")
def production_template(tmp_path_factory):
    with (
        servers.create_temporary_database() as url,
        ArgosProcess(tmp_path_factory.mktemp("template"), DATABASE_URL=url) as argos,
    ):
        yield argos


@pytest.fixture
def embedded(tmp_path, embedded_template):
    """Yield an installation on SQLite and the memory bus. The test starts its server."""
    with ArgosProcess(tmp_path, template=embedded_template) as argos:
        yield argos
    print(argos.log)


@pytest.fixture
def production(tmp_path, broker_url, production_template):
    """Yield an installation on PostgreSQL and RabbitMQ. The test starts its server."""
    with (
        servers.create_temporary_database(production_template.environment["DATABASE_URL"]) as url,
        ArgosProcess(tmp_path, template=production_template, DATABASE_URL=url, ARGOS_BROKER_URL=broker_url) as argos,
    ):
        yield argos
    print(argos.log)


@pytest.fixture(params=["embedded", "production"])
def argos(request):
    """Run the test once with each kind of installation."""
    return request.getfixturevalue(request.param)
