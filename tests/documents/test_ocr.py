"""Scans and photos, read by the real RapidOCR."""

import os
from io import BytesIO

import pytest

from tests.documents.samples import sample, samples
from tests.index.helpers import found, hits
from vaultos.documents import ocr, pdf, process
from vaultos.documents.reader import DocumentReader, describe_scans

pytestmark = pytest.mark.full

INVOICE = (
    "Invoice 2291\nKettle repairs, Müller & Söhne\n"
    "Boiler valve 84.50\nLabour 120.00\nTotal due €204.50"
)


@pytest.fixture(autouse=True)
def with_ocr(monkeypatch):
    monkeypatch.delenv("VAULTOS_NO_OCR")


def page():
    return pdf.picture_of(sample("Invoice.pdf"), 1).crop((0, 0, 1400, 700))


def saved(picture, kind, **options):
    picture.save(output := BytesIO(), kind, **options)
    return output.getvalue()


@pytest.mark.parametrize("degrees", [3, 90, 180])
def test_a_turned_photo_keeps_each_price_with_its_item_and_needs_no_network(degrees, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("It connected."))
    assert ocr.text_in(page().rotate(degrees, expand=True, fillcolor="white")) == INVOICE


def test_scans_come_after_the_notes_and_are_read_once(indexed, open_index, config, monkeypatch):
    pictures = {
        "Photo.jpg": saved(page(), "JPEG"),
        "Wall.png": saved(page().crop((0, 0, 60, 60)), "PNG"),
    }
    vault, index = indexed(
        samples("Invoice.pdf") | pictures | {"Tea.md": "A valve", "Cut.png": "x"}
    )
    assert found(index, "valve") == ["Tea"]
    index.read_documents(by_ocr=True)
    links = {hit.link for hit in hits(index, "boiler")}
    assert links == {"[[Invoice.pdf#page=1]]", "[[Photo.jpg]]"}
    assert list(index.status().skipped) == ["Cut.png"]

    monkeypatch.setattr(process, "_COMMAND", ("no-such-program",))
    os.rename(vault.root / "Photo.jpg", vault.root / "Bill.jpg")
    (config.index_folder(vault.root) / "keywords.json").unlink()
    rebuilt = open_index(vault)
    rebuilt.refresh()
    rebuilt.read_documents(by_ocr=True)
    assert sorted(found(rebuilt, "boiler")) == ["Bill.jpg", "Invoice.pdf"]
    assert not rebuilt.waiting_documents(by_ocr=True)


def test_a_long_scan_says_what_is_left_and_goes_on_from_there(tmp_path):
    fax = saved(page(), "TIFF", save_all=True, append_images=[page()])
    with DocumentReader(tmp_path) as reader:
        assert "not read: 2." in describe_scans(reader.read("Fax.tif", fax, ocr_seconds=1e-9))
        whole = reader.read("Fax.tif", fax, ocr_seconds=1e-9)
    assert [(each.page, each.text) for each in whole.sections] == [(1, INVOICE), (2, INVOICE)]


def test_read_note_gives_a_scans_text_and_a_photo_with_its_text(desk):
    d = desk(samples("Invoice.pdf") | {"Photo.jpg": saved(page(), "JPEG")})
    assert d.ok("read_note", path="Invoice.pdf").endswith(f"a character.]\n{INVOICE}")
    photo = d.call("read_note", path="Photo.jpg")
    assert INVOICE in photo.text and photo.images
