"""Starts Argos and the baseline on temporary databases and vhosts."""

import os
import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from argos_site.server.subprocess_runner import find_free_port
from tests.support import servers
from tests.support.argos_process import ArgosProcess
from tests.support.waiting import wait_until

BENCH_DIRECTORY = Path(__file__).parent
PRODUCT_COUNT = 1000
DEFAULT_STOCK = 10**9


@dataclass(frozen=True)
class Options:
    rounds: int = 3
    seconds: int = 4
    scale: float = 1
    argos_only: bool = False
    split_processes: bool = False


class Harness(ExitStack):
    def __init__(self, options):
        super().__init__()
        self.options = options

    def scale_count(self, count):
        return max(1, round(count * self.options.scale))

    def run_rounds(self, measurements):
        """Call each function of `measurements` once per round, interleaved. Return its median results, by name."""
        results = {name: [] for name in measurements}
        for _ in range(self.options.rounds):
            for name, measure in measurements.items():
                results[name].append(measure())
        return {name: compute_medians(runs) for name, runs in results.items()}

    @contextmanager
    def create_installation(self, *, embedded=False, **settings):
        """Yield a new installation on PostgreSQL and RabbitMQ, or on SQLite and the memory bus if `embedded`."""
        with ExitStack() as stack:
            directory = Path(stack.enter_context(TemporaryDirectory()))
            if not embedded:
                settings["DATABASE_URL"] = stack.enter_context(servers.create_temporary_database())
                settings["ARGOS_BROKER_URL"] = stack.enter_context(servers.create_temporary_vhost())
            yield stack.enter_context(ArgosProcess(directory, **settings))

    @contextmanager
    def run_argos(self, *, product_count=PRODUCT_COUNT, stock=DEFAULT_STOCK, embedded=False, **settings):
        """Yield a running installation whose product ids are 1 to `product_count`."""
        with self.create_installation(embedded=embedded, **settings) as argos:
            if self.options.split_processes and not embedded:  # the memory bus needs a single process
                argos.start_server("--no-consumers")
                argos.start("run_consumers")
            else:
                argos.start_server()
            for _ in range(product_count):
                argos.shop.add_product(stock=stock)
            wait_for_backlog(argos)
            yield argos

    @contextmanager
    def run_baseline(self, application="application", *, stock=DEFAULT_STOCK, authorizer_url=None):
        """Yield the address of the baseline, served with the granian options that were fastest for it on two cores."""
        self.run_script("baseline.py", str(stock))
        port, environment = find_free_port(), self._script_environment
        arguments = f"--interface wsgi --host 127.0.0.1 --port {port} --workers 2"
        if authorizer_url:  # each authorization blocks a thread
            arguments += " --blocking-threads 96 --backlog 4096 --backpressure 4096"
            environment = environment | {"BENCH_AUTHORIZER": authorizer_url}
        else:
            arguments += " --blocking-threads 1"
        server = subprocess.Popen(
            [sys.executable, "-m", "granian", *arguments.split(), f"baseline:{application}"],
            cwd=BENCH_DIRECTORY,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            wait_until(lambda: servers.is_listening(port))
            time.sleep(1.5)  # for the second worker to start
            yield f"127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()

    def run_script(self, *arguments):
        """Run baseline.py or peers.py, and return its standard output."""
        command = [sys.executable, "-W", "ignore", *arguments]
        return subprocess.check_output(command, cwd=BENCH_DIRECTORY, env=self._script_environment)

    @cached_property
    def _script_environment(self):
        _, redis_url = self.enter_context(servers.run_redis_server())
        return os.environ | {
            "BENCH_DATABASE": self.enter_context(servers.create_temporary_database()).rpartition("/")[2],
            "BENCH_BROKER": self.enter_context(servers.create_temporary_vhost()),
            "BENCH_REDIS": redis_url,
        }


def wait_for_backlog(argos):
    """Wait until the outbox and the queues are empty, and return the elapsed seconds."""
    start_time = time.monotonic()
    wait_until(lambda: argos.shop.get_backlog() == 0, timeout=120)
    return time.monotonic() - start_time


def compute_medians(runs):
    return {name: round(statistics.median(run[name] for run in runs), 1) for name in runs[0]}


def add_baseline_ratio(results):
    """Return `results` with the ratio of Argos's `per_s` to the baseline's, if the baseline was measured."""
    if "baseline" not in results:
        return results
    return {"ratio": round(results["argos"]["per_s"] / results["baseline"]["per_s"], 2), **results}


def read_memory_megabytes(pid, field):
    """Return the sum of `field` of /proc/PID/status (VmRSS or VmHWM) over process `pid` and its descendants."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    child_pids = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True, text=True).stdout.split()
    return int(status[field].split()[0]) // 1024 + sum(read_memory_megabytes(child, field) for child in child_pids)
