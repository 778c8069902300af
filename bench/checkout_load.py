"""Complete purchases of one product by many concurrent buyers. Every round starts a new server."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from argos_site.server.subprocess_runner import find_free_port
from bench.harness import DEFAULT_STOCK, add_baseline_ratio, read_memory_megabytes, wait_for_backlog
from bench.purchase_generator import Workload, run_purchases


def measure_purchases(harness, *, is_drop=False):
    buyer_count, concurrency = harness.scale_count(6000), harness.scale_count(1000)
    workload = Workload(buyer_count, concurrency, authorizer_seconds=0.3, is_drop=is_drop)
    return add_baseline_ratio(run_on_both_shops(harness, workload, DEFAULT_STOCK))


def measure_drop_purchases(harness):
    """The baseline has no drops, so it runs the `purchases` workload unchanged."""
    return measure_purchases(harness, is_drop=True)


def measure_sellout(harness):
    workload = Workload(harness.scale_count(20_000), concurrency=harness.scale_count(1000), authorizer_seconds=0.3)
    results = run_on_both_shops(harness, workload, stock=harness.scale_count(500))
    if "baseline" not in results:
        return results
    return {"ratio": round(results["baseline"]["seconds"] / results["argos"]["seconds"], 2), **results}


def measure_slow_authorizer(harness):
    buyer_count = harness.scale_count(500)
    workload = Workload(buyer_count, concurrency=buyer_count, authorizer_seconds=2)
    return {
        "postgresql": run_on_argos(harness, workload),
        "sqlite": run_on_argos(harness, workload, embedded=True),
    }


def measure_held_checkouts(harness):
    """Delay each authorization to just under the default ARGOS_AUTHORIZER_SECONDS, so that all of them overlap."""
    buyer_count = harness.scale_count(5000)
    workload = Workload(buyer_count, concurrency=buyer_count, authorizer_seconds=8, synchronize_checkouts=True)
    return run_on_argos(harness, workload)


def run_on_both_shops(harness, workload, stock):
    measurements = {"argos": partial(run_on_argos, harness, workload, stock)}
    if not harness.options.argos_only:
        measurements["baseline"] = partial(run_on_baseline, harness, replace(workload, is_drop=False), stock)
    return harness.run_rounds(measurements)


def run_on_argos(harness, workload, stock=DEFAULT_STOCK, *, embedded=False):
    """Run `workload`. The duration includes the time that Argos then needs to drain its backlog."""
    port = find_free_port()
    settings = {"ARGOS_AUTHORIZER_URL": f"http://127.0.0.1:{port}"}
    with harness.run_argos(product_count=1, stock=stock, embedded=embedded, **settings) as argos:
        if workload.is_drop:
            drop = {"name": "Benchmark", "product_ids": [1], "mode": "first_come", "limit_per_buyer": 1}
            argos.shop.post("/orders/drops", json=drop | {"opens_at": datetime.now(UTC).isoformat()}).raise_for_status()
        results = asyncio.run(run_purchases(workload, argos.bind, port))
        results.seconds += wait_for_backlog(argos)
        return summarize_results(results) | {"peak_rss_mb": read_memory_megabytes(argos.server.pid, "VmHWM")}


def run_on_baseline(harness, workload, stock):
    port = find_free_port()
    with harness.run_baseline(stock=stock, authorizer_url=f"http://127.0.0.1:{port}") as address:
        return summarize_results(asyncio.run(run_purchases(workload, address, port)))


def summarize_results(results):
    statuses = results.statuses
    counts = {"sold": statuses[200], "409": statuses[409], "503": statuses[503], "no_response": statuses[None]}
    return {
        "per_s": round(statuses[200] / results.seconds, 1),
        "seconds": round(results.seconds, 1),
        "buyers": statuses.total(),
        **counts,
        "other": statuses.total() - sum(counts.values()),
        "peak_authorizations": results.peak_authorization_count,
    }
