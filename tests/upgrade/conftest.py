import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from orders.payments.sandbox import SandboxAuthorizer
from tests.support.receivers import run_webhook_server
from tests.support.servers import create_temporary_database, create_temporary_vhost
from tests.support.waiting import wait_until
from tests.upgrade.installation import AdminClient, Installation
from tests.upgrade.snapshots import Snapshot

STACKS = [pytest.param(name, marks=pytest.mark.xdist_group(f"upgrade_{name}")) for name in ("embedded", "production")]


@pytest.fixture(scope="module", params=STACKS)
def upgraded(request, tmp_path_factory):
    """The current `argos serve` on a format_1 snapshot, after it has processed every stored message.

    Tests share it and run in any order, so each test that writes has a cart, product or address of its own.
    """
    snapshot = Snapshot(Path(__file__).parent / "format_1" / request.param)
    manifest, directory = snapshot.manifest, tmp_path_factory.mktemp("upgrade")
    with ExitStack() as resources:
        authorizer, webhook = (
            resources.enter_context(SandboxAuthorizer()),
            resources.enter_context(run_webhook_server()),
        )
        settings = {"ARGOS_AUTHORIZER_URL": authorizer.url, "ARGOS_NOTIFY_URLS": webhook.url}
        snapshot.restore_secret_key(directory / "data")
        if request.param == "embedded":
            snapshot.restore_sqlite(directory / "data")
        else:
            settings["DATABASE_URL"] = resources.enter_context(create_temporary_database())
            settings["ARGOS_BROKER_URL"] = resources.enter_context(create_temporary_vhost())
            snapshot.restore_postgres(settings["DATABASE_URL"])
            snapshot.restore_broker(settings["ARGOS_BROKER_URL"])
        argos = Installation([sys.executable, "-m", "argos_site"], directory, **settings)
        resources.callback(lambda: print(argos.log_path.read_text()))
        shop = resources.enter_context(argos.run_server(manifest["api_keys"]["admin"]))
        wait_until(lambda: shop.get("/bus/status").raise_for_status().json()["backlog"] == 0)
        yield SimpleNamespace(
            argos=argos,
            shop=shop,
            authorizer=authorizer,
            webhook=webhook,
            admin=resources.enter_context(
                AdminClient(argos.url, cookies={"sessionid": manifest["superuser_session_id"]})
            ),
            manifest=manifest,
            carts={name: SimpleNamespace(**cart) for name, cart in manifest["carts"].items()},
            # Read before any test writes.
            initial_listings={path: shop.list_items(path) for path in manifest["listings"]},
            initial_carts={name: shop.get(cart["path"]).json() for name, cart in manifest["carts"].items()},
            initial_bus_status=shop.get("/bus/status").json(),
        )
