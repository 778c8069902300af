"""Run Argos in child processes with isolated settings, for the demo, the benchmarks and the tests."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import httpx

_INHERITED_VARIABLES = re.compile(
    r"PATH|HOME|USER|LOGNAME|TMPDIR|TZ|LANG|LANGUAGE|TERM|NO_COLOR|CI|LD_LIBRARY_PATH"
    r"|(LC_|PG|PYTHON|PYTEST_|PLAYWRIGHT_|TEST_)\w*"
)
_ARGOS_COMMAND = [sys.executable, "-m", "argos_site"]


def get_sanitized_environment() -> dict[str, str]:
    """Return the allow-listed variables only, so that a child inherits no real server's address or secret."""
    inherited = {name: value for name, value in os.environ.items() if _INHERITED_VARIABLES.fullmatch(name)}
    return inherited | {"ARGOS_ENV_FILE": os.devnull}


def find_free_port() -> int:
    """Leave the port in TIME_WAIT. A server can bind it, but the kernel gives it to no other program for a minute."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


class ArgosRunner:
    def __init__(self, data_dir: Path, *, log: IO[Any] | None = None, **settings: str) -> None:
        self.environment = get_sanitized_environment() | {"ARGOS_DATA_DIR": str(data_dir)} | settings
        self._log = log
        self._children: list[subprocess.Popen[bytes]] = []

    def run(self, *arguments: str, **settings: str) -> subprocess.CompletedProcess[str]:
        """Run a command, and wait for it to exit."""
        return subprocess.run(
            [*_ARGOS_COMMAND, *arguments],
            env=self.environment | settings,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def get_output(self, *arguments: str, **settings: str) -> str:
        result = self.run(*arguments, **settings)
        if result.returncode:
            raise ChildProcessError(f"argos {arguments[0]} failed: {result.stdout}{result.stderr}")
        return result.stdout.strip()

    def start(self, *arguments: str, **settings: str) -> subprocess.Popen[bytes]:
        child = subprocess.Popen(
            [*_ARGOS_COMMAND, *arguments], env=self.environment | settings, stdout=self._log, stderr=self._log
        )
        self._children.append(child)
        return child

    def serve(self, bind: str, *arguments: str, **settings: str) -> subprocess.Popen[bytes]:
        """Start `serve`, and wait until it responds to HTTP."""
        child = self.start("serve", "--bind", bind, *arguments, **settings)
        deadline = time.monotonic() + 60
        with httpx.Client(trust_env=False) as client:
            while child.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    client.get(f"http://{bind}/healthz")
                    return child
                time.sleep(0.05)
        raise ChildProcessError(f"argos serve did not respond on {bind} (exit code: {child.returncode})")

    def stop(self, stop_signal: signal.Signals = signal.SIGTERM) -> None:
        for child in self._children:
            child.send_signal(stop_signal)
        while self._children:
            self._children.pop().wait()
