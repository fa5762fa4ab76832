"""The RPC layer beside raw TCP and other RPC systems, between processes on loopback."""

import contextlib
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import BENCH, spark
from .processes import DEADLINE_SECONDS, Running, build, pinned, start
from .results import Case, Contests, Results

LATENCY = Case("ask-latency", "us", "lower")
ENCRYPTED = Case("bulk-encrypted", "MB/s", "higher")
GROUP = Case("ask-group", "group asks/s", "higher")
LOCAL_ASK = Case("local-ask", "asks/s", "higher")

OURS = ["rolag", "rolag-encrypted"]
ASKERS = [*OURS, "tcp", "protosocket", "tarpc", "ractor", "tonic", "spark"]
CONTESTS: Contests = {
    LATENCY: ASKERS,
    Case("ask-throughput", "asks/s", "higher"): ASKERS,
    Case("ask-struct", "asks/s", "higher"): ["rolag", "protosocket", "tarpc"],
    Case("send-throughput", "messages/s", "higher"): [*OURS, "tcp", "ractor", "spark"],
    Case("bulk", "MB/s", "higher"): ASKERS,
    Case("bulk-vec", "MB/s", "higher"): ["rolag", "tcp"],
    ENCRYPTED: ["rolag", "tls"],
    Case("stream-items", "items/s", "higher"): ["rolag", "tonic", "remoc"],
    Case("stream-bytes", "MB/s", "higher"): ["rolag", "tcp"],
    GROUP: ["rolag", "rolag-loop"],
    LOCAL_ASK: ["rolag", "ractor", "kameo"],
}

# The server processes of the cases that have another number than one.
SERVERS = {GROUP: 4, LOCAL_ASK: 0}
# The systems that are cargo features of bench-rpc.
FEATURES = ["kameo", "protosocket", "ractor", "remoc", "tarpc", "tls", "tonic"]

# The runtime of `#[tokio::main]`. Its figures also go under the case's plain name.
HEADLINE = "multi-threaded"
# Each runtime, and what it adds to a case's name.
RUNTIMES = {HEADLINE: "-mt", "single-threaded": "-st"}

# Otherwise glibc gives each large buffer back to the kernel, and page faults decide `bulk`.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}

# Across cores, a round trip mostly measures how long an idle core takes to wake.
ONE_CORE = min(os.sched_getaffinity(0))

# Before the first run, Spark goes round its cases for this long, so that the JVM compiles them.
SPARK_WARM_UP_STEPS = 16
SPARK_WARM_UP_SECONDS = 3.0
SPARK_SETTLING_SECONDS = 0.5
SPARK_TIMED_SECONDS = 2.0


@dataclass(frozen=True)
class SparkPair:
    """Two JVMs that stay up, idle, while the other systems are measured."""

    server: Running
    client: Running

    def measure(self, case: Case) -> str:
        pids = [self.server.process.pid, self.client.process.pid] if case == LATENCY else []
        with pinned(pids, ONE_CORE):
            self.client.ask(f"{case.name} {SPARK_SETTLING_SECONDS}")
            return self.client.ask(f"{case.name} {SPARK_TIMED_SECONDS}")


def run(results: Results) -> None:
    features = [name for name in FEATURES if results.wants(name)]
    features += ["tls"] if ENCRYPTED in results.wanted else []
    options = ["--bin=bench-rpc", f"--features={','.join(features)}"]
    program = build(BENCH / "rpc", options) / "bench-rpc"
    with _warm_spark(results) if results.wants("spark") else contextlib.nullcontext() as jvms:
        for _ in results.rounds():
            for case, systems in results.wanted.items():
                for runtime, system in itertools.product(RUNTIMES, systems):
                    if system != "spark":
                        _measure_system(results, program, runtime, case, system)
                    elif jvms and runtime == HEADLINE:
                        results.add_with_tail(case, system, jvms.measure(case))


def _setups(case: Case, system: str) -> list[str]:
    """bench-rpc's names for the ways in which `system` can be set up."""
    if system == "tarpc":
        return ["tarpc", "tarpc-inline"]
    if system == "tls":
        return ["tls-aws-lc", "tls-ring"]
    return ["rolag-aws-lc", "rolag-encrypted"] if case == ENCRYPTED else [system]


def _measure_system(results: Results, program: Path, runtime: str, case: Case, system: str) -> None:
    """The first round tries every setup, and the others repeat the best."""
    variant = case.suffixed(RUNTIMES[runtime])
    best = results.best_setup(variant, system)
    for setup in [best] if best else _setups(case, system):
        figures = _measure(program, setup, runtime, case)
        for name in [case, variant] if runtime == HEADLINE else [variant]:
            results.add_with_tail(name, system, figures, setup)


def _measure(program: Path, setup: str, runtime: str, case: Case) -> str:
    one_core = ["taskset", "--cpu-list", str(ONE_CORE)] if case == LATENCY else []
    command = [*one_core, program, setup, runtime, case.name]
    with contextlib.ExitStack() as stack:
        servers = (start([*command, "--serve"], ALLOCATOR) for _ in range(SERVERS.get(case, 1)))
        ports = [stack.enter_context(server).line() for server in servers]
        return stack.enter_context(start([*command, *ports], ALLOCATOR)).finish()


@contextlib.contextmanager
def _warm_spark(results: Results) -> Iterator[SparkPair]:
    with tempfile.TemporaryDirectory(prefix="rolag-bench-") as scratch:
        peer, lifetime = spark.prepare(Path(scratch)), results.runs * DEADLINE_SECONDS
        with (
            start(peer.java("Rpc"), peer.env, lifetime) as server,
            start([*peer.java("Rpc"), server.line()], peer.env, lifetime) as client,
        ):
            print("bench: warming Spark up", file=sys.stderr)
            cases = [case for case in results.wanted if results.wants("spark", case)]
            for case in itertools.islice(itertools.cycle(cases), SPARK_WARM_UP_STEPS):
                client.ask(f"{case.name} {SPARK_WARM_UP_SECONDS}")
            yield SparkPair(server, client)
