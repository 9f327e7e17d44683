"""What operators wait for: swaps under load, a diff, a backfill, a backup and a restore."""

import statistics
import threading
import time

from admin import Operator, counter
from api import BATCH, CONNECTIONS, running
from network import TEST_MODS, modhost
from v1 import Client
from versus import wrk

SWAPS = 100
MESSAGING = TEST_MODS.parent / "messaging.wasm"


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def pauses(swap):
    """As the server measures them: from the last event before the swap until it can take the next."""
    milliseconds = [swap(number)["pause_ms"] for number in range(SWAPS)]
    return statistics.median(milliseconds), statistics.quantiles(milliseconds, n=100, method="inclusive")[-1]


def measure(folder, seconds):
    with running(folder / "network", ["workspace.messaging", counter()]) as network:
        client, operator, loads, done = Client(network), Operator(network), [], threading.Event()

        def keep_posting():
            while not done.is_set():
                loads.append(wrk(network, client, 64, 1))

        poster = threading.Thread(target=keep_posting)
        poster.start()
        try:
            median, p99 = pauses(lambda number: operator.swap(2 - number % 2))
        finally:
            done.set()
            poster.join()
        assert all(load["accepted"] == load["answered"] for load in loads)
        wrk(network, client, CONNECTIONS, seconds, BATCH)

        diff, diff_seconds = timed(lambda: operator.post("mods/messaging/diff", MESSAGING.read_bytes(), events=50_000))
        tracker, backfill_seconds = timed(lambda: operator.post("mods", name="task_tracker", backfill="true"))
        _, backup_seconds = timed(lambda: operator.text("backup", folder / "backup"))
        stored_mb = (operator.json("status")["log"]["bytes"] + sum(each["state_bytes"] for each in operator.mods().values())) / 2**20
    restored, restore_seconds = timed(lambda: modhost("restore", folder / "backup", "--data-dir", folder / "restored"))
    assert restored.returncode == 0 and diff["replies"]["count"] == 0
    return {
        "swap_pause_p50_ms": median,
        "swap_pause_p99_ms": p99,
        "diff_events_per_s": round(diff["events"] / diff_seconds),
        "backfill_events_per_s": round(tracker["backfilled_events"] / backfill_seconds),
        "backup_mb_per_s": round(stored_mb / backup_seconds),
        "restore_mb_per_s": round(stored_mb / restore_seconds),
    }
