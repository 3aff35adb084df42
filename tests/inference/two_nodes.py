"""Predicts on a Ray cluster of two nodes on loopback, and kills one of its workers midway."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

import ray
from ray.cluster_utils import Cluster

import duskdet

images, model, out = map(Path, sys.argv[1:])
cluster = Cluster()
cluster.add_node(num_cpus=1, include_dashboard=False, node_ip_address="127.0.0.1", object_store_memory=200 << 20)
cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", object_store_memory=200 << 20)
killed = []


def kill_a_worker():
    while len(list(out.glob("drawn/*.jpg"))) < 20:
        time.sleep(0.01)
    actors = ray._private.state.actors().values()
    killed.append(
        next(actor["Pid"] for actor in actors if "Worker" in actor["ActorClassName"] and actor["State"] == "ALIVE")
    )
    os.kill(killed[0], signal.SIGKILL)


try:
    threading.Thread(target=kill_a_worker, daemon=True).start()
    duskdet.predict(stacked=images, model=model, out=out / "cluster.jsonl", draw=out / "drawn", cluster=cluster.address)
    print(f"{len(cluster.list_all_nodes())} nodes, {len(killed)} killed")
finally:
    cluster.shutdown()
