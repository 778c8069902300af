import atexit
import os
import shutil
import tempfile
from pathlib import Path

from argos_site.server.subprocess_runner import get_sanitized_environment
from tests.support.servers import get_postgres_url

_data_dir = tempfile.mkdtemp(prefix="argos-test-")
atexit.register(shutil.rmtree, _data_dir, ignore_errors=True)
_neutral = get_sanitized_environment()
os.environ.clear()
os.environ.update(_neutral, ARGOS_DATA_DIR=_data_dir, ARGOS_TRUSTED_PROXIES="10.0.0.0/8")
if os.environ.get("TEST_ON_POSTGRES"):
    os.environ["DATABASE_URL"] = get_postgres_url(Path(_data_dir).name.replace("-", "_"))

from argos_site.settings import *  # noqa: E402, F403

if "DATABASE_URL" not in os.environ:
    DATABASES["default"]["TEST"] = {"NAME": f"{_data_dir}/test.sqlite3"}  # noqa: F405 - a file, for threads to share
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test client would scan the static files
