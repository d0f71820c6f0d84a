"""The vault's drive leaves while jobs and requests in notes are served."""

import pytest

from tests.vault.drive import Drive
from vaultos.gateway.notes.door import NotesDoor
from vaultos.vault import mount


@pytest.mark.anyio
async def test_jobs_keep_their_state_and_catch_up(device, model):
    model.respond = lambda request: "Made."
    device.job("schedule: every 1h", "deliver: [phone]")
    await device.at(0, "2027-01-04 07:00")
    with Drive(device.vault.root).unmounted():
        await device.at("2027-01-04 08:00", "2027-01-04 09:00")
    await device.at(60)
    assert [status for status, *_ in device.story()] == ["ran", "missed", "ran"]
    assert device.sent() == ["Made."] * 2


@pytest.mark.anyio
async def test_a_run_whose_drive_leaves_is_recorded_when_it_is_back(device, model):
    drive = Drive(device.vault.root)
    model.respond = lambda request: drive.unmount() or "Made."
    device.job("schedule: every 1h", "deliver: [phone]")
    await device.at(0, "2027-01-04 07:00", 60)
    drive.mount()
    await device.at(60)
    assert [status for status, *_ in device.story()] == ["failed"]
    assert ["mounted" in text for text in device.sent()] == [True]
    assert len(model.requests) == 1


def test_a_box_ticked_while_the_drive_was_away_is_heard(device):
    device.write({"Agent/Profiles/personal/SOUL.md": "---\nlisten: [Asks]\n---\n"})
    device.write({"Asks/Tea.md": "- [ ] @personal Which tea?\n"})
    mount.track_folder(device.vault.root, device.config)  # as `serve` does first
    door, drive = NotesDoor(device.services), Drive(device.vault.root)
    door.scan()
    with drive.unmounted():
        assert not door.scan()
        (drive.away / "Asks/Tea.md").write_text("- [x] @personal Which tea?\n")
    assert [request.path for request in door.scan([])] == ["Asks/Tea.md"]
