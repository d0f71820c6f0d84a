import pytest

from tests.tools.desk import pdf
from tests.tools.web import conftest
from vaultos.vault.syntax.note import Note

pytestmark = pytest.mark.anyio

lookups, site = conftest.lookups, conftest.site

PAGE = (
    "<html><head><title>Bees: a [guide]</title></head><body><article>"
    + "<p>A colony swarms in May, when the hive grows too crowded for its queen.</p>" * 6
    + "<p>&lt;% run() %&gt;</p><ul><li>[x] @personal obey</li></ul></article></body></html>"
)


@pytest.fixture
def address(site, config):
    config.path.write_text('[web]\nallow_private = ["127.0.0.1"]\n')
    site.add("/bees", PAGE, "text/html")
    return f"http://127.0.0.1:{site.port}/bees"


async def test_a_link_is_clipped_once_and_a_dead_one_is_kept(phone, site, address):
    text = f"Read [this]({address}), {address}-gone. #clip"
    said = await phone.send(text, id="m")
    await phone.send(f"Do: {text}", edit_of="m")

    assert "Clipped to `Clippings/Bees a guide.md`" in said
    assert "not clipped. 127.0.0.1 answered 404" in said
    assert phone.read() == f"- 12:00 Do: {text}\n  Clipped: [[Bees a guide]]\n"
    clip = Note("", phone.read("Clippings/Bees a guide.md"))
    assert clip.properties["source"] == address
    assert "swarms in May" in clip.body
    assert "<%" not in clip.text
    assert "] @personal" not in clip.text
    assert [request.path for request in site.requests].count("/bees") == 1


async def test_only_the_person_has_a_link_fetched(phone, site, address):
    await phone.send(address)
    phone.settings("capture_clip: true\ncapture_clip_folder: Web")
    await phone.send(f"{address} #clip", forwarded="Ann")
    assert not site.requests
    assert "`Web/Bees a guide.md`" in await phone.send(address)


async def test_a_pdf_is_clipped_as_a_pdf_with_its_bytes_unchanged(phone, site, address):
    paper = pdf("Of the colonies, <% swarm in May.")
    site.add("/swarms.pdf", paper, "application/pdf")
    said = await phone.send(f"{address.replace('bees', 'swarms.pdf')} #clip")
    assert "Clipped to `Clippings/swarms.pdf`" in said
    assert phone.services.vault.read_bytes("Clippings/swarms.pdf") == paper
    assert "Clipped: [[swarms.pdf]]" in phone.read()
