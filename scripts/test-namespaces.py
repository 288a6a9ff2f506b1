#!/usr/bin/env python3
"""Trains on four ranks in four network namespaces, each with its own host name and address, joined by a bridge.

Checks that they give one process's weights, that the job ends when a rank is killed or its link is cut, and that it
then resumes. Needs root and iproute2, and exits with status 77 without them. The machine's own network is not touched.
"""

import argparse
import array
import contextlib
import json
import os
import pathlib
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

RANKS = 4
SKIPPED = 77
NETWORK = "10.77.0"
PREFIX = f"gyre-{os.getpid()}"
HUB = f"{PREFIX}-hub"
TOLERANCE = 1e-5

# Stands in for ssh: the last part of the address names the namespace.
AGENT = f"""#!/bin/sh
name={PREFIX}-${{1##*.}}
shift
exec ip netns exec "$name" unshare --uts sh -c "hostname $name; $*"
"""

# The table is large enough for a sparse gradient, and the dense layers for two buckets. The last batch has three rows.
CONFIG = {
    "data": {"type": "jsonl", "train": "rows.jsonl", "categories": ["input"], "batch_size": 10},
    "model": [
        {"type": "embedding", "size": 8, "classes": 3000},
        {"type": "dropout", "rate": 0.1},
        {"type": "batch_norm"},
        {"type": "gru", "size": 8, "output": "last"},
        {"type": "dense", "size": 512, "activation": "tanh"},
        {"type": "dense", "size": 512, "activation": "tanh"},
        "dense",
    ],
    "loss": "mse",
    "train": {"optimizer": {"type": "sgd", "learning_rate": 0.01, "momentum": 0.5}, "clip_norm": 1},
}


def ip(*words: str) -> str:
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


def processes_in(namespace: str) -> list[int]:
    return [int(word) for word in ip("netns", "pids", namespace).split()]


def kill_all_in(namespace: str) -> None:
    for process in processes_in(namespace):
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


def may_make_namespaces() -> bool:
    if not shutil.which("ip") or subprocess.run(["unshare", "--uts", "true"], capture_output=True).returncode != 0:
        return False
    try:
        ip("netns", "add", HUB)
    except subprocess.CalledProcessError:
        return False
    ip("netns", "delete", HUB)
    return True


@contextlib.contextmanager
def network() -> Iterator[None]:
    """The launcher runs in the hub, and rank r in the namespace whose address ends in r + 1."""
    with contextlib.ExitStack() as undo:
        for name in [HUB, *(f"{PREFIX}-{host}" for host in range(1, RANKS + 1))]:
            ip("netns", "add", name)
            undo.callback(ip, "netns", "delete", name)
            undo.callback(kill_all_in, name)
            ip("-n", name, "link", "set", "lo", "up")
        ip("-n", HUB, "link", "add", "eth0", "up", "type", "bridge")
        ip("-n", HUB, "address", "add", f"{NETWORK}.254/24", "dev", "eth0")
        for host in range(1, RANKS + 1):
            name = f"{PREFIX}-{host}"
            ip("-n", HUB, "link", "add", f"port{host}", "type", "veth", "peer", "name", "eth0", "netns", name)
            ip("-n", HUB, "link", "set", f"port{host}", "master", "eth0", "up")
            ip("-n", name, "address", "add", f"{NETWORK}.{host}/24", "dev", "eth0")
            ip("-n", name, "link", "set", "eth0", "up")
        yield


class Trial:
    def __init__(self, folder: pathlib.Path, gyre: str, mpiexec: str) -> None:
        self.folder = folder
        self.gyre = gyre
        self.log = folder / "log"
        draws = random.Random(1)
        rows = [[draws.randrange(200) for _ in range(draws.randint(2, 6))] for _ in range(43)]
        lines = [json.dumps({"input": row, "target": sum(row) / 600 + 0.001}) for row in rows]
        (folder / "rows.jsonl").write_text("\n".join(lines))
        (folder / "config.json").write_text(json.dumps(CONFIG))
        agent = folder / "agent"
        agent.write_text(AGENT)
        agent.chmod(0o700)

        hosts = ",".join(f"{NETWORK}.{host}" for host in range(1, RANKS + 1))
        if "HYDRA" in subprocess.run([mpiexec, "--version"], check=True, capture_output=True, text=True).stdout:
            options = ["-launcher", "rsh", "-launcher-exec", str(agent), "-hosts", hosts, "-iface", "eth0"]
            options += ["-genv", "UCX_TLS", "tcp,self", "-genv", "UCX_NET_DEVICES", "eth0"]
        else:
            options = ["--allow-run-as-root", "--bind-to", "none", "--host", hosts, "-x", "GYRE_RANK_TIMEOUT"]
            options += ["--mca", "plm_rsh_agent", str(agent), "--mca", "plm_rsh_no_tree_spawn", "1"]
            options += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "routed", "direct"]
            # Open MPI leaks, from modules that are unloaded before a suppression could name them.
            options += ["-x", "LSAN_OPTIONS=detect_leaks=0"]
        self.launcher = ["ip", "netns", "exec", HUB, mpiexec, *options, "-n", str(RANKS)]

    def start(self, run: str, epochs: int, *, ranks: bool, timeout: int = 30) -> subprocess.Popen[bytes]:
        command = [self.gyre, "train", str(self.folder / "config.json"), "--out", str(self.folder / run), "--resume"]
        command += ["--threads", "1", "--set", f"train.epochs={epochs}"]
        with self.log.open("w") as log:
            return subprocess.Popen(
                [*self.launcher, *command] if ranks else command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, "GYRE_RANK_TIMEOUT": str(timeout)},
            )

    def require(self, condition: bool, fault: str) -> None:
        if not condition:
            sys.exit(f"{self.log.read_text()}\n{fault}")

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            self.require(time.monotonic() < deadline, f"Waited in vain until {what}")
            time.sleep(0.02)

    def train(self, run: str, epochs: int, *, ranks: bool) -> None:
        self.require(self.start(run, epochs, ranks=ranks).wait(timeout=300) == 0, f"The run {run} failed")

    def checkpoint(self, run: str) -> tuple[int, dict[str, "array.array[float]"]]:
        """The epochs that are done, and the float32 tensors."""
        content = (self.folder / run / "checkpoint.safetensors").read_bytes()
        start = 8 + int.from_bytes(content[:8], "little")
        header = json.loads(content[8:start])
        epochs = json.loads(header.pop("__metadata__")["state"])["epoch"]
        spans = {name: entry["data_offsets"] for name, entry in header.items() if entry["dtype"] == "F32"}
        return epochs, {name: array.array("f", content[start + a : start + b]) for name, (a, b) in spans.items()}

    def compare_with_one_process(self, run: str, epochs: int) -> None:
        self.train(f"{run}.alone", epochs, ranks=False)
        ours, alone = self.checkpoint(run)[1], self.checkpoint(f"{run}.alone")[1]
        self.require(ours.keys() == alone.keys(), "The checkpoints hold other tensors")
        differences = [abs(a - b) for name in alone for a, b in zip(ours[name], alone[name], strict=True)]
        print(f"{run}: after {epochs} epochs, at most {max(differences):.1e} from one process")
        self.require(all(difference <= TOLERANCE for difference in differences), "That is more than rounding")

    def interrupt(self, run: str, timeout: int, fault: Callable[[], object]) -> subprocess.Popen[bytes]:
        job = self.start(run, 100000, ranks=True, timeout=timeout)
        saved = self.folder / run / "checkpoint.safetensors"
        self.wait_until(lambda: saved.exists() or job.poll() is not None, "a checkpoint was written")
        self.require(job.poll() is None, "The job ended by itself")
        fault()
        begin = time.monotonic()
        self.wait_until(lambda: not self.ranks_on(1, 2, 4), "the other ranks ended")
        print(f"{run}: the other ranks ended after {time.monotonic() - begin:.1f} s")
        return job

    def resume(self, run: str) -> None:
        epochs = self.checkpoint(run)[0] + 1
        self.train(run, epochs, ranks=True)
        self.require("resuming after step" in self.log.read_text(), "The run did not resume")
        self.compare_with_one_process(run, epochs)

    def ranks_on(self, *hosts: int) -> list[int]:
        ranks = []
        for host in hosts:
            for process in processes_in(f"{PREFIX}-{host}"):
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    if os.path.samefile(f"/proc/{process}/exe", self.gyre):
                        ranks.append(process)
        return ranks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gyre", default=str(pathlib.Path(__file__).resolve().parent.parent / "build/bin/gyre"))
    parser.add_argument("--mpiexec", default="mpiexec", help="Open MPI 4's or MPICH's, whichever Gyre was built with")
    args = parser.parse_args()
    if not may_make_namespaces():
        print("Skipped: this needs iproute2 and the right to make namespaces")
        sys.exit(SKIPPED)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated"))

    with tempfile.TemporaryDirectory() as folder, network():
        trial = Trial(pathlib.Path(folder), os.path.abspath(args.gyre), args.mpiexec)
        trial.train("whole", 3, ranks=True)
        trial.compare_with_one_process("whole", 3)

        job = trial.interrupt("killed", 30, lambda: os.kill(trial.ranks_on(3)[0], signal.SIGKILL))
        trial.require(job.wait(timeout=60) != 0, "The launcher reports no failure")
        trial.resume("killed")

        # The launcher learns nothing of this, as when a machine loses its power.
        job = trial.interrupt("cut", 4, lambda: ip("-n", HUB, "link", "set", "port3", "down"))
        trial.wait_until(lambda: "lost contact with another rank" in trial.log.read_text(), "a rank said why")
        ip("-n", HUB, "link", "set", "port3", "up")
        kill_all_in(f"{PREFIX}-3")
        trial.require(job.wait(timeout=60) != 0, "The launcher reports no failure")
        trial.resume("cut")


if __name__ == "__main__":
    main()
