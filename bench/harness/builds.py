"""What a program pays for rolag before it runs: its first build, and the size of its binary."""

import os
import re
import resource
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from . import BENCH, ROOT, BenchError
from .processes import build
from .results import Case, Contests, Results

RPC_BUILD = Case("build-rpc-program", "CPU s", "lower")
JOB_BUILD = Case("build-job-program", "CPU s", "lower")
PI_SIZE = Case("pi-size", "MiB", "lower")
CONTESTS: Contests = {
    RPC_BUILD: ("rolag", "rolag-tls-files", "tarpc"),
    JOB_BUILD: ("rolag",),
    PI_SIZE: ("rolag", "rolag-stripped"),
}


@dataclass(frozen=True)
class Program:
    """A crate as a new user makes it."""

    source: str
    # The arguments of each `cargo add`.
    dependencies: list[list[str]]
    lock: Path

    @classmethod
    def of_page(cls, page: Path, crate: Path, *flags: str) -> Self:
        """The first program of `page`, which depends on `crate` with these flags."""
        text = page.read_text()
        local = shlex.join(["--path", str(crate), *flags])
        lines = re.findall(r"^cargo add ([^#\n]*)", text, re.MULTILINE)
        source = re.findall(r"^```rust.*?\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[0]
        dependencies = [shlex.split(line.replace("--git URL", local)) for line in lines]
        return cls(source, dependencies, ROOT / "Cargo.lock")


def run(results: Results) -> None:
    programs = _programs()
    for _ in results.rounds():
        for (case, system), program in programs.items():
            if results.wants(system, case):
                results.add(case, system, _cold_build(program))
        if any(results.wants(system, PI_SIZE) for system in CONTESTS[PI_SIZE]):
            _weigh(results, build() / "examples/pi")


def _programs() -> dict[tuple[Case, str], Program]:
    rpc, job = (ROOT / "rpc/README.md", ROOT / "rpc"), (ROOT / "README.md", ROOT / "rolag")
    tarpc = [
        ["tarpc@0.38", "--features", "serde-transport-bincode,tcp,tokio1"],
        ["tokio", "--features", "macros,rt"],
        ["futures", "--no-default-features"],
    ]
    hello = (BENCH / "rpc/src/bin/tarpc_hello.rs").read_text()
    return {
        (RPC_BUILD, "rolag"): Program.of_page(*rpc),
        (RPC_BUILD, "rolag-tls-files"): Program.of_page(*rpc, "--features=tls,files"),
        (RPC_BUILD, "tarpc"): Program(hello, tarpc, BENCH / "rpc/Cargo.lock"),
        (JOB_BUILD, "rolag"): Program.of_page(*job),
    }


def _cold_build(program: Program) -> float:
    """Downloads do not count."""
    with tempfile.TemporaryDirectory() as scratch:
        crate = Path(scratch)
        _cargo(crate, "init", "--vcs", "none", "--name", "program")
        (crate / "src/main.rs").write_text(program.source)
        shutil.copy(program.lock, crate)
        for arguments in program.dependencies:
            _cargo(crate, "add", *arguments)
        _cargo(crate, "fetch")
        before = _cpu_seconds_of_children()
        _cargo(crate, "build", "--offline", "--target-dir", "target")
        return _cpu_seconds_of_children() - before


def _weigh(results: Results, binary: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        stripped = Path(scratch) / binary.name
        subprocess.run(["strip", "-o", stripped, binary], check=True)
        for system, file in [("rolag", binary), ("rolag-stripped", stripped)]:
            results.add_if_wanted(PI_SIZE, system, file.stat().st_size / 2**20)


def _cargo(crate: Path, command: str, *arguments: str) -> None:
    # A compiler cache would make the build warm.
    env = {**os.environ, "RUSTC_WRAPPER": ""}
    words = ["cargo", command, "--quiet", *arguments]
    if subprocess.run(words, cwd=crate, env=env, check=False).returncode:
        raise BenchError(f"{shlex.join(words)} failed")


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
