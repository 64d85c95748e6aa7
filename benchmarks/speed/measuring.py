import statistics
import time
from dataclasses import dataclass


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(rounds, *contenders, measure=timed):
    """Each one's median over the rounds, after one round to warm up. They take turns, so drift hits all alike."""
    samples = [[measure(contender) for contender in contenders] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*samples[1:], strict=True)]


def ok(result):
    if result.status != "ok":
        raise RuntimeError(result)
    return result


def seconds(value):
    return f"{value * 1e6:.0f} µs" if value < 1e-3 else f"{value * 1e3:.{1 if value < 0.1 else 0}f} ms"


def megabytes(value):
    return f"{value / 1e6:.1f} MB"


@dataclass
class Row:
    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    unit: object = seconds

    def __str__(self):
        ratio = self.ours / self.theirs
        target = (
            "none" if self.target is None else f"{self.target:g}, {'met' if ratio <= self.target else '**missed**'}"
        )
        return (
            f"| {self.work} | {self.unit(self.ours)} | {self.peer}: {self.unit(self.theirs)} | {ratio:.2f} | {target} |"
        )
