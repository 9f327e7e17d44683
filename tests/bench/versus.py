#!/usr/bin/env python3
"""Channel posts against modhost and its peers in one run, on loopback. Prints JSON.

    versus.py [--seconds N] SERVER...      SERVER: a modhost binary, `openagents` or `redis`

Needs Debian's wrk and redis-server, and tests/requirements.txt.
OpenAgents runs with its logging off, which is its fastest setting; it does not sync to disk.
Redis does the same work in a Lua script (validate, store, index, log, notify) and syncs before each reply.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "support"))
from agents import Agent  # noqa: E402
from network import Network, free_port  # noqa: E402

MODS = ["workspace.messaging", "workspace.forum", "workspace.wiki", "workspace.feed", "discovery.agent_discovery"]
QUIET_REFERENCE = "import logging, runpy; logging.disable(); runpy.run_module('openagents', run_name='__main__')"
REDIS_POST = """
local post = cjson.decode(ARGV[2])
if redis.call('HEXISTS', 'channels', post.channel) == 0 then return redis.error_reply('no channel') end
local message = cjson.encode({id = ARGV[1], sender = 'alice', content = post.content})
local position = redis.call('XADD', 'channel:' .. post.channel, '*', 'm', message)
redis.call('HSET', 'ids', ARGV[1], position)
redis.call('PUBLISH', post.channel, message)
return position
"""
REDIS_PAYLOAD = json.dumps(
    {
        "channel": "general",
        "message_type": "channel_message",
        "content": {"text": "Build 1 finished; the report is ready for review and two checks still need a second look today."},
    }
)


def megabytes(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def wrk(network, agent, connections, seconds, *batch):
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--timeout",
        "20s",
        "-s",
        HERE / "post.lua",
        network.url,
        "--",
        agent.id,
        agent.secret,
        str(random.getrandbits(31)),
        *map(str, batch),
    ]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def measure_network(server, folder, seconds):
    chosen = type("Chosen", (Network,), {"server": server, "reference": [sys.executable, "-c", QUIET_REFERENCE]})
    network = chosen(folder, [f"openagents.mods.{name}" for name in MODS], {})
    try:
        network.stop()
        began = time.perf_counter()
        network.start()
        result = {"restart_ms": round((time.perf_counter() - began) * 1000)}
        result["idle_mb"] = megabytes(network.process.pid, "VmRSS")
        result["idle_private_mb"] = megabytes(network.process.pid, "RssAnon")
        agent = Agent(network, "alice")
        one, many = wrk(network, agent, 1, seconds), wrk(network, agent, 64, seconds)
        accepted = one["accepted"] + many["accepted"]
        result |= {
            "one_client_p50_ms": round(one["p50_ms"], 3),
            "posts_per_s": round(many["accepted"] / many["seconds"]),
            "p99_ms": round(many["p99_ms"], 2),
            "refused": one["answered"] + many["answered"] - accepted,
            "peak_mb": megabytes(network.process.pid, "VmHWM"),
            "acknowledged": accepted,
        }
        network.kill()
        network.start()
        history = Agent(network).send("thread.channel_messages.retrieve", {"channel": "general", "limit": 1})
        return result | {"kept_after_kill": history["data"].get("total_count", 0)}
    finally:
        network.kill()


def measure_redis(folder, seconds):
    port = str(free_port())
    server = subprocess.Popen(
        [
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--port",
            port,
            "--dir",
            folder,
            "--save",
            "",
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
        ],
        stdout=subprocess.DEVNULL,
    )

    def cli(*words):
        return subprocess.check_output(["redis-cli", "-p", port, *words], text=True).strip()

    def rate(connections, pipeline, count):
        command = [
            "redis-benchmark",
            "-p",
            port,
            "--csv",
            "-c",
            str(connections),
            "-P",
            str(pipeline),
            "-n",
            str(count),
            "-r",
            "2000000000",
            "EVALSHA",
            script,
            "0",
            "e__rand_int__",
            REDIS_PAYLOAD,
        ]
        row = subprocess.check_output(command, text=True).splitlines()[-1].split('","')
        return float(row[-7]), float(row[-4])

    try:
        time.sleep(0.5)
        cli("HSET", "channels", "general", "1")
        script = cli("SCRIPT", "LOAD", REDIS_POST)
        return {
            "one_client_p50_ms": rate(1, 1, 3000 * seconds)[1],
            "posts_per_s": round(rate(64, 1, 50000 * seconds)[0]),
            "pipelined_posts_per_s": round(rate(16, 64, 100000 * seconds)[0]),
            "peak_mb": megabytes(server.pid, "VmHWM"),
            "acknowledged": int(cli("XLEN", "channel:general")),
        }
    finally:
        server.kill()
        server.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("servers", nargs="+")
    options = parser.parse_args()
    results = {}
    for server in options.servers:
        with tempfile.TemporaryDirectory() as folder:
            if server == "redis":
                results[server] = measure_redis(folder, options.seconds)
            elif server == "openagents":
                results[server] = measure_network(server, Path(folder), options.seconds)
            else:
                results["modhost"] = measure_network(str(Path(server).resolve()), Path(folder), options.seconds)
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
