"""The long run of generated programs: `python -m benchmarks.generated_programs`. It fails if any property does."""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.evidence.programs.judge import UNSURE, VIOLATIONS, Judge, tally
from tests.evidence.programs.writer import Program, generate

_BATCH = 250
NEEDLESS = "rejected though clean"


def judge_shard(programs: list[Program]) -> list[set[str]]:
    findings = []
    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state  # the programs' history is not the user's
        os.chdir(root)
        with contextlib.closing(Judge(Path(root).resolve())) as judge:
            for start in range(0, len(programs), _BATCH):
                batch = programs[start : start + _BATCH]
                findings += judge.judge_all(batch)
                for program, found in zip(batch, findings[start:], strict=True):
                    if broken := found.intersection(VIOLATIONS):
                        print(f"# {', '.join(broken)}\n{program}\n", flush=True)
                print(f"{len(findings)} of a shard's {len(programs)}", file=sys.stderr)
    return findings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=20_000, help="different programs, over all shards")
    parser.add_argument("--shards", type=int, default=4, help="processes, each with a seed of its own")
    parser.add_argument("--seed", type=int, default=1, help="the first shard's")
    options = parser.parse_args()
    start, taken, shards = time.monotonic(), set(), []
    for number in range(options.shards):
        shards.append(generate(options.seed + number, len(range(number, options.programs, options.shards)), taken))
        taken.update(shards[-1])
    with ProcessPoolExecutor(options.shards) as pool:
        findings = [found for shard in pool.map(judge_shard, shards) for found in shard]
    counts, decided = tally(findings), tally(found for found in findings if UNSURE not in found)
    for name in (*(name for name, _ in counts.most_common() if name not in VIOLATIONS), *VIOLATIONS):
        print(f"{counts[name]:7,} {counts[name] / counts['programs']:7.1%}  {name}")
    print(f"{decided[NEEDLESS]:7,} {decided[NEEDLESS] / decided['programs']:7.1%}  {NEEDLESS}, of those not {UNSURE}")
    print(f"{time.monotonic() - start:.0f} s")
    return any(counts[name] for name in VIOLATIONS)


if __name__ == "__main__":
    sys.exit(main())
