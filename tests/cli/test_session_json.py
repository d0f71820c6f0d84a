"""The fields that a conversation has as JSON."""

from vaultos.agent.messages import Context, UserMessage
from vaultos.cli.session import _message_json


def test_a_context_item_has_only_what_its_transcript_keeps():
    (item,) = _message_json(UserMessage("why", (Context("quoted", "Because."),)))["context"]
    assert item.keys() == {"kind", "text", "label", "sources", "outside"}
