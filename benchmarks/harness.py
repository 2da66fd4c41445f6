"""What the benchmarks share: the peers' environment, seeded data, and timing in fresh processes."""

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = HERE / ".data"
LINMOD = str(Path(sys.executable).with_name("linmod"))
RSCRIPT = shutil.which("Rscript")


def peers_python():
    """An environment of the peers' own, so that they neither help nor hinder linmod's."""
    folder = HERE / ".peers"
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [python, "-m", "pip", "install", "-q", "-r", HERE / "peers.txt"]
        subprocess.run(install, check=True)  # pip compiles their bytecode
        (folder / "ready").touch()
    compileall.compile_dir(HERE.parent / "src", quiet=1)
    return str(python)


def data_file(name):
    """Made in another process, so that this one stays small: a child's peak memory starts at it."""
    path = DATA / name
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        subprocess.run([sys.executable, HERE / "generate.py", path], check=True)
    return str(path)


def whole_process(command):
    """Seconds and peak megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"Failed: {command}")
    return time.perf_counter() - began, usage.ru_maxrss / 1000


def alternating(commands, rounds):
    """Median seconds and megabytes of each, after a warm-up; taking turns shares any drift."""
    runs = [[whole_process(command) for command in commands] for _ in range(rounds + 1)][1:]
    return [
        tuple(map(statistics.median, zip(*own, strict=True))) for own in zip(*runs, strict=True)
    ]


def self_timed(command):
    """A contender that loads its data, warms up, and prints its median seconds."""
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(output.split()[-1])


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
