import time
from concurrent.futures import ThreadPoolExecutor

from django.db import connections


def wait_until(condition, timeout=30):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after timeout={timeout} s"
        time.sleep(0.05)
    return result


def map_concurrently(function, items, threads=32):
    def call_and_close_connections(item):
        try:
            return function(item)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(call_and_close_connections, items))
