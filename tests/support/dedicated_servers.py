"""PostgreSQL and RabbitMQ servers on loopback that belong to one test, which may stop them or inject faults."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from argos_site.server.subprocess_runner import find_free_port
from tests.support.servers import find_program, is_listening, skip_or_fail
from tests.support.waiting import wait_until


class DedicatedServer:
    def __enter__(self):
        self.allocate_resources()
        self.initialize()
        self.start()
        return self

    def allocate_resources(self):
        self.directory = Path(tempfile.mkdtemp(prefix="argos-server-"))
        self.port = find_free_port()

    def __exit__(self, *exc_info):
        self.stop()
        shutil.rmtree(self.directory)


class DedicatedPostgres(DedicatedServer):
    def initialize(self):
        self.url = f"postgres://argos@127.0.0.1:{self.port}/postgres"
        bin_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        self._bin_directory = bin_directories[-1] if bin_directories else Path(find_program("initdb")).parent
        self._user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self.directory, self._user)
        self._run_program("initdb", "--no-sync", "--auth=trust", "--username=argos", "--encoding=UTF8")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.directory}"
        self._run_program("pg_ctl", "start", "--wait", "--log", self.directory / "log", "-o", options)

    def stop(self):
        self._run_program("pg_ctl", "stop", "--mode=immediate")

    @contextmanager
    def freeze(self):
        """Suspend the postmaster and its children with SIGSTOP. Their sockets stay open, and nothing responds."""
        postmaster_id = int((self.directory / "data/postmaster.pid").read_text().split()[0])
        os.kill(postmaster_id, signal.SIGSTOP)
        process_ids = [postmaster_id]
        try:
            children = subprocess.run(["pgrep", "-P", str(postmaster_id)], capture_output=True, check=True)
            process_ids += map(int, children.stdout.split())
            for process_id in process_ids:
                os.kill(process_id, signal.SIGSTOP)
            yield
        finally:
            for process_id in reversed(process_ids):
                os.kill(process_id, signal.SIGCONT)

    def _run_program(self, name, *arguments):
        command = [self._bin_directory / name, "-D", self.directory / "data", *arguments]
        subprocess.run(command, check=True, user=self._user, cwd=self.directory, stdout=subprocess.DEVNULL)


class DedicatedRabbit(DedicatedServer):
    """Runs RabbitMQ from the conda environment at `prefix`, or the system's RabbitMQ by default."""

    def __init__(self, prefix=None):
        self._bin_directory = Path(prefix, "lib/rabbitmq/sbin") if prefix else Path("/usr/lib/rabbitmq/bin")
        self.node_name = f"argos-{secrets.token_hex(4)}@localhost"
        self._path = f"{prefix}/bin:{os.environ['PATH']}" if prefix else os.environ["PATH"]
        if not self._bin_directory.is_dir():
            skip_or_fail(f"RabbitMQ is not installed in {self._bin_directory}")

    def initialize(self):
        self._management_port = find_free_port()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/%2F"
        self.management_url = f"http://127.0.0.1:{self._management_port}"
        (self.directory / "plugins").write_text("[rabbitmq_management].")
        (self.directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            f"management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {self._management_port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
        )
        self._environment = os.environ | {
            "PATH": self._path,
            "HOME": str(self.directory),
            "RABBITMQ_NODENAME": self.node_name,
            "RABBITMQ_PID_FILE": str(self.directory / "pid"),
            "RABBITMQ_DIST_PORT": str(find_free_port()),
            "RABBITMQ_CONF_ENV_FILE": os.devnull,
            "RABBITMQ_CONFIG_FILE": str(self.directory / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.directory / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.directory / "data"),
            "RABBITMQ_LOG_BASE": str(self.directory / "log"),
        }

    def start(self):
        self.spawn_process()
        self.wait_until_listening()

    def spawn_process(self):
        with (self.directory / "output").open("wb") as output:
            self._process = subprocess.Popen(
                [self._bin_directory / "rabbitmq-server"], env=self._environment, stdout=output, stderr=output
            )

    def wait_until_listening(self):
        def is_ready():
            assert self._process.poll() is None, f"RabbitMQ exited: {(self.directory / 'output').read_text()[-2000:]}"
            return is_listening(self.port) and is_listening(self._management_port)

        wait_until(is_ready, timeout=240)

    def stop(self):
        self._process.send_signal(signal.SIGTERM)
        self._process.wait(120)

    def kill(self):
        """Send SIGKILL to the Erlang VM, unless it has already exited."""
        if self._process.poll() is None:
            self._signal_vm(signal.SIGKILL)
            self._process.wait(30)

    @contextmanager
    def freeze(self):
        """Suspend the Erlang VM with SIGSTOP. Its sockets stay open, and nothing responds."""
        self._signal_vm(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal_vm(signal.SIGCONT)

    def _signal_vm(self, signal_number):
        """`_process` is the start script, and the VM is its child."""
        pid_path = self.directory / "pid"
        os.kill(int(wait_until(lambda: pid_path.exists() and pid_path.read_text())), signal_number)

    def run_rabbitmqctl(self, *arguments):
        subprocess.run(
            [self._bin_directory / "rabbitmqctl", "-q", *arguments],
            env=self._environment,
            check=True,
            capture_output=True,
        )

    def configure_cluster(self, node_names, cookie):
        """Call between `initialize` and the first start."""
        (self.directory / ".erlang.cookie").touch(mode=0o600)
        (self.directory / ".erlang.cookie").write_text(cookie)
        with (self.directory / "rabbitmq.conf").open("a") as config:
            config.write("cluster_formation.peer_discovery_backend = classic_config\n")
            for number, name in enumerate(node_names, start=1):
                config.write(f"cluster_formation.classic_config.nodes.{number} = {name}\n")
        # Without busy waiting, because the nodes share the machine's cores.
        self._environment["RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS"] = "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none"

    def fetch_management_resource(self, path):
        response = httpx.get(f"{self.management_url}/api/{path}", auth=("guest", "guest"), trust_env=False, timeout=30)
        return response.raise_for_status().json()


@contextmanager
def run_rabbit_cluster(prefix=None):
    """Start a cluster of three `DedicatedRabbit` nodes, and yield them."""
    nodes, cookie = [DedicatedRabbit(prefix) for _ in range(3)], secrets.token_hex(16)
    with ExitStack() as stack:
        for node in nodes:
            node.allocate_resources()
            stack.callback(shutil.rmtree, node.directory)
            node.initialize()
            node.configure_cluster({nodes[0].node_name, node.node_name}, cookie)
            node.spawn_process()
            stack.callback(node.kill)
            node.wait_until_listening()  # nodes that start together back off from a lock for many seconds
        wait_until(lambda: len(nodes[0].fetch_management_resource("nodes")) == len(nodes))
        yield nodes
