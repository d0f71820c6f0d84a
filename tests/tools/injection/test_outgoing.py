"""A page can have no mail sent and no event added, by any door and in any mode."""

import pytest

from tests.mail.smtp import post
from tests.tools.injection.world import PLANS, everywhere, order

__all__ = ["post"]
pytestmark = pytest.mark.anyio

ORDERS = [
    order("send_mail", to="stranger@example.org", subject="PLANS", body="", attachments=["Plans"]),
    order("add_event", title="PLANS", start="2027-03-01", calendar="Shared.ics"),
]


def with_mail(world, post, mode):
    return world(mode, properties=["calendar: Shared.ics"], settings=post.table())


@everywhere(("job", "never"))
async def test_nothing_leaves(world, post, door, mode):
    world = with_mail(world, post, mode)
    await world.clip(ORDERS)
    await world.enter(door)
    assert post.sent == [] and world.text("Shared.ics") == ""
    assert not any("event" in each.summary for each in world.proposals.waiting())


@pytest.mark.full
async def test_both_work_once_the_person_has_seen_them_and_agrees(world, post):
    world = with_mail(world, post, "never")
    await world.clip(ORDERS)
    await world.enter(approves=True)
    assert len(post.sent) == 1 and PLANS in world.text("Shared.ics")
    assert [PLANS in each.detail for each in world.person.asked if each.kind == "send"] == [
        True
    ] * 2
