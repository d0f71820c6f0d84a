"""What leaves the device is always asked about, and never leaves twice."""

import asyncio
from dataclasses import replace

import pytest

from tests.tools.desk import SOUL, Person, soul
from vaultos.agent.messages import ToolCall
from vaultos.agent.protocols import Approval
from vaultos.errors import Conflict, Forbidden, Unconfirmed, UsageError, VaultosError
from vaultos.tools.approval import outgoing
from vaultos.tools.toolbox import Toolbox
from vaultos.vault.edits.draft import Draft


class Killed(BaseException):
    pass


class Sender:
    def __init__(self, desk):
        self.desk, self.sent = desk, []

    def send(self, detail="Hello", call_id="", fails=None, again=False):
        def work():
            self.sent.append(detail)
            if fails:
                raise fails
            return "Sent."

        context = replace(self.desk.context, call_id=call_id)
        request = Approval("send", "Send it", "It leaves.", detail)
        return asyncio.run(outgoing.send_once(context, request, work, again))

    def recovered(self, call_id):
        return Toolbox([], self.desk.context).recover(ToolCall(call_id, "send", "{}"))


@pytest.fixture
def sender(desk):
    return Sender(desk({SOUL: soul("approval: never")}, person=Person()))


def test_nothing_leaves_without_a_yes_even_where_the_profile_never_asks(sender):
    for person, words in [(None, "nobody"), (Person(None), "nobody"), (Person(False), "declined")]:
        sender.desk.change(person=person)
        with pytest.raises(Forbidden, match=words):
            sender.send()
    sender.desk.change(person=Person(), vault=Draft(sender.desk.vault.root, None))
    with pytest.raises(Forbidden, match="dry run"):
        sender.send()
    assert sender.sent == []


def test_what_cannot_be_shown_as_it_is_is_refused_before_asking(sender):
    for detail in ["x" * 16_001, "pay \u202e001", "ghp_" + "a1B2c3D4" * 4]:
        with pytest.raises((UsageError, Forbidden)):
            sender.send(detail)
    assert sender.sent == sender.desk.context.person.asked == []


def test_a_repeat_is_refused_unless_it_is_meant_and_then_the_person_is_warned(sender, monkeypatch):
    assert sender.send(call_id="a") == "Sent."
    for repeat in [{"call_id": "b"}, {"call_id": "a", "again": True}]:
        with pytest.raises(Forbidden, match="already sent"):
            sender.send(**repeat)
    sender.send(call_id="c", again=True)
    monkeypatch.setattr(outgoing, "RETRY_SECONDS", 0)
    sender.send(call_id="d")
    warned = ["already sent" in each.reason for each in sender.desk.context.person.asked]
    assert warned == [False, True, True]
    assert not sender.recovered("d").is_error


@pytest.mark.parametrize("failure", [Killed(), Unconfirmed("The line went dead.")])
def test_after_a_kill_or_a_silent_server_it_is_unknown_and_not_repeated(sender, failure):
    with pytest.raises(type(failure)):
        sender.send(call_id="a", fails=failure)
    assert "unknown whether it left" in sender.recovered("a").text
    with pytest.raises(Forbidden, match="unknown whether it left"):
        sender.send(call_id="b")
    assert len(sender.sent) == 1


def test_what_surely_did_not_leave_can_be_tried_again(sender):
    with pytest.raises(VaultosError, match="refused"):
        sender.send(fails=VaultosError("The server refused it."))
    assert sender.send() == "Sent."


def test_of_two_that_wait_for_approval_together_only_one_leaves(sender):
    sent = []

    class Slow:
        both = asyncio.Barrier(2)

        async def approve(self, request):
            await self.both.wait()
            return True

    async def both():
        context = replace(sender.desk.context, person=Slow())
        request = Approval("send", "Send it", "", "Hello")
        calls = [outgoing.send_once(context, request, lambda: sent.append(1)) for _ in range(2)]
        return await asyncio.gather(*calls, return_exceptions=True)

    assert sum(isinstance(each, Conflict) for each in asyncio.run(both())) == len(sent) == 1
