from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from argos_site.db.bulk import update_in_batches
from argos_site.runtime.loops import Loop
from argos_site.runtime.scheduler import background_services, periodic, startup_tasks
from orders.catalogue.products import apply_due_prices
from orders.checkout.cart_limits import prune_abandoned_carts
from orders.checkout.challenge_holds import release_challenge_holds
from orders.checkout.conditions import report_unknown_payments
from orders.checkout.settlement import expire_payments
from orders.checkout.stripe_worker import resume_stripe_payments
from orders.drops.draws.entering import resume_entries
from orders.drops.draws.rounds import draw_runner
from orders.lifecycle.erasure import erase_expired_buyer_data
from orders.models import CatalogueUpload, Order
from orders.payments.gateway import import_client_libraries
from orders.payments.health import check_payment_health
from orders.refunds.conditions import report_disputes, report_due_refunds, report_failed_refunds
from orders.refunds.discovery import stripe_poller
from orders.refunds.sending import refund_sender

periodic(seconds=1)(resume_stripe_payments)
periodic(seconds=1)(resume_entries)
periodic(seconds=5)(expire_payments)
periodic(seconds=2)(release_challenge_holds)
periodic(seconds=60)(prune_abandoned_carts)
periodic(seconds=2)(check_payment_health)
periodic(seconds=3600)(erase_expired_buyer_data)
periodic(seconds=5)(report_unknown_payments)
periodic(seconds=5)(report_due_refunds)
periodic(seconds=5)(report_failed_refunds)
periodic(seconds=5)(report_disputes)
background_services.append(lambda: draw_runner)
background_services.append(lambda: refund_sender)
background_services.append(lambda: stripe_poller)
# In its own thread, so that a slow periodic job cannot extend a sale.
background_services.append(lambda: Loop("Sale prices", apply_due_prices, interval=1))
startup_tasks.append(apply_due_prices)
startup_tasks.append(import_client_libraries)


@periodic(seconds=3600)
def erase_old_client_addresses() -> None:
    cutoff = timezone.now() - timedelta(days=settings.ARGOS_ADDRESS_DAYS)
    update_in_batches(Order.objects.filter(created_at__lt=cutoff).exclude(client_address=""), client_address="")


@periodic(seconds=3600)
def prune_uploads() -> None:
    CatalogueUpload.objects.filter(created_at__lt=timezone.now() - timedelta(days=1)).delete()
