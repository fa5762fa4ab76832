"""The cases of the jobs suite that read files: a word count, a sort, and a join of tables."""

import contextlib
import functools
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import BENCH, BenchError, spark, workloads
from .processes import DEADLINE_SECONDS, Command, Running, build, start, timed
from .results import Case, Contests, Results

WORDCOUNT = Case("wordcount", "s", "lower")
SORT = Case("sort", "s", "lower")
ETL = Case("etl", "s", "lower")

CONTESTS: Contests = {
    WORDCOUNT: ["rolag", "spark", "timely", "timely-fused"],
    SORT: ["rolag", "spark"],
    ETL: ["rolag", "spark", "duckdb"],
}

WORKLOADS = {WORDCOUNT: workloads.zipf_text, SORT: workloads.random_lines, ETL: workloads.tables}
ROLAG_SETTINGS = {"spark.master": spark.MASTER, "spark.executor.memory": "1g"}
# Like Spark's 16, they are enough for each to be sorted in a task's memory.
SORT_PARTITIONS = 32
TIMELY_FORMS = {"timely": "steps", "timely-fused": "fused"}
# Every form is measured, and the one with the best median is reported.
SPARK_FORMS = {
    WORDCOUNT: ["rdd", "dataframe"],
    SORT: ["dataframe"],
    ETL: ["broadcast", "shuffle_hash"],
}
SPARK_WARM_UPS = {WORDCOUNT: 2, SORT: 1, ETL: 2}

# Given its input and a folder to make, it returns its seconds and what it printed.
Job = Callable[[Path, Path], tuple[float, str]]


@dataclass(frozen=True)
class Entry:
    case: Case
    system: str
    job: Job
    form: str = ""


@contextlib.contextmanager
def prepared(
    results: Results, scratch: Path, peer: spark.Spark | None
) -> Iterator[Callable[[], None]]:
    """Yields a function that measures each wanted case and system once."""
    cases = [case for case in CONTESTS if results.wanted.get(case)]
    inputs = {case: WORKLOADS[case](scratch / case.name) for case in cases}

    def seconds_of(entry: Entry) -> float:
        workload, output = inputs[entry.case], scratch / "output"
        # No job pays for what an earlier one left unwritten.
        os.sync()
        seconds, printed = entry.job(workload.input, output)
        try:
            workload.check(printed, output)
        except BenchError as error:
            raise BenchError(f"{entry.system} is wrong in {entry.case.name}: {error}") from error
        shutil.rmtree(output, ignore_errors=True)
        return seconds

    with contextlib.ExitStack() as stack:
        running = None
        if peer and results.wants("spark", *CONTESTS):
            running = stack.enter_context(_spark_session(results, peer))
        entries = [
            entry
            for case in cases
            for system in results.wanted[case]
            for entry in _entries(case, system, running)
        ]
        for entry in entries:
            if entry.system == "spark":
                print(f"bench: warming spark up: {entry.case.name} {entry.form}", file=sys.stderr)
                for _ in range(SPARK_WARM_UPS[entry.case]):
                    seconds_of(entry)

        def measure() -> None:
            for entry in entries:
                results.add(entry.case, entry.system, seconds_of(entry), entry.form)

        yield measure


@contextlib.contextmanager
def _spark_session(results: Results, peer: spark.Spark) -> Iterator[Running]:
    warehouse = f"--conf=spark.sql.warehouse.dir={peer.scratch}/warehouse"
    command = peer.submit("Data", *spark.LOCAL_CLUSTER, "--driver-memory=2g", warehouse)
    with start(command, peer.env, (results.runs + 1) * DEADLINE_SECONDS) as running:
        running.line()
        yield running
        running.finish()


def _entries(case: Case, system: str, session: Running | None) -> Iterator[Entry]:
    if system == "spark":
        assert session
        for form in SPARK_FORMS[case]:
            yield Entry(case, system, functools.partial(_run_spark, session, case, form), form)
    elif system == "rolag":
        yield Entry(case, system, functools.partial(_run_rolag, build(), case))
    elif system == "duckdb":
        yield Entry(case, system, _run_duckdb)
    else:
        command = [build(BENCH / "timely", []) / "bench-timely", TIMELY_FORMS[system]]
        yield Entry(case, system, functools.partial(_run_timely, command))


def _run_rolag(built: Path, case: Case, source: Path, output: Path) -> tuple[float, str]:
    commands: dict[Case, Command] = {
        WORDCOUNT: [built / "examples/wordcount", source],
        SORT: [built / "examples/sort", source, output, str(SORT_PARTITIONS)],
        ETL: [built / "bench-etl", source, output],
    }
    return timed(commands[case], {"ROLAG_CONF": json.dumps(ROLAG_SETTINGS)})


def _run_spark(
    session: Running, case: Case, form: str, source: Path, output: Path
) -> tuple[float, str]:
    seconds, _, printed = session.ask(f"{case.name}\t{form}\t{source}\t{output}").partition(" ")
    return float(seconds), printed


def _run_duckdb(source: Path, output: Path) -> tuple[float, str]:
    return float(timed([*workloads.etl_script("run"), source, output])[1]), ""


def _run_timely(command: Command, source: Path, _: Path) -> tuple[float, str]:
    return timed([*command, source])
