"""Times `argos replay_log` and `fail2ban-regex` on the same combined log, start-up included.

`python -m bench.log_replay [FILE] [--rounds N]`. Without FILE, it generates a log.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from argos_site.server.subprocess_runner import get_sanitized_environment

LINE_COUNT = 300_000
CLIENT_COUNT = 5000
FAIL2BAN_PATTERN = r'^<HOST> \S+ \S+ \[\] "POST [^"]*/sell '
FAIL2BAN_DATE_PATTERN = r"^[^\[]*\[({DATE})"  # anchored, so that it does not search the whole line
USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
WEIGHTS_BY_REQUEST = {
    "GET /static/{}.png": 5,
    "GET /orders/products/{}": 3,
    "POST /shopping-carts/{}/addItem": 1,
    "POST /orders/products/{}/sell": 1,
}


def write_log(path):
    """Write 20 requests a second, each up to 2 seconds out of order."""
    generator, start_time = random.Random(1), datetime(2026, 3, 5, tzinfo=UTC)
    requests = generator.choices(list(WEIGHTS_BY_REQUEST), list(WEIGHTS_BY_REQUEST.values()), k=LINE_COUNT)
    with path.open("w") as file:
        for index, request in enumerate(requests):
            client, at = generator.randrange(CLIENT_COUNT), start_time + timedelta(seconds=index // 20 - index % 3)
            file.write(
                f"198.18.{client >> 8}.{client & 255} - - [{at:%d/%b/%Y:%H:%M:%S %z}] "
                f'"{request.format(generator.randrange(1000))} HTTP/1.1" 200 512 '
                f'"https://shop.example.com/" "{USER_AGENT}"\n'
            )


def measure_command(command, environment):
    """Return the wall seconds, CPU seconds and peak megabytes of `command`."""
    start_time = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} exited with {os.waitstatus_to_exitcode(status)}.")
    return time.monotonic() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        if (path := options.file) is None:
            write_log(path := Path(directory, "access.log"))
        environment = get_sanitized_environment() | {"ARGOS_DATA_DIR": directory}
        commands = {
            "replay_log": [sys.executable, "-m", "argos_site", "replay_log", path],
            "fail2ban-regex": ["fail2ban-regex", path, FAIL2BAN_PATTERN],
            "fail2ban-regex -d": ["fail2ban-regex", "-d", FAIL2BAN_DATE_PATTERN, path, FAIL2BAN_PATTERN],
        }
        rounds = [
            {name: measure_command(command, environment) for name, command in commands.items()}
            for _ in range(options.rounds)
        ]
    medians = {name: [median(results[name][index] for results in rounds) for index in range(3)] for name in commands}
    replay_wall_seconds, replay_cpu_seconds, _ = medians["replay_log"]
    for name, (wall_seconds, cpu_seconds, megabytes) in medians.items():
        print(
            f"{name}: {wall_seconds:.2f} s wall ({wall_seconds / replay_wall_seconds:.1f}x), "
            f"{cpu_seconds:.2f} s CPU ({cpu_seconds / replay_cpu_seconds:.1f}x), {megabytes:.0f} MB"
        )


if __name__ == "__main__":
    main()
