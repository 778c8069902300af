import secrets
import signal
from argparse import ArgumentParser
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from django.core.management.base import BaseCommand
from rich.console import Console

from argos_site.management.arguments import make_argument_type
from argos_site.server.http import Bind, check_bind_available, parse_bind
from argos_site.server.subprocess_runner import ArgosRunner
from orders.demo.storefront_server import serve_storefront
from orders.demo.traffic import TrafficGenerator
from orders.payments.sandbox import SandboxAuthorizer

WELCOME_TEMPLATE = """
[bold]Argos Mesh is running[/] on temporary data.

  Shop      {storefront_url}
  Admin     {url}/admin/
  User      admin
  Password  {password}
  API key   {key}
  API docs  {url}/docs

Buy something. Do it 51 times in 10 seconds, and you are banned:

  curl -i {url}/orders/products/{product_id}/sell -H 'Authorization: Bearer {key}' -d '{{"quantity": 1}}'
"""


class Command(BaseCommand):
    help = "Serve a temporary shop with a sample catalogue, shoppers and a bot. It ignores your settings and data."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--bind",
            type=make_argument_type(parse_bind),
            default="127.0.0.1:8080",
            metavar="HOST:PORT",
            help="the address to listen on (default: %(default)s)",
        )

    def handle(self, *args: Any, bind: Bind, **options: Any) -> None:
        check_bind_available(bind)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        url, password = f"http://{bind}", secrets.token_urlsafe(12)
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            data_dir = Path(stack.enter_context(TemporaryDirectory(prefix="argos-demo-")))
            argos = ArgosRunner(data_dir, ARGOS_TRUSTED_PROXIES="127.0.0.0/8,::1", ARGOS_PUBLIC_URL=url)
            stack.callback(argos.stop)
            key = argos.get_output("create_api_key", "demo", "--scope", "admin")
            argos.get_output(
                "createsuperuser",
                "--noinput",
                "--username=admin",
                "--email=",
                DJANGO_SUPERUSER_PASSWORD=password,
            )
            storefront_url = stack.enter_context(serve_storefront(api_url=url))
            argos.serve(
                str(bind),
                ARGOS_CORS_ORIGINS=storefront_url,
                ARGOS_AUTHORIZER_URL=stack.enter_context(SandboxAuthorizer()).url,
            )
            client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=30)
            console = Console(highlight=False, soft_wrap=True)
            traffic = TrafficGenerator(stack.enter_context(client), console)
            console.print(
                WELCOME_TEMPLATE.format(
                    url=url,
                    storefront_url=storefront_url,
                    password=password,
                    key=key,
                    product_id=traffic.product_ids[1],
                )
            )
            traffic.run_forever()
