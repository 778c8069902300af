"""Runs the consumer example of docs/how-to/exchange-signed-events.md with the commands that the guide gives."""

import re
import subprocess
from textwrap import dedent

import pytest

from tests.docs.pages import find_code_blocks, get_shell_environment, read_page

PAGE = read_page("how-to/exchange-signed-events.md")


@pytest.mark.system
def test_documented_consumer_passes_its_documented_test(tmp_path):
    setup_commands, test_command, *_ = (text for language, text in find_code_blocks(PAGE) if language == "sh")
    write_commands = [
        f"cat > {path} <<'EOF'\n{dedent(source)}EOF\n"
        for path, source in re.findall(r"Write [\w ]+ in `(.+?)`.*?```python\n(.*?) *```", PAGE, re.DOTALL)
    ]
    script = "".join([setup_commands, *write_commands, test_command])
    environment = get_shell_environment()
    result = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 passed" in result.stdout, result.stdout + result.stderr
