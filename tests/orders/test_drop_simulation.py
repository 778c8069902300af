import pytest
from django.utils import timezone

from bench.drop_simulation import (
    BOT_ROTATIONS,
    Population,
    count_honest_refusals,
    count_rate_limited_bots,
    simulate_sale,
)
from orders.checkout.stripe_worker import resume_stripe_payments
from orders.drops.draws.rounds import advance_draws
from orders.models import Draw, Drop
from tests.support.waiting import wait_until

# The stock exceeds the attempts, so only the limit per buyer can refuse one.
POPULATION = Population(stock=50, carrier_buyer_count=3, home_buyer_count=1, bots_per_kind=1, attempts_per_bot=2)


def finish_draw(drop_id, seed):
    Draw.objects.update_or_create(drop_id=drop_id, defaults={"seed": str(seed)})
    Drop.objects.update(closes_at=timezone.now())
    wait_until(lambda: advance_draw_and_get_state() == Drop.State.CLOSED)


def advance_draw_and_get_state():
    while advance_draws():
        pass
    resume_stripe_payments()
    return Drop.objects.get().state


@pytest.mark.parametrize(
    ("mode", "expected_units"),
    [("no drop", [2, 2, 2, 2, 2]), ("first_come", [1, 1, 1, 1, 2]), ("draw", [1, 1, 1, 1, 2])],
)
def test_only_a_bot_with_distinct_identities_exceeds_the_limit(shop, stripe_stand_in, mode, expected_units):
    outcomes = simulate_sale(shop, stripe_stand_in, mode=mode, population=POPULATION, seed=2, finish_draw=finish_draw)
    assert [outcomes[kind]["placed"] for kind in BOT_ROTATIONS] == expected_units
    assert count_rate_limited_bots(outcomes) == 0
    assert count_honest_refusals(outcomes) == 0
