"""Measures Argos, the baseline shop and the peer consumers in one run. See docs/design/performance.md."""

import argparse
import json
import resource
from functools import partial

from bench import checkout_load, consumer_throughput, http_throughput, latency, stripe_load
from bench.harness import Harness, Options

ROWS = {
    **{mode: partial(http_throughput.compare_with_baseline, mode=mode) for mode in ("flood", "hot", "spread", "read")},
    "drain": consumer_throughput.measure_sale_events,
    "drain-orders": consumer_throughput.measure_order_events,
    "quorum": consumer_throughput.compare_queue_types,
    "purchases": checkout_load.measure_purchases,
    "drop-purchases": checkout_load.measure_drop_purchases,
    "sellout": checkout_load.measure_sellout,
    "slow-authorizer": checkout_load.measure_slow_authorizer,
    "held-checkouts": checkout_load.measure_held_checkouts,
    "stripe": stripe_load.measure_stripe_purchases,
    "beside-a-flood": latency.measure_purchases_during_flood,
    "sale-to-consumer": latency.measure_sale_to_consumer,
    "ban-to-page": latency.measure_ban_to_notification,
}

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("rows", nargs="*", choices=ROWS, metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
parser.add_argument("--rounds", type=int, default=Options.rounds, help="repetitions of each throughput measurement")
parser.add_argument("--seconds", type=int, default=Options.seconds, help="duration of each wrk run")
parser.add_argument("--scale", type=float, default=Options.scale, help="multiplier for the buyer and event counts")
parser.add_argument("--argos-only", action="store_true", help="skip the baseline and the peers")
parser.add_argument("--split-processes", action="store_true", help="run `serve --no-consumers` and `run_consumers`")
arguments = vars(parser.parse_args())
row_names = arguments.pop("rows") or ROWS

_, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))  # each buyer needs two sockets

with Harness(Options(**arguments)) as harness:
    for name in row_names:
        print(json.dumps({"row": name, **ROWS[name](harness)}), flush=True)
