from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from argos_site.backoffice.model_admin import ChangeOnlyAdmin
from argos_site.core.durations import format_duration
from sentinel.models import RuleSetting
from sentinel.rules.cache import change_rule, reset_rule, store_defaults
from sentinel.rules.definitions import DEFAULTS, Action, Rule


class RuleForm(forms.ModelForm[RuleSetting]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if isinstance(field := self.fields.get("action"), forms.ChoiceField):  # absent without the change permission
            actions = DEFAULTS[self.instance.name].actions
            field.choices = [(action.value, action.label) for action in actions]
            message = f"This rule can only {' or '.join(actions)}."
            field.error_messages = field.error_messages | {"invalid_choice": message}


@admin.register(RuleSetting)
class RuleAdmin(ChangeOnlyAdmin):
    form = RuleForm
    list_display = ["name", "describe_limit", "describe_alert", "action", "mode", "describe_source"]
    readonly_fields = ["name", "describe_limit", "describe_alert", "describe_default"]
    fields = [*readonly_fields, *RuleSetting.FIELDS]
    ordering = ["name"]
    actions = ["reset_rules"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[RuleSetting]:
        store_defaults()
        return super().get_queryset(request).filter(name__in=DEFAULTS)

    def get_record_actions(self, setting: RuleSetting) -> list[str]:
        return self.actions if setting.is_edited else []

    @admin.display(description="Limit")
    def describe_limit(self, rule: Rule | RuleSetting) -> str:
        return f"{rule.threshold:,} {DEFAULTS[rule.name].unit} in {format_duration(rule.window)}"

    @admin.display(description="Alert type")
    def describe_alert(self, setting: RuleSetting) -> str:
        return f"{DEFAULTS[setting.name].alert_type} ({DEFAULTS[setting.name].severity})"

    @admin.display(description="Settings")
    def describe_source(self, setting: RuleSetting) -> str:
        return "Edited" if setting.is_edited else "Default"

    @admin.display(description="Default")
    def describe_default(self, setting: RuleSetting) -> str:
        rule = DEFAULTS[setting.name]
        action = f"ban for {format_duration(rule.ban_seconds)}" if rule.action == Action.BAN else rule.action
        return f"Above {self.describe_limit(rule)}: {action} ({rule.mode})"

    def save_model(self, request: HttpRequest, obj: RuleSetting, form: Any, change: bool) -> None:
        change_rule(obj)

    @admin.action(description="Reset to the default", permissions=["change"])
    def reset_rules(self, request: HttpRequest, settings: QuerySet[RuleSetting]) -> None:
        self.apply_to_each(request, settings, lambda setting: reset_rule(name=setting.name))
