"""Take a release's snapshot: `python -m tests.release.pin CHECKOUT NAME`, from the repository's root.

It goes to `tests/release/NAME`, beside those of earlier releases, where the tests find it. All of it comes
from the code in CHECKOUT. First add what the release newly documents to `MEMBERS` in `interface.py`, and the
arguments of any new example script to `test_programs.py`.
A snapshot is never edited or remade: if a test fails on it, programs written for that release fail too.

    interface.yaml   the public names and signatures, the config's keys, and the commands with their flags
    pages/           the docs' Python and YAML blocks, and the shell lines that write files for them
    examples/        the scripts of scripts/examples
    runs/            small saved runs with their data, and in `expected.yaml` how the release resumed them
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

from tests.release.snapshots import HERE, WAYS, resume_copies

BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(sh|python|yaml)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def import_release(checkout):
    """The checkout is on the path only for this import, so that `tests` stays this repository's."""
    sys.path.insert(0, str(checkout))
    import kglink

    sys.path.pop(0)
    if Path(kglink.__file__).parent != checkout / "kglink":
        sys.exit(f"{checkout} holds no kglink")


def write_interface(snapshot):
    from tests.release.interface import MEMBERS, describe

    interface = describe()
    for owner, names in MEMBERS.items():
        for name in names.split():
            if name not in interface.get(owner, ()) and f"{owner}.{name}()" not in interface:
                sys.exit(f"MEMBERS lists {owner}.{name}, which this release lacks")
    lines = []
    for owner, names in interface.items():
        lines.append(f"{owner}:\n" if names else f"{owner}: {{}}\n")
        for name, facts in names.items():
            lines.append(f"  {name!r}: " + yaml.safe_dump(facts, default_flow_style=True, width=1000))
    (snapshot / "interface.yaml").write_text("".join(lines), "utf-8")


def write_programs(checkout, snapshot):
    (snapshot / "pages").mkdir()
    for page in [checkout / "README.md", *checkout.glob("docs/*.md")]:
        blocks = []
        for language, code in BLOCK.findall(page.read_text("utf-8")):
            if language == "sh":
                code = "".join(line for line in code.splitlines(keepends=True) if line.startswith("printf "))
            if code:
                blocks.append(f"```{language}\n{code}```\n")
        if blocks:
            (snapshot / "pages" / page.name).write_text("\n".join(blocks), "utf-8")
    (snapshot / "examples").mkdir()
    for script in checkout.glob("scripts/examples/*.py"):
        shutil.copy(script, snapshot / "examples")


def write_runs(checkout, snapshot, scratch):
    from tests.release.saved_runs import CONFIGS, saved_scores, write_sample, write_yaml

    samples = [snapshot / "runs" / name for name in CONFIGS]
    for sample in samples:
        write_sample(sample.name, sample)
    outcomes = {n: resume_copies(samples, n, scratch / str(n), PYTHONPATH=str(checkout)) for n in WAYS}
    for sample in samples:
        expected = {"resumed": {n: outcome(sample, "config.yaml") for n, outcome in outcomes.items()}}
        if (sample / "run" / "model").exists():
            expected["scores"] = saved_scores(sample)
        write_yaml(sample / "expected.yaml", expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=lambda path: Path(path).resolve())
    parser.add_argument("name")
    options = parser.parse_args()
    if (snapshot := HERE / options.name).exists():
        sys.exit(f"{snapshot} exists, and a snapshot is never remade")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(KGLINK_CACHE=f"{scratch}/cache", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
        sys.dont_write_bytecode = True
        import_release(options.checkout)
        snapshot.mkdir()
        write_interface(snapshot)
        write_programs(options.checkout, snapshot)
        write_runs(options.checkout, snapshot, Path(scratch))


if __name__ == "__main__":
    main()
