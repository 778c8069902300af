from datetime import timedelta

from django.utils import timezone

from argos_site.bus.events import CardBlockRequested
from argos_site.bus.outbox import emit
from orders.models import BlockedCard, Payment
from orders.payments.sandbox import APPROVED_CARD
from sentinel.models import Ban, RuleSetting
from sentinel.rules.cache import change_rule
from tests.support.commands import run_command


def pay_with_card(shop, product_id):
    return shop.checkout(shop.create_cart({product_id: 1}), APPROVED_CARD).json()


def test_api_blocks_and_unblocks_a_card(shop, authorizer, product_id):
    body = {"order_id": pay_with_card(shop, product_id)["order_id"]}
    assert shop.send_anonymous("POST", "/orders/blocked-cards", json=body).status_code == 401
    assert shop.post("/orders/blocked-cards", json={}).status_code == 400
    assert shop.post("/orders/blocked-cards", json={"fingerprint": "mistyped"}).status_code == 404
    assert shop.post("/orders/blocked-cards", json=body).status_code == 201
    assert pay_with_card(shop, product_id)["code"] == "card_blocked"
    assert len(authorizer.requests) == 1
    [block] = shop.list_items("/orders/blocked-cards")
    assert [shop.delete(f"/orders/blocked-cards/{block['fingerprint']}").status_code for _ in range(2)] == [204, 404]
    assert "order_id" in pay_with_card(shop, product_id)


def test_command_blocks_a_stripe_card_under_any_payment_method(shop, product_id, stripe_stand_in):
    def pay_with_stripe():
        payment_method = stripe_stand_in.create_payment_method("4242424242424242")
        return shop.checkout_with_stripe(shop.create_cart({product_id: 1}), payment_method).json()

    run_command("blocked_cards", "add", "--order", str(pay_with_stripe()["order_id"]), "--for", "2h")
    assert pay_with_stripe()["code"] == "card_blocked"
    assert shop.get_stock(product_id) == 9
    assert "4242" in run_command("blocked_cards", "list")
    run_command("blocked_cards", "remove", BlockedCard.objects.get().fingerprint)
    assert not BlockedCard.objects.active().exists()


def test_admin_records_who_blocked_and_unblocked(shop, admin_client, product_id):
    page = "/admin/orders/blockedcard/"
    assert "no card payment" in admin_client.post(f"{page}add/", {"order_id": 10**9, "seconds": ""}, follow=True).text
    admin_client.post(f"{page}add/", {"order_id": pay_with_card(shop, product_id)["order_id"], "seconds": ""})
    block = BlockedCard.objects.active().get(created_by="admin", expires_at=None)
    admin_client.post(page, {"action": "unblock_cards", "_selected_action": block.pk})
    assert BlockedCard.objects.get().unblocked_by == "admin"


def test_rule_blocks_the_card_and_bans_no_address(shop, product_id):
    change_rule(RuleSetting("card_scalping", "enforcing", "block_card", threshold=2, window=3600, ban_seconds=600))
    assert [pay_with_card(shop, product_id).get("code") for _ in range(4)] == [None, None, None, "card_blocked"]
    assert not Ban.objects.exists()


def test_block_request_older_than_its_duration_is_ignored(shop, product_id):
    pay_with_card(shop, product_id)
    violated_at = timezone.now() - timedelta(seconds=601)
    emit(CardBlockRequested(Payment.objects.get().card_fingerprint, 600, "", time_stamp=violated_at))
    assert not BlockedCard.objects.exists()
