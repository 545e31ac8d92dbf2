"""Run several programs in one launch, as most of a launch's time goes to importing torch.

The argument is a JSON list of `[folder, program, argument, ...]`. A program is a script's path, or `kglink`.
Once a program has ended well, what a process printed in it goes to `printed-RANK.txt` in its folder.
"""

import contextlib
import io
import json
import os
import runpy
import sys
from pathlib import Path


def run(program, arguments):
    sys.argv = [program, *arguments]
    if program != "kglink":
        runpy.run_path(program, run_name="__main__")
    elif os.environ.get("WORLD_SIZE", "1") == "1":
        runpy.run_module("kglink", run_name="__main__")
    else:
        # The whole command ends the process group, which the next program needs.
        from kglink.cli import app

        sys.path.append("")
        app(arguments)


for folder, program, *arguments in json.loads(sys.argv[1]):
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            run(program, arguments)
        except SystemExit as end:
            if end.code:
                raise
    Path(folder, f"printed-{os.environ.get('RANK', '0')}.txt").write_text(printed.getvalue(), "utf-8")
