"""Make a run in another process, and stop it if it takes too long or too much memory.

This uses ``subprocess``, since a Dask worker is a daemon and may not use ``multiprocessing``.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import Any

import numpy as np
import psutil

from convexadapt.solving.comparison.measure import Row

POLL_SECONDS = 0.02
START_SECONDS = 300.0
MOST_GROWTH = 50e6  # a worker that has kept more bytes would inflate the next row's peak

_idle: "SimpleQueue[_Worker]" = SimpleQueue()


class _RunStoppedError(Exception):
    """Its arguments are the row's status and reason."""


def run_isolated(name: str, arguments: tuple[Any, ...], seconds: float, gigabytes: float) -> Row:
    """The row from ``measure.<name>(*arguments)``, or one that says why there is none."""
    try:
        worker = _idle.get_nowait()
    except Empty:
        worker = _Worker()
    reusable = False
    try:
        row = worker.call((name, arguments), seconds, gigabytes)
        reusable = worker.resident() <= worker.resting + MOST_GROWTH
    except _RunStoppedError as stopped:
        row = dict(zip(("status", "reason"), stopped.args, strict=True))
    finally:
        if reusable:
            _idle.put(worker)
        else:
            worker.close()
    return row | {"peak_gb": max(row.get("peak_gb", 0), worker.peak / 1e9)}


def close_idle_workers() -> None:
    with suppress(Empty):
        while True:
            _idle.get_nowait().close()


class _Worker:
    def __init__(self) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the worker)
        self.process = psutil.Popen(
            [sys.executable, "-P", "-m", "convexadapt.solving.comparison.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        self.reader = ThreadPoolExecutor(1)
        self.resting = self.peak = 0

    def call(self, message: Any, seconds: float, gigabytes: float) -> Row:
        if not self.resting:
            self._reply(START_SECONDS, np.inf)
            self.resting = self.resident()
        self.peak = self.resident()
        with suppress(OSError):  # if it has died, the reply says how
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()
        return self._reply(seconds, gigabytes)

    def resident(self) -> int:
        try:
            return int(self.process.memory_info().rss)
        except psutil.Error:
            return 0

    def close(self) -> None:
        with suppress(psutil.Error):
            self.process.kill()
        self.process.wait()
        self.reader.shutdown()
        for stream in (self.process.stdin, self.process.stdout, self.log):
            with suppress(OSError):
                stream.close()

    def _reply(self, seconds: float, gigabytes: float) -> Row:
        deadline = perf_counter() + seconds
        reply = self.reader.submit(pickle.load, self.process.stdout)
        while not wait([reply], POLL_SECONDS).done:
            self.peak = max(self.peak, self.resident())
            if self.peak > 1e9 * gigabytes:
                raise _RunStoppedError("memory limit", f"it was stopped past {gigabytes:g} GB")
            if perf_counter() > deadline:
                raise _RunStoppedError("time limit", f"it was stopped after {seconds:g} s")
        if reply.exception() is None:
            return reply.result()
        code = self.process.wait()
        self.log.seek(0)
        last_words = self.log.read().decode(errors="replace").strip().splitlines()[-1:]
        raise _RunStoppedError("crashed", ": ".join([f"it exited with {int(code)}", *last_words]))
