"""An external merge sort, so that a log of any size and order is replayed in time order with bounded memory."""

import heapq
import pickle
from collections.abc import Iterable, Iterator
from itertools import batched, islice, pairwise, starmap
from operator import gt, itemgetter, lt
from tempfile import TemporaryFile
from typing import IO

from sentinel.replay.access_log import Request

RUN_LENGTH = 200_000  # requests sorted in memory at once
BLOCK_LENGTH = 500  # requests of each run held in memory during the merge

_get_time = itemgetter(0)


def sort_by_time(requests: Iterable[Request]) -> Iterator[Request]:
    """Yield `requests` in time order. Those with equal times keep the order in which the server logged them."""
    iterator = iter(requests)
    run = _read_sorted_run(iterator)
    if len(run) < RUN_LENGTH:
        yield from run
        return
    with TemporaryFile() as file:
        stored_runs = []
        while len(run) == RUN_LENGTH:
            start_offset = file.tell()
            for block in batched(run, BLOCK_LENGTH, strict=False):
                pickle.dump(block, file)
            stored_runs.append(_load_run(file, start_offset, file.tell()))
            run.clear()
            run = _read_sorted_run(iterator)
        yield from heapq.merge(*stored_runs, run, key=_get_time)


def _read_sorted_run(requests: Iterator[Request]) -> list[Request]:
    run = list(islice(requests, RUN_LENGTH))
    times = list(map(_get_time, run))
    if sum(starmap(gt, pairwise(times))) > sum(starmap(lt, pairwise(times))):
        run.reverse()  # the log is newest first, so requests with equal times are reversed too
    run.sort(key=_get_time)
    return run


def _load_run(file: IO[bytes], offset: int, end_offset: int) -> Iterator[Request]:
    while offset < end_offset:
        file.seek(offset)
        block = pickle.load(file)
        offset = file.tell()
        yield from block
