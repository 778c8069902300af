"""Times every API operation, admin page, periodic job and command at a usual data size and at ten times that size.

`python -m bench.sizes [--production] [--only REGEX] [--factors N ...]`. The larger size is a million sales, alerts
and outbox rows, and a tenth as many products, orders and bans.
It exits with 1 if an operation fails, or has no case in bench.size_cases.
"""

import argparse
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx

from bench import size_cases
from bench.harness import Harness, Options
from bench.latency import SaleClient
from tests.support import servers
from tests.support.receivers import run_webhook_server
from tests.support.stripe_stand_in import run_stripe_stand_in
from tests.support.waiting import wait_until

USUAL_SALE_COUNT = 100_000
ROUND_COUNT = 3
MAX_REPEATED_SECONDS = 0.5
BANNED_ADDRESS = "11.0.0.2"


class SizeRun:
    """Times the rows whose names match `pattern`, on an installation that has `sale_count` sales."""

    def __init__(self, argos, stripe, *, sale_count, pattern):
        self.argos, self.shop, self.stripe = argos, argos.shop, stripe
        self.sale_count, self.is_selected = sale_count, re.compile(pattern).search
        self.durations, self.failures = {}, []

    def time_all(self):
        self.call_in_shell("seed_data", "seed_database", self.sale_count)
        credentials = self.argos.create_superuser()
        self.time_start_up()
        operations = self.call_in_shell("size_discovery", "discover_operations")
        self.time_api()
        self.time_admin(credentials, operations)
        self.time_commands(operations["commands"])
        self.time_draw()
        self.time_import()
        self.argos.stop()
        self.time_jobs()
        self.time_database_copy()
        self.time_outbox()

    def call_in_shell(self, module, function, *arguments):
        return self.argos.evaluate(f"__import__('bench.{module}').{module}.{function}(*{arguments!r})")

    def time_rounds(self, name, prepare_call, *, round_count=ROUND_COUNT):
        """Record the fastest round. `prepare_call` takes the round's index, and returns the function to time."""
        if not self.is_selected(name):
            return
        durations = []
        try:
            while len(durations) < round_count and min(durations[1:], default=0) < MAX_REPEATED_SECONDS:
                call, start_time = prepare_call(len(durations)), time.monotonic()
                result = call()
                durations.append(time.monotonic() - start_time)
                if isinstance(result, httpx.Response) and result.is_error:
                    raise RuntimeError(f"status {result.status_code}: {result.text[:200]}")
                if durations[-1] > 4 * MAX_REPEATED_SECONDS:
                    break
        except (RuntimeError, ChildProcessError, httpx.HTTPError) as error:
            self.failures.append(f"{name}: {error}")
            print(self.failures[-1], file=sys.stderr)
        else:
            self.record_duration(name, min(durations))

    def time_once(self, name, call):
        self.time_rounds(name, lambda _: call, round_count=1)

    def record_duration(self, name, seconds):
        self.durations[name] = seconds
        print(f"{self.sale_count} sales: {seconds:.3f} s {name}", file=sys.stderr, flush=True)

    def time_start_up(self):
        def start_server():
            if self.argos.start_server().is_served(BANNED_ADDRESS):
                raise RuntimeError(f"the first request from the banned address {BANNED_ADDRESS} was served")

        self.time_rounds("start-up", lambda _: self.argos.stop() or start_server)
        if "start-up" not in self.durations:
            start_server()

    def time_api(self):
        write_calls = size_cases.build_write_calls(self.shop, self.stripe)
        for path, operations in self.shop.get("/openapi.json").json()["paths"].items():
            for method, operation in operations.items():
                if method == "get":
                    self.time_reads(path, operation.get("parameters", []))
                elif f"{method.upper()} {path}" not in write_calls:
                    self.failures.append(f"{method.upper()} {path}: it has no case in build_write_calls")
        for name, prepare_call in write_calls.items():
            self.time_rounds(name, prepare_call)

    def time_reads(self, path, parameters):
        """Time `path` without a query, and then with each query parameter."""
        url, values = path.format(**size_cases.PATH_VALUES), size_cases.QUERY_VALUES
        headers = size_cases.REQUEST_HEADERS.get(path)
        self.time_rounds(f"GET {path}", lambda _: partial(self.shop.get, url, headers=headers))
        for name in [parameter["name"] for parameter in parameters if parameter["in"] == "query"]:
            query = {name: values.get(f"{path} {name}") or values[name]}
            self.time_rounds(f"GET {path}?{name}", lambda _, query=query: partial(self.shop.get, url, params=query))

    def time_admin(self, credentials, operations):
        """Each action is applied to one of the newest rows, whatever its state."""
        with self.argos.create_client(self.argos.bind) as browser:

            def submit_form(path, form):
                return browser.post(path, data={**form, "csrfmiddlewaretoken": browser.cookies["csrftoken"]})

            browser.get("/admin/login/")
            if not submit_form("/admin/login/", credentials).is_redirect:
                raise RuntimeError("The admin refused the superuser's credentials")
            for name, url in operations["pages"].items():
                self.time_rounds(name, lambda _, url=url: partial(browser.get, url, follow_redirects=True))
            for name, path, form in operations["actions"]:
                self.time_once(f"{path} action {name}", partial(submit_form, path, form | {"confirmed": "1"}))

    def time_commands(self, command_names):
        def run_command(line):
            result = self.argos.run(*line.split())
            is_reported_fault = line in size_cases.FAULT_REPORTING_COMMANDS and "Traceback" not in result.stderr
            if result.returncode > is_reported_fault:
                raise RuntimeError(f"exit code {result.returncode}: {(result.stdout + result.stderr)[-300:]}")

        known_names = {line.split()[0] for line in size_cases.COMMAND_LINES} | size_cases.OTHER_COMMANDS.keys()
        self.failures += [f"argos {name}: it has no case" for name in command_names if name not in known_names]
        for line in size_cases.COMMAND_LINES:
            self.time_once(f"argos {line}", partial(run_command, line))

    def time_draw(self):
        if self.is_selected(name := "ranking and closing a draw's entries"):
            self.record_duration(name, self.call_in_shell("size_discovery", "time_draw"))
        poll_until(lambda: self.shop.get_backlog() == 0)

    def time_import(self):
        """Import as many new products as the catalogue has, while one client sells. Then repeat the import."""
        if not self.is_selected(name := "argos import_products"):
            return
        catalogue = Path(self.argos.environment["ARGOS_DATA_DIR"]) / "catalogue.csv"
        rows = (f"N{n},New product {n},9.99,{n % 500}\n" for n in range(self.sale_count // 10))
        catalogue.write_text("sku,name,price,stock\n" + "".join(rows))
        run_import = partial(self.argos.get_output, "import_products", str(catalogue))
        client, sale_durations = SaleClient(self.argos), []
        with ThreadPoolExecutor(1) as pool:
            importing = pool.submit(self.time_once, name, run_import)
            while not importing.done():
                start_time = time.monotonic()
                if (status := client.sell()) != 202:
                    self.failures.append(f"{name}: a concurrent sale got status {status}")
                sale_durations.append(time.monotonic() - start_time)
                time.sleep(0.05)
        self.record_duration(f"{name}: the slowest concurrent sale", max(sale_durations))
        poll_until(lambda: self.shop.get_backlog() == 0)
        self.time_once(f"{name}, unchanged", run_import)

    def time_jobs(self):
        if self.is_selected("job"):
            for name, seconds in self.call_in_shell("size_discovery", "time_jobs").items():
                self.record_duration(f"job {name}", seconds)

    def time_database_copy(self):
        if self.is_selected(name := "argos copy_embedded_data") and "DATABASE_URL" not in self.argos.environment:
            with servers.create_temporary_database() as url:
                self.time_once(name, partial(self.argos.get_output, "copy_embedded_data", DATABASE_URL=url))

    def time_outbox(self):
        """Time from the server's first response until the outbox and the queues are empty."""

        def fill_outbox(_):
            self.call_in_shell("seed_data", "seed_outbox", self.sale_count)
            self.argos.start_server()
            return lambda: poll_until(lambda: self.shop.get_backlog() == 0, interval=self.sale_count / 500_000)

        self.time_rounds("draining the outbox", fill_outbox, round_count=1)


def poll_until(is_done, *, interval=0.25):
    """Like `wait_until`, with an interval at which polling adds little load."""
    wait_until(lambda: is_done() or time.sleep(interval), timeout=900)


def run_at_size(sale_count, options):
    with ExitStack() as stack:
        stripe, webhook = stack.enter_context(run_stripe_stand_in()), stack.enter_context(run_webhook_server())
        installation = Harness(Options()).create_installation(
            embedded=not options.production, ARGOS_NOTIFY_URLS=webhook.url, **stripe.settings
        )
        run = SizeRun(stack.enter_context(installation), stripe, sale_count=sale_count, pattern=options.only)
        run.time_all()
        return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--production", action="store_true", help="use PostgreSQL and RabbitMQ instead of SQLite")
    parser.add_argument("--only", default="", metavar="REGEX", help="time only the rows whose names match")
    parser.add_argument("--factors", type=int, nargs="+", default=[1, 10], help="multiples of the usual size")
    options = parser.parse_args()
    runs = [run_at_size(USUAL_SALE_COUNT * factor, options) for factor in options.factors]
    print(f"| Work | {' | '.join(f'{run.sale_count:,} sales, ms' for run in runs)} |\n|---|{'---|' * len(runs)}")
    for name in dict.fromkeys(name for run in runs for name in run.durations):
        cells = [f"{run.durations[name] * 1000:,.0f}" if name in run.durations else "" for run in runs]
        print(f"| {name} | {' | '.join(cells)} |")
    if failures := [failure for run in runs for failure in run.failures]:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
