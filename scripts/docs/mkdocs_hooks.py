"""Lays the site out as the repository is, so that every relative link works in both.

MkDocs reads one folder, and refuses the one that holds its configuration. The README, which is the
home page, and the examples that pages link to are outside docs/.
"""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
PUBLISHED = ("README.md", "LICENSE", "docs/**/*.*", "examples/*.py", "examples/web/**/*.*")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT) for pattern in PUBLISHED for path in ROOT.glob(pattern)]
    own = [File(str(it), str(ROOT), config.site_dir, config.use_directory_urls) for it in paths]
    return Files([*theme, *own])
