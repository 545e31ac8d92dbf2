"""Kill a training job at random moments, and check that it ends with the weights of one that was left alone.

    python scripts/soak.py              # starts on 2 processes and goes on with 1, 2 or 3; dropout off
    python scripts/soak.py --dropout    # always 2 processes; dropout on; equal to the last bit

The model has sharded tables, a network and mined negatives. Each attempt repeats the same command, and one
of its processes gets SIGKILL: at some time in a step, during start-up, or between two file operations of a
save. A kill counts as during a save only if the half-written folder is found afterwards.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.faults import MINING, NETWORK, assert_same_run, checkpoints, faults, tensors
from tests.jobs import Job
from tests.launch import launch
from tests.toy import write_toy

STEPS_PER_KILL = 8
ROUNDING = 1e-3  # Relative and absolute. One step that is lost or taken twice moves weights by about 0.05.


def plan(kills: int, change_processes: bool, draw: random.Random) -> list[tuple[int, dict[str, Any]]]:
    """Each attempt's number of processes and its `tests.faults.Fault`, in a stretch of steps of its own."""
    attempts, processes = [], 2
    for number in range(kills):
        latest = (number + 1) * STEPS_PER_KILL
        moment: dict[str, Any] = {"step": latest - draw.randint(4, 7), "latest": latest}
        if number == kills - 1:
            moment |= {"writing": "model.partial", "count": draw.randint(2, 30), "latest": None}
        elif number % 3 == 0:
            moment |= {"writing": "partial-step", "count": draw.randint(1, 40)}
        elif number % 9 == 1:
            moment |= {"writing": draw.choice(["partial-mined", "partial-old"]), "count": draw.randint(1, 2)}
        else:
            moment |= {"rank": draw.randrange(processes), "delay": draw.uniform(0.01, 3)}
            if number % 9 == 5:
                moment["step"] = 0
        attempts.append((processes, {"what": "SIGKILL", **moment}))
        if change_processes:
            processes = draw.choice([count for count in (1, 2, 3) if count != processes])
    return attempts


def run(command: list[Any], processes: int, accelerate: bool) -> tuple[bool, str]:
    """Whether the job succeeded, and what it printed."""
    if accelerate:
        result = launch(["-m", "kglink", *command], processes, check=False)
        return result.returncode == 0, result.stderr
    job = Job(command, processes).wait(signal_the_rest=signal.SIGKILL)
    return not any(job.codes), job.errors


def half_written(output: Path) -> set[tuple[str, int]]:
    folders = [*output.glob("checkpoints/partial-*"), *output.glob("model.partial*")]
    return {(folder.name, folder.stat().st_mtime_ns) for folder in folders}


def soak(folder: Path, kills: int, seed: int, dropout: bool, accelerate: bool = False) -> Counter[str]:
    """Raises `AssertionError` if the runs differ. Returns how many kills left each kind of folder behind."""
    settings = [NETWORK(0.3 * dropout), *MINING, f"train.max_steps={(kills + 1) * STEPS_PER_KILL}"]
    command, output = ["train", write_toy(folder), *settings, f"train.seed={seed}"], folder / "run"
    succeeded, printed = run([*command, f"output={folder / 'reference'}"], 2, accelerate)
    assert succeeded, printed

    caught: Counter[str] = Counter()
    for number, (processes, moment) in enumerate(plan(kills, not dropout, random.Random(seed)), 1):
        before = half_written(output)
        succeeded, printed = run([*command, faults(moment)], processes, accelerate)
        errors = [line for line in printed.splitlines() if line.startswith("error:") or "damaged" in line]
        assert not succeeded and all("lost contact" in line for line in errors), printed
        assert accelerate or "Traceback" not in printed, printed
        left = sorted(name for name, _ in half_written(output) - before)
        caught.update(name.removeprefix("partial-").replace(".", "-").split("-")[0] for name in left)
        saved = checkpoints(output)[-1].name if checkpoints(output) else "nothing"
        print(f"kill {number}: {processes} process(es), saved {saved}, half-written {left}", flush=True)

    succeeded, printed = run(command, 2, accelerate)
    assert succeeded, printed
    found, expected = tensors(output), tensors(folder / "reference")
    largest = max(float((found[name] - expected[name]).abs().max()) for name in expected)
    print(f"{kills} kills, {caught.total()} during a save {dict(caught)}; largest difference {largest:.2g}")
    assert_same_run(output, folder / "reference", 0.0 if dropout else ROUNDING)
    assert caught, "no kill came during a save"
    return caught


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dropout", action="store_true", help="dropout on, and always 2 processes")
    parser.add_argument("--accelerate", action="store_true", help="use `accelerate launch`, not a quick fork")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and keep it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="kglink-soak-") as temporary:
        os.environ["KGLINK_CACHE"] = str(Path(temporary) / "cache")
        folder = (options.keep or Path(temporary)).absolute()
        soak(folder, options.kills, options.seed, options.dropout, options.accelerate)
    print("the killed run matches the uninterrupted one")


if __name__ == "__main__":
    main()
