import inspect
import re
import shutil
import subprocess
import sys
from annotationlib import Format
from importlib import import_module
from pathlib import Path

import pytest

from argos_site.server.subprocess_runner import get_sanitized_environment
from tests.docs.pages import read_page

PAGE = read_page("how-to/extend.md")


def format_parameters(function):
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(inspect.Signature(parameters))


@pytest.mark.parametrize(
    ("module", "name", "parameters"), re.findall(r"^\| `(argos_site[\w.]+)` \| `@?(\w+)(\(.*\))?`", PAGE, re.MULTILINE)
)
def test_documented_import_path_and_signature_match_source(module, name, parameters):
    member = getattr(import_module(module), name)
    assert not parameters or parameters == format_parameters(member)


@pytest.mark.system
def test_example_app_works_and_raises_no_alert(tmp_path):
    (tmp_path / "loyalty").mkdir()
    (tmp_path / "loyalty/__init__.py").touch()
    for path, source in re.findall(r"^`([\w/]+\.py)`:\n\n```python\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE):
        (tmp_path / path).write_text(source)
    shutil.copy(Path(__file__).with_name("example_app_checks.py"), tmp_path / "test_example_app.py")
    command = [sys.executable, "-m", "pytest", "--ds", "argos_site.settings", "-p", "argos_site.bus.testing"]
    environment = get_sanitized_environment() | {"ARGOS_EXTRA_APPS": "loyalty"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert " 7 passed" in result.stdout, result.stdout + result.stderr
