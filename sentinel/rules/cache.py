"""In-memory cache of the rules, with the operator's overrides applied."""

from dataclasses import replace
from typing import Any

from django.db import transaction

from argos_site.audit import record_edit
from argos_site.caches.table_cache import TableCache
from sentinel.models import RuleSetting
from sentinel.rules.definitions import DEFAULTS, Rule


class RuleCache(TableCache):
    name = "rules"

    def clear(self) -> None:
        self.rules: dict[str, Rule] = DEFAULTS

    def load(self, since: int) -> None:
        rules = dict(DEFAULTS)
        for setting in RuleSetting.objects.filter(name__in=DEFAULTS):
            overrides = _get_values(setting) if setting.is_edited else {}
            rules[setting.name] = replace(DEFAULTS[setting.name], revision=setting.revision, **overrides)
        self.rules = rules


rule_cache = RuleCache()


def store_defaults() -> None:
    """Create or update the row of each unedited rule, so that the admin lists this release's defaults."""
    settings = RuleSetting.objects.in_bulk()
    for name, rule in DEFAULTS.items():
        if name not in settings:
            RuleSetting.objects.get_or_create(name=name, defaults=_get_values(rule))
        elif not settings[name].is_edited and _get_values(settings[name]) != _get_values(rule):
            RuleSetting.objects.filter(name=name, is_edited=False).update(**_get_values(rule))


@transaction.atomic
def change_rule(setting: RuleSetting) -> None:
    """Save `setting`. If it equals the default, the rule follows the defaults of later releases."""
    setting.revision = rule_cache.begin_change()
    setting.is_edited = _get_values(setting) != _get_values(DEFAULTS[setting.name])
    record_edit(setting, RuleSetting.FIELDS)
    setting.save()


def reset_rule(*, name: str) -> None:
    change_rule(RuleSetting(name=name, **_get_values(DEFAULTS[name])))


def _get_values(rule: Rule | RuleSetting) -> dict[str, Any]:
    return {field: getattr(rule, field) for field in RuleSetting.FIELDS}
