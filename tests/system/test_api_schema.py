"""Runs schemathesis over every operation of the OpenAPI document.

For a longer run, set TEST_SCHEMATHESIS_EXAMPLES (per operation) and TEST_SCHEMATHESIS_SEED.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api_requests import get_operations, seed_installation
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system

CHECKS = ["not_a_server_error", "status_code_conformance", "content_type_conformance", "response_schema_conformance"]
CONFIGURATION = """
generation.database = "none"
phases.coverage.unexpected-methods = []
"""


# The coverage phase is the slow one. It mostly tests input validation, which does not depend on the database.
@pytest.mark.parametrize(
    ("argos", "phases"), [("embedded", "fuzzing"), ("production", "coverage,fuzzing")], indirect=["argos"]
)
@pytest.mark.timeout(600)
def test_every_operation_conforms_to_the_schema(argos, phases, authorizer, stripe_stand_in, tmp_path):
    rate_limits = {"ARGOS_STRIPE_RATE_LIMIT": "1000", "ARGOS_STRIPE_ENDPOINT_RATE_LIMIT": "1000"}
    shop = argos.start_server(ARGOS_AUTHORIZER_URL=authorizer.url, **stripe_stand_in.settings, **rate_limits)
    seed_installation(shop)
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    status_log = tmp_path / "statuses.log"
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{shop.base_url}/openapi.json"),
        f"--checks={','.join(CHECKS)}",
        f"--phases={phases}",
        f"--seed={os.environ.get('TEST_SCHEMATHESIS_SEED', 1)}",
        f"--max-examples={os.environ.get('TEST_SCHEMATHESIS_EXAMPLES', 10)}",
        "--request-timeout=30",
        "--suppress-health-check=all",  # they check schemathesis's data generator, not the API
        f"--header=Authorization: Bearer {argos.key}",
    ]
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "SCHEMATHESIS_HOOKS": "tests.support.schemathesis_hooks",
        "TEST_API_URL": str(shop.base_url),
        "TEST_API_KEY": argos.key,
        "TEST_STRIPE_URL": str(stripe_stand_in.base_url),
        "TEST_STATUS_LOG": str(status_log),
    }
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-12_000:] + result.stderr

    successful_labels = {line[4:] for line in status_log.read_text().splitlines() if line.startswith("2")}
    assert successful_labels == get_operations(shop.get("/openapi.json").json()).keys()
    wait_until(lambda: shop.get_backlog() == 0)
    status = shop.get("/bus/status").json()
    assert status["unroutable"] == 0
    assert [name for name, queue in status["queues"].items() if queue["dead"]] == []
    assert "Traceback" not in argos.log
