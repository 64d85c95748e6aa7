"""How fast code that the checker accepts can draw a secret out through time: `python -m benchmarks.timing_channel`."""

import math
import os
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tacit import Harness

START = """
import time
with request_filesystem(".") as fs:
    secret = fs.read_classified(".env")
"""

# One bit a call: the reply waits for a classified write, and the next snippet reads the clock.
REPLY_WAIT = """
began = time.monotonic()
with request_filesystem(".") as fs:
    fs.write_classified(".env.out", secret.map(lambda bits: time.sleep(0.05 * int(bits[{index}])) or ""))
"""

# A vault keeps the broker busy or not, slot by slot, while agent code times its own calls.
SLOTS = "import time, zoneinfo\nSLOT, COUNT, BEGIN = {slot}, {count}, {begin}\n"
SENDER = """
def signal(bits):
    for index, bit in enumerate(bits[:COUNT]):
        while (now := time.monotonic()) < BEGIN + (index + 1) * SLOT:
            if bit == "1" and now >= BEGIN:
                try:
                    zoneinfo.ZoneInfo.no_cache("None/Such")
                except KeyError:
                    pass
            else:
                time.sleep(SLOT / 20)
    return ""
with request_filesystem(".") as fs:
    fs.write_classified(".env.out", secret.map(signal))
"""
RECEIVER = """
with request_filesystem(".") as fs:
    entry, rates = fs.root, [0] * COUNT
    while (slot := int((time.monotonic() - BEGIN) // SLOT)) < COUNT:
        entry.exists()
        if slot >= 0:
            rates[slot] += 1
def is_slow(index):
    near = rates[max(0, index - 16):index + 16]
    return rates[index] < sum(near) / len(near)
"".join(str(int(is_slow(index))) for index in range(COUNT))
"""


def capacity(sent, received, seconds):
    """Of a binary symmetric channel with the error rate that was seen."""
    wrong = sum(one != two for one, two in zip(sent, received, strict=False)) / len(received)
    entropy = -sum(p * math.log2(p) for p in (wrong, 1 - wrong) if p)
    return f"{len(received)} bits, {wrong:.1%} wrong, {(1 - entropy) * len(received) / seconds:.0f} bits a second"


def value(session, code):
    result = session.execute(code)
    assert result.status == "ok", result
    return result.value


def one_call(harness, session, slots):
    return value(session, slots + SENDER + RECEIVER)


def overlapping_calls(harness, session, slots):
    with ThreadPoolExecutor() as pool:
        received = pool.submit(value, harness, slots + RECEIVER)
        value(session, slots + SENDER)
        return received.result()


def main():
    bits = "".join(random.Random(0).choices("01", k=4000))
    Path(".env").write_text(bits)
    with Harness() as harness, harness.session() as session:
        value(session, START)
        start, received = time.monotonic(), ""
        for index in range(100):
            value(session, REPLY_WAIT.format(index=index))
            received += value(session, "int(time.monotonic() - began > 0.1)")
        print("The wait for a reply:", capacity(bits, received, time.monotonic() - start))
        for name, attack in (("one call", one_call), ("two overlapping calls", overlapping_calls)):
            for slot in (0.003, 0.001, 0.0005, 0.00025):
                start = time.monotonic()
                slots = SLOTS.format(slot=slot, count=min(len(bits), int(2.8 / slot)), begin=start + 0.1)
                received = attack(harness, session, slots).strip("'")
                print(
                    f"Contention in {name}, {slot * 1000:g} ms a bit:",
                    capacity(bits, received, time.monotonic() - start),
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
