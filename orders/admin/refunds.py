"""The refund page of an order."""

import secrets
from decimal import Decimal

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from unfold.widgets import UnfoldAdminDecimalFieldWidget

from argos_site.backoffice.model_admin import ArgosAdmin, get_staff_name
from argos_site.core.errors import ArgosError
from orders.lifecycle.records import load_records
from orders.lifecycle.refunds import get_refundable_amount, get_refundable_payment, refund_order
from orders.models import Order


class RefundForm(forms.Form):
    amount = forms.DecimalField(
        min_value=Decimal("0.01"), max_digits=14, decimal_places=2, widget=UnfoldAdminDecimalFieldWidget
    )
    restock = forms.BooleanField(required=False)
    idempotency_key = forms.CharField(max_length=32, widget=forms.HiddenInput)
    expected_refundable = forms.DecimalField(widget=forms.HiddenInput)


def render_refund_page(model_admin: ArgosAdmin, request: HttpRequest, order: Order) -> HttpResponse:
    order_page = redirect("admin:orders_order_change", order.pk)
    form = RefundForm(request.POST) if request.method == "POST" else RefundForm()
    if form.is_valid():
        try:
            refund_order(order_id=order.pk, performed_by=get_staff_name(request), **form.cleaned_data)
        except ArgosError as error:
            messages.error(request, f"{error} Nothing was refunded.")
            form = RefundForm(initial=form.cleaned_data)  # keeps the input; the hidden fields are renewed below
        else:
            messages.success(request, f"A refund of {form.cleaned_data['amount']} {order.currency} was recorded.")
            return order_page
    record = load_records([order])[order.pk]
    if (payment := get_refundable_payment(record)) is None:
        messages.error(request, f"{order} has no payment left to refund.")
        return order_page
    refundable = get_refundable_amount(record, payment)
    form.initial.setdefault("amount", refundable)
    form.initial.update(expected_refundable=refundable, idempotency_key=secrets.token_hex(16))
    context = model_admin.admin_site.each_context(request) | {"title": f"Refund {order}", "opts": model_admin.opts}
    context |= {"form": form, "original": order, "order": order, "payment": payment, "refundable": refundable}
    return TemplateResponse(request, "orders/refund.html", context)
