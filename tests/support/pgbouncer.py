"""A PgBouncer in transaction mode on loopback, in front of one test's database."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from argos_site.server.subprocess_runner import find_free_port
from tests.support.servers import find_program, is_listening
from tests.support.waiting import wait_until


@contextmanager
def run_pgbouncer(postgres):
    """Yield a URL for the `DedicatedPostgres`. Round robin gives consecutive transactions different sessions."""
    port = find_free_port()
    with TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o755)
        (directory / "users").write_text('"argos" ""\n')
        (directory / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {directory}/users\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        user = "postgres" if os.geteuid() == 0 else None  # PgBouncer refuses to run as root
        with subprocess.Popen([find_program("pgbouncer"), "-q", directory / "pgbouncer.ini"], user=user) as process:
            try:
                wait_until(lambda: is_listening(port))
                yield f"postgres://argos@127.0.0.1:{port}/postgres"
            finally:
                process.kill()
