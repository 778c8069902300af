import os
import random
import time

_random = random.Random()  # os.urandom releases the GIL, and reacquiring it is slow on a busy server
os.register_at_fork(after_in_child=_random.seed)  # or the workers of `gunicorn --preload` would share their ids


def generate_id() -> str:
    """Return 32 hex digits: the Unix time in seconds (8), then 96 random bits (24)."""
    return f"{int(time.time()):08x}{_random.getrandbits(96):024x}"
