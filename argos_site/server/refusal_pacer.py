"""Delays refusals, so that a flood leaves the CPU to other requests.

A connection sends its next request only after the response, so delaying the response lowers the flood's rate.
"""

import asyncio
import math
import time

REFUSALS_PER_SECOND = 250
TICK_SECONDS = 1 / 16  # delays end at its multiples, because waking the event loop costs more than a refusal
MAX_DELAY_SECONDS = 4  # this also limits how many refusals wait, and hold memory, at once


class RefusalPacer:
    def __init__(self) -> None:
        self._next_slot_at = 0.0

    async def wait_for_slot(self) -> None:
        now = time.monotonic()
        delay = max(self._next_slot_at - now, 0)
        if delay <= MAX_DELAY_SECONDS:
            self._next_slot_at = now + delay + 1 / REFUSALS_PER_SECOND
            if delay:
                await asyncio.sleep(math.ceil((now + delay) / TICK_SECONDS) * TICK_SECONDS - now)
