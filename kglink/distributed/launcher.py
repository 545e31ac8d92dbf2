"""What `accelerate launch` and `torchrun` tell their processes. This imports nothing slow."""

import os
from pathlib import Path


def attempt_folder() -> Path | None:
    """The launcher's temporary folder for this attempt, on this machine. Its parent is one for the launch."""
    error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")
    folder = Path(error_file).parent.parent if error_file else None
    return folder if folder and folder.name.startswith("attempt") else None
