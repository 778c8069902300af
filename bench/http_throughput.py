"""HTTP throughput of Argos and the baseline under wrk."""

import json
import os
import subprocess
from contextlib import ExitStack
from functools import partial

from bench.harness import BENCH_DIRECTORY, add_baseline_ratio, wait_for_backlog

EXPECTED_STATUS = {"flood": "403", "read": "200", "hot": "202", "spread": "202"}


def run_wrk(address, mode, seconds, api_key=""):
    command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", BENCH_DIRECTORY / "load.lua", f"http://{address}"]
    output = subprocess.check_output([*command, "--", mode], env=os.environ | {"ARGOS_KEY": api_key})
    result = json.loads(output.splitlines()[-1])
    expected_status_count = result["statuses"].pop(EXPECTED_STATUS[mode], 0)
    return {
        "per_s": expected_status_count / result["seconds"],
        "p99_ms": result["p99_ms"],
        "other": sum(result["statuses"].values()),
    }


def run_wrk_and_drain(argos, mode, seconds):
    """Run wrk against Argos. The rate includes the time that Argos then needs to drain its backlog."""
    result = run_wrk(argos.bind, mode, seconds, argos.key)
    return result | {"per_s": result["per_s"] * seconds / (seconds + wait_for_backlog(argos))}


def compare_with_baseline(harness, mode):
    seconds, measurements = harness.options.seconds, {}
    with ExitStack() as stack:
        if not harness.options.argos_only:
            measurements["baseline"] = partial(run_wrk, stack.enter_context(harness.run_baseline()), mode, seconds)
            if mode == "flood":
                address = stack.enter_context(harness.run_baseline("reject_request"))
                measurements["bare_server"] = partial(run_wrk, address, mode, seconds)
        measurements["argos"] = partial(run_wrk_and_drain, stack.enter_context(harness.run_argos()), mode, seconds)
        return add_baseline_ratio(harness.run_rounds(measurements))
