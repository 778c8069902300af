from collections.abc import Iterator

from django.conf import settings
from django.db.models import F, Sum
from django.template.defaultfilters import pluralize

from argos_site.runtime.diagnostics import Finding, examination, make_warning
from orders.lifecycle.review_filters import REVIEW_FILTERS
from orders.models import Product
from orders.payments.health import get_outage_detail


@examination("Orders")
def check_orders() -> Iterator[Finding]:
    if not (settings.ARGOS_AUTHORIZER_URL or settings.STRIPE_SECRET_KEY):
        yield make_warning("Checkout answers 503.", "Set STRIPE_SECRET_KEY or ARGOS_AUTHORIZER_URL.")
    if detail := get_outage_detail():
        yield Finding(detail, "Check the payment provider and the route to it. The log has the cause of each failure.")
    products = Product.objects.annotate(movement_total=Sum("movements__change", default=0))
    for product in products.exclude(stock=F("movement_total"))[:10]:
        yield Finding(
            f"Product {product.pk} has {product.stock} in stock, but its movements add up to {product.movement_total}.",
            "The product table was modified outside Argos. Revert that, and adjust the stock in the admin instead.",
        )
    for name, review_filter in REVIEW_FILTERS.items():
        if count := review_filter.get_orders().count():
            fix = f"{review_filter.fix} at /admin/orders/order/?attention={name}"
            yield Finding(f"{review_filter.title}: {count} order{pluralize(count)}.", fix, review_filter.is_fault)
