from vaultos.capture.entries import (
    CapturedFile,
    CapturedMessage,
    CaptureEntries,
    CaptureEntry,
    WrittenItem,
)
from vaultos.gateway.messages import Attachment, Chat, Incoming


def test_an_entry_comes_back_as_it_was_saved_whatever_an_adapter_gave(phone):
    piece = CapturedMessage("Half \ud83c", ["tea"], {"a": CapturedFile(None)})
    written = WrittenItem("k:0", "Day.md", "", True, "- Tea\n", ["tea"])
    entry = CaptureEntry("k", "phone", 7, None, "2027-03-04", {"1": piece}, written=written)
    entries = CaptureEntries(phone.services.store)
    entries.save(entry)
    assert entries.recent() == [entries.get("k")] == [entry]


def test_a_queued_message_comes_back_whatever_an_adapter_gave():
    file = Attachment("sticker", "a.webp", size=None, data=bytes(range(256)))
    message = Incoming(1, "me", Chat(7, None), "Half \ud83c", sender_name=None, attachments=(file,))
    assert Incoming.from_json(message.to_json()) == message
