"""Write an installation's database, secret key and RabbitMQ messages to text files, and restore them."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pika
import psycopg

from tests.support.servers import open_plain_channel, run_rabbitmqctl

# The age of a snapshot when it is restored. It exceeds the recorded retry delay, so every retry is due.
DOWNTIME = timedelta(seconds=70)

_TIMESTAMP = re.compile(rb"(\d{4}-\d\d-\d\d)([T ])(\d\d:\d\d:\d\d)")
_SQL_BLOB = re.compile(r"(X'|'\\x)([0-9A-Fa-f]+)'")
_PG_DUMP_PREAMBLE = ("--", "\\", "SET ", "SELECT pg_catalog.set_config")
_AMQP_PROPERTIES = ("content_type", "delivery_mode", "message_id", "headers")


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def dump_sqlite(data_directory, output_directory):
    with closing(sqlite3.connect(data_directory / "argos.sqlite3")) as database:
        (output_directory / "database.sql").write_text("\n".join(database.iterdump()) + "\n")


def dump_postgres(database_url, output_directory):
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", database_url]
    lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
    statements = [line for line in lines if line.strip() and not line.startswith(_PG_DUMP_PREAMBLE)]
    (output_directory / "database.sql").write_text("".join(statements))


def dump_broker(broker_url, output_directory):
    """Write the durable exchanges, queues and bindings, and drain every queue's messages into the same file."""
    vhost = pika.URLParameters(broker_url).virtual_host

    def list_rows(command, *columns):
        return json.loads(run_rabbitmqctl(command, "-p", vhost, "--formatter=json", *columns))

    queues = [
        {"name": row["name"], "arguments": {name: value for name, _, value in row["arguments"]}, "messages": []}
        for row in list_rows("list_queues", "name", "durable", "arguments")
        if row["durable"]
    ]
    with open_plain_channel(broker_url) as channel:
        for queue in queues:
            while (delivery := channel.basic_get(queue["name"], auto_ack=True))[0]:
                method, properties, body = delivery
                queue["messages"].append(
                    {
                        "exchange": method.exchange,
                        "routing_key": method.routing_key,
                        "properties": {name: getattr(properties, name) for name in _AMQP_PROPERTIES},
                        "body": body.decode(),
                    }
                )
    exchanges = list_rows("list_exchanges", "name", "type", "durable")
    bindings = list_rows("list_bindings", "source_name", "destination_name", "routing_key")
    write_json(
        output_directory / "broker.json",
        {
            "exchanges": [row for row in exchanges if row["name"] and not row["name"].startswith("amq.")],
            "bindings": [row for row in bindings if row["source_name"]],
            "queues": sorted(queues, key=lambda queue: queue["name"]),
        },
    )


class Snapshot:
    """A recorded installation, with every ISO timestamp shifted so that it stopped DOWNTIME ago.

    Without the shift, bans, stock holds and deduplication keys would expire as the recording ages.
    """

    def __init__(self, directory):
        self.directory = directory
        manifest_text = (directory / "manifest.json").read_text()
        recorded_at = datetime.fromisoformat(json.loads(manifest_text)["recorded_at"])
        self._offset = datetime.now(UTC).replace(microsecond=0) - DOWNTIME - recorded_at
        self.manifest = json.loads(self._shift_timestamps(manifest_text.encode()))

    def restore_secret_key(self, data_directory):
        data_directory.mkdir(mode=0o700)
        shutil.copy(self.directory / "secret_key.txt", data_directory / "secret_key")
        (data_directory / "secret_key").chmod(0o600)

    def restore_sqlite(self, data_directory):
        with closing(sqlite3.connect(data_directory / "argos.sqlite3")) as database:
            database.executescript(self._read_sql())

    def restore_postgres(self, database_url):
        with psycopg.connect(database_url) as database:
            database.execute(self._read_sql())

    def restore_broker(self, broker_url):
        broker = json.loads(self._shift_timestamps((self.directory / "broker.json").read_bytes()))
        with open_plain_channel(broker_url) as channel:
            for exchange in broker["exchanges"]:
                channel.exchange_declare(exchange["name"], exchange["type"], durable=exchange["durable"])
            for queue in broker["queues"]:
                channel.queue_declare(queue["name"], durable=True, arguments=queue["arguments"])
                for message in queue["messages"]:
                    _publish_to_queue(channel, queue, message)
            for binding in broker["bindings"]:
                channel.queue_bind(binding["destination_name"], binding["source_name"], binding["routing_key"])

    def _read_sql(self):
        sql = self._shift_timestamps((self.directory / "database.sql").read_bytes()).decode()
        return _SQL_BLOB.sub(lambda blob: f"{blob[1]}{self._shift_timestamps(bytes.fromhex(blob[2])).hex()}'", sql)

    def _shift_timestamps(self, data):
        """The result has the length of `data`, so MessagePack length prefixes stay valid."""

        def shift_timestamp(match):
            shifted = datetime.fromisoformat(match[0].decode()) + self._offset
            return shifted.isoformat(sep=match[2].decode()).encode()

        return _TIMESTAMP.sub(shift_timestamp, data)


def _publish_to_queue(channel, queue, message):
    """Publish through a temporary binding, so that the message keeps its route and reaches no other queue."""
    exchange, routing_key = message["exchange"], message["routing_key"]
    properties = pika.BasicProperties(**message["properties"])
    if "x-message-ttl" in queue["arguments"]:
        properties.expiration = "100"  # milliseconds: the retry delay elapsed during DOWNTIME
    if exchange:
        channel.queue_bind(queue["name"], exchange, routing_key)
    channel.basic_publish(exchange, routing_key, message["body"].encode(), properties)
    if exchange:
        channel.queue_unbind(queue["name"], exchange, routing_key)
