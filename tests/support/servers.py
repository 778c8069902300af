"""Temporary databases and vhosts on the local PostgreSQL and RabbitMQ, and temporary Redis servers."""

import os
import secrets
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pika
import psycopg
import pytest
from pika.adapters.thread_safe_connection import Connection

from argos_site.server.subprocess_runner import find_free_port
from tests.support.waiting import wait_until


def skip_or_fail(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def find_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or skip_or_fail(f"{name} is not installed")


def get_postgres_url(name):
    """Return the URL of database `name`. Host and user come from libpq's variables (PGHOST, PGUSER)."""
    return f"postgres:///{name}"


def connect_postgres_admin():
    try:
        return psycopg.connect(get_postgres_url("postgres"), autocommit=True, connect_timeout=3)
    except psycopg.OperationalError as error:
        return skip_or_fail(f"PostgreSQL is not reachable: {str(error).splitlines()[0]}")


@contextmanager
def create_temporary_database(template_url="template1"):
    name = f"argos_test_{secrets.token_hex(4)}"
    with connect_postgres_admin() as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template_url.rpartition('/')[2]}")
        try:
            yield get_postgres_url(name)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def run_rabbitmqctl(*arguments):
    result = subprocess.run([find_program("rabbitmqctl"), "-q", *arguments], capture_output=True, text=True, timeout=60)
    if result.returncode:
        skip_or_fail(f"rabbitmqctl {arguments[0]} failed: {(result.stderr or result.stdout).strip()[:200]}")
    return result.stdout


@contextmanager
def create_temporary_vhost():
    name = f"argos_test_{secrets.token_hex(4)}"
    run_rabbitmqctl("add_vhost", name)
    try:
        run_rabbitmqctl("set_permissions", "-p", name, "guest", ".*", ".*", ".*")
        yield f"amqp://guest:guest@127.0.0.1:5672/{name}"
    finally:
        run_rabbitmqctl("delete_vhost", name)


@contextmanager
def run_redis_server(*options):
    """Start a Redis server, and yield its process and its URL."""
    port = find_free_port()
    command = [find_program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: is_listening(port))
            yield server, f"redis://127.0.0.1:{port}/0"
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def open_plain_channel(url):
    """Yield a pika channel that uses no Argos code, as another service would."""
    with Connection(pika.URLParameters(url)) as connection:
        yield connection.channel()
