import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path


def get_or_create_secret(path: Path) -> str:
    """Return the secret stored in `path`. The atomic link gives concurrent processes the same value."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary_file, suppress(FileExistsError):
            temporary_file.write(secrets.token_urlsafe(50))
            temporary_file.flush()
            os.fsync(temporary_file.fileno())
            os.link(temporary_file.name, path)
    return path.read_text().strip()
