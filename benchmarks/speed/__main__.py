"""Tacit beside Monty and plain CPython, interleaved in one run: `python -m benchmarks.speed [ROW ...]`."""

import argparse
import os
import platform
import tempfile
from importlib.metadata import version

from benchmarks.speed import calls, processes, scaling

GROUPS = {
    "fresh": calls.fresh,
    "session": calls.session,
    "typical": calls.typical,
    "host": calls.host_calls,
    "compute": calls.compute,
    "classified": calls.classified,
    "run": processes.run,
    "serve": processes.serve,
    "memory": processes.memory,
    "grep": scaling.grep,
    "scaling": scaling.tenfold,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="ROW", help=f"any of: {', '.join(GROUPS)}")
    chosen = parser.parse_args().groups or GROUPS
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, ", end="")
    print(f"Monty {version('pydantic-monty')}, load {os.getloadavg()[0]:.1f}\n")
    print("| Work | Tacit | Beside | Ratio | Target |\n|---|---|---|---|---|")
    for name in chosen:
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as state:
            os.environ["XDG_STATE_HOME"] = state  # the history of these runs is not the user's
            os.chdir(scratch)
            for row in GROUPS[name]():
                print(row, flush=True)


if __name__ == "__main__":
    main()
