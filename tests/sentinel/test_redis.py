import pytest
import redis

from argos_site.bus.alerts import get_active_conditions
from argos_site.server.subprocess_runner import find_free_port
from notify.models import Alert
from sentinel.bans.redis_blacklist import copy_bans
from sentinel.bans.service import add_ban, lift_ban
from sentinel.doctor import check_redis
from sentinel.jobs import report_redis_health
from tests.support.servers import run_redis_server


@pytest.fixture
def redis_client(event_bus, settings):
    with run_redis_server() as (_, settings.REDIS_URL), redis.Redis.from_url(settings.REDIS_URL) as client:
        yield client


def assert_fault_is_reported(expected_cause):
    [finding] = check_redis()
    assert finding.is_fault
    assert expected_cause in finding.problem
    report_redis_health()
    report_redis_health()
    assert Alert.objects.get().severity == "HIGH"
    assert expected_cause in get_active_conditions().get().detail


def test_redis_cluster_is_reported(event_bus, settings, tmp_path):
    options = ["--cluster-enabled", "yes", "--cluster-port", str(find_free_port()), "--dir", tmp_path]
    with run_redis_server(*options) as (_, settings.REDIS_URL), redis.Redis.from_url(settings.REDIS_URL) as client:
        client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        assert_fault_is_reported("Redis Cluster")


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
def test_redis_at_maxmemory_is_reported_until_it_has_free_memory(redis_client, policy):
    redis_client.config_set("maxmemory-policy", policy)
    redis_client.config_set("maxmemory", "500kb")
    assert_fault_is_reported("maxmemory")
    redis_client.config_set("maxmemory", "100mb")
    report_redis_health()
    assert list(check_redis()) == []
    assert not get_active_conditions().exists()


def test_redis_that_refuses_scripts_is_reported(redis_client):
    redis_client.execute_command("ACL", "SETUSER", "default", "-@scripting", "-info")
    assert_fault_is_reported("eval")


def test_stopped_redis_is_reported(redis_client):
    redis_client.shutdown(nosave=True)
    assert_fault_is_reported("connecting to 127.0.0.1")


def test_ipv6_ban_is_copied_in_java_and_compressed_spelling(redis_client):
    add_ban(target="2001:db8::a:1/128", seconds=600, performed_by="test")
    copy_bans(redis_client)
    expected_keys = {b"blacklist:ip:2001:db8:0:0:0:0:a:1", b"blacklist:ip:2001:db8::a:1"}
    assert set(redis_client.keys("blacklist:*")) == expected_keys
    lift_ban(target="2001:db8::a:1/128", performed_by="test")
    copy_bans(redis_client)
    assert redis_client.keys("blacklist:*") == []
