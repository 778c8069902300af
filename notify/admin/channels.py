from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from argos_site.audit import record_edit
from argos_site.backoffice.html import render_table, render_warning
from argos_site.backoffice.model_admin import ChangeOnlyAdmin, ReadOnlyAdmin
from notify.channels import deliveries
from notify.channels.identities import get_channels
from notify.models import Channel, Delivery


@admin.register(Channel)
class ChannelAdmin(ChangeOnlyAdmin):
    list_display = ["name", "describe_state", "last_sent_at", "min_level", "hourly_cap", "last_error"]
    readonly_fields = ["name", "describe_state", "last_sent_at", "failure_count", "last_error"]
    fields = [*readonly_fields, "min_level", "hourly_cap"]
    list_before_template = "notify/channels_note.html"
    actions = ["send_test"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Channel]:
        return get_channels()

    def get_record_actions(self, channel: Channel) -> list[str]:
        return self.actions

    def save_model(self, request: HttpRequest, obj: Channel, form: Any, change: bool) -> None:
        record_edit(obj, form.fields)
        super().save_model(request, obj, form, change)

    @admin.display(description="State")
    def describe_state(self, channel: Channel) -> str:
        if channel.failure_count:
            return render_warning("Failing")
        return "Working" if channel.last_sent_at else "Not tried yet"

    @admin.action(description="Send a test message", permissions=["change"])
    def send_test(self, request: HttpRequest, channels: QuerySet[Channel]) -> None:
        self.apply_to_each(request, channels, deliveries.send_test_notification)


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "channel", "title", "status", "attempt_count", "error"]
    list_filter = ["status", "channel"]
    search_fields = ["title"]
    fields = [*list_display, "text", "incident", "due_at", "sent_at"]

    @admin.display
    def text(self, delivery: Delivery) -> str:
        return render_table([], [[line] for line in delivery.notification["lines"]])
