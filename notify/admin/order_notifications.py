from django.contrib import admin, messages
from django.http import HttpRequest

from argos_site.backoffice.confirmation import require_confirmation
from argos_site.backoffice.model_admin import ReadOnlyAdmin
from argos_site.backoffice.search import OrderNumberSearchMixin
from notify.models import OrderNotification, OrderNotificationQuerySet
from notify.order_notifications import failures


@admin.register(OrderNotification)
class OrderNotificationAdmin(OrderNumberSearchMixin, ReadOnlyAdmin):
    list_display = ["created_at", "order_id", "step", "destination", "status", "attempt_count", "error"]
    list_filter = ["status", "destination", "step"]
    fields = [*list_display, "event_id", "due_at", "sent_at"]
    actions = ["retry_selected", "discard_selected"]

    def get_record_actions(self, record: OrderNotification) -> list[str]:
        return self.actions if record.status in OrderNotification.UNSENT else []

    @admin.action(description="Retry now", permissions=["run_action"])
    def retry_selected(self, request: HttpRequest, notifications: OrderNotificationQuerySet) -> None:
        count = failures.retry_notifications(notifications=notifications)
        self.message_user(request, f"Notifications queued again: {count}.", messages.SUCCESS)

    @admin.action(description="Discard", permissions=["run_action"])
    def discard_selected(self, request: HttpRequest, notifications: OrderNotificationQuerySet) -> None:
        require_confirmation(
            request,
            title="Discard these notifications",
            text="Those that are unsent will never be sent. This cannot be undone.",
            submit_label="Discard",
            records=notifications,
        )
        count = failures.discard_notifications(notifications=notifications)
        self.message_user(
            request, f"Notifications discarded: {count}.", messages.SUCCESS if count else messages.WARNING
        )
