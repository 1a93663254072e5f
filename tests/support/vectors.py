"""Where the W3C vectors are. They are not part of the repository."""

import os
from pathlib import Path

import pytest


def vectors_folder():
    """The folder. Without it a test or module is skipped, except in CI."""
    named = os.environ.get("NNAPI_VECTORS")
    folder = Path(named or Path(__file__).parents[3] / "shared" / "webnn")
    if not (folder / "conformance").is_dir():
        reason = f"the W3C vectors are not in {folder}; set NNAPI_VECTORS to their folder"
        if named or os.environ.get("CI"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason, allow_module_level=True)
    return folder
