"""The settings of bench.soak: every retention lasts two minutes, so that tables reach their steady size early."""

from dataclasses import replace
from datetime import timedelta

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules, import_string

from argos_site.settings import *  # noqa: F403
from argos_site.settings import INSTALLED_APPS

RETENTION = timedelta(minutes=2)
MAX_JOB_INTERVAL_SECONDS = 15
MAX_RULE_SECONDS = 60

ARGOS_DUPLICATE_HOURS = RETENTION / timedelta(hours=1)
ARGOS_ADDRESS_DAYS = ARGOS_ALERT_DAYS = ARGOS_BUYER_DAYS = RETENTION / timedelta(days=1)
ARGOS_QUIET_MINUTES = 1
SESSION_COOKIE_AGE = RETENTION.seconds
INSTALLED_APPS = [*INSTALLED_APPS, "bench.soak_settings.ShortRetentionConfig"]

_CONSTANTS = {
    "argos_site.backoffice.log_retention.RETENTION_PERIOD": RETENTION,
    "argos_site.backoffice.submissions.RETENTION": RETENTION,
    "argos_site.runtime.counters.RETENTION_SECONDS": RETENTION.seconds,
    "notify.order_notifications.retention.NOTIFICATION_RETENTION": RETENTION,
    "notify.order_notifications.retention.TOMBSTONE_RETENTION": RETENTION,
    "orders.checkout.cart_limits.ABANDONED_AFTER": RETENTION,
    "sentinel.bans.cache.EXPIRED_BAN_RETENTION": RETENTION,
    "sentinel.bans.cache.REBUILD_SECONDS": RETENTION.seconds,
}


class ShortRetentionConfig(AppConfig):
    """Shortens the retentions that have no setting, the rules' windows and bans, and the intervals of jobs."""

    name = "bench"

    def ready(self):
        autodiscover_modules("jobs")
        for path, value in _CONSTANTS.items():
            import_string(path)  # raises ImportError if the constant was renamed
            module_path, _, name = path.rpartition(".")
            setattr(import_string(module_path), name, value)
        for job in import_string("argos_site.runtime.scheduler._jobs").values():
            job.seconds = min(job.seconds, MAX_JOB_INTERVAL_SECONDS)
        rules = import_string("sentinel.rules.definitions.DEFAULTS")
        for name, rule in rules.items():
            fields = ("window", "max_delay_seconds", "ban_seconds")
            rules[name] = replace(rule, **{field: min(getattr(rule, field), MAX_RULE_SECONDS) for field in fields})
