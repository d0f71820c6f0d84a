import pytest

from vaultos.tools.web.extract import Refused, extract

URL = "https://site.test/bread/rye"
ARTICLE = """<!doctype html><html><head><title>Rye bread</title>
<meta name="author" content="Ann Lee">
<meta property="article:published_time" content="2024-03-09"></head><body>
<nav><a href="/shop">Shop</a></nav><article><h1>Rye bread</h1>
<p>Mix the <b>flour</b> with <a href="starter">a starter</a> and wait a day. Then fold it twice,
and let it rest under a cloth until it has risen by half.</p><p hidden>Unseen words.</p>
<h2>Kit</h2><ul><li>A tin</li><li>A cloth</li></ul>
<table><tr><th>Flour</th><th>Grams</th></tr><tr><td>Rye</td><td>500</td></tr></table>
<p>Bake it for an hour at a high heat, then wrap it and leave it for two days before you cut
it, or the crumb will stick to the knife.</p></article>
<footer>Cookie policy</footer><script>track()</script></body></html>"""


def pdf(*pages):
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids["
        + "".join(f"{4 + 2 * n} 0 R " for n in range(len(pages)))
        + "]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for text in pages:
        stream = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET"
        objects += [
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


def test_an_article_keeps_its_structure_and_loses_its_frame():
    page = extract(ARTICLE.encode(), URL, "text/html")
    assert (page["title"], page["author"], page["published"]) == (
        "Rye bread",
        "Ann Lee",
        "2024-03-09",
    )
    for kept in ("**flour**", "(https://site.test/bread/starter)", "## Kit", "- A tin", "| Rye |"):
        assert kept in page["markdown"]
    for dropped in ("Shop", "Cookie", "track()", "Unseen"):
        assert dropped not in page["markdown"]


def test_whole_keeps_the_menus_but_no_script():
    markdown = extract(ARTICLE.encode(), URL, "text/html", whole=True)["markdown"]
    assert "[Shop](https://site.test/shop)" in markdown and "track()" not in markdown


def test_a_short_list_of_links_is_not_taken_for_a_menu():
    body = b'<head><base href="/posts/"></head><ul><li><a href="1">One</a></li></ul>'
    assert extract(body, URL, "")["markdown"] == "- [One](https://site.test/posts/1)"


@pytest.mark.parametrize(
    ("text", "encoding", "content_type", "opening"),
    [
        ("“Café” €5", "cp1252", "text/html; charset=ISO-8859-1", ""),
        ("お茶を飲む", "shift_jis", "text/html", '<meta charset="Shift_JIS">'),
        ("Чай", "koi8-r", "application/xhtml+xml", '<?xml version="1.0" encoding="koi8-r"?>'),
        ("Café", "utf-8", "text/html; charset=iso-8859-1", ""),
        ("Café", "utf-16", "text/plain", ""),
        ("Café", "utf-8", "text/html", '<meta charset="iso-8859-1">'),
        ("Café", "utf-8-sig", "text/plain; charset=nonsense", ""),
        ("Tea", "ascii", "text/plain; charset=zlib", ""),
        ("Зелёный чай заваривают водой, которая уже немного остыла.", "cp1251", "text/plain", ""),
    ],
)
def test_charsets(text, encoding, content_type, opening):
    assert extract((opening + text).encode(encoding), URL, content_type)["markdown"] == text


def test_text_markdown_and_json_pass_through():
    page = extract(b"# Tea\r\n\r\n<b>Hot</b>\x1b", URL, "text/markdown")
    assert (page["title"], page["markdown"]) == ("Tea", "# Tea\n\n<b>Hot</b>")
    assert extract(b'{"a": 1.10}', URL, "application/json")["markdown"] == (
        '```json\n{"a": 1.10}\n```'
    )


def test_a_pdf_is_read_by_page_whatever_its_label():
    page = extract(pdf("Sow in May", "", "Reap in August"), URL, "application/octet-stream")
    assert page["markdown"] == "## Page 1\n\nSow in May\n\n## Page 3\n\nReap in August"


@pytest.mark.parametrize(
    ("body", "content_type", "reason"),
    [
        (b"\x89PNG", "image/png", "image/png"),
        (b"PK\x03\x04\0\0", "", "binary"),
        (b"%PDF-1.4 cut", "application/pdf", "damaged"),
        (pdf(""), "application/pdf", "scan"),
        (b"", "text/html", "no text"),
        (b"<div id=app></div><script>draw()</script>", "text/html", "JavaScript"),
    ],
)
def test_what_has_no_text_is_refused_with_the_reason(body, content_type, reason):
    with pytest.raises(Refused, match=reason):
        extract(body, URL, content_type)
