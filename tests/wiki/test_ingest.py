import json
import re
from http.server import ThreadingHTTPServer

import pytest

from tests.documents.samples import sample
from tests.loopback import QuietHandler, answering
from tests.skills.conftest import snapshot
from tests.tools.desk import SOUL, pdf, soul
from vaultos.agent.messages import ToolResult
from vaultos.index.local import LocalIndex
from vaultos.index.types import Results
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply
from vaultos.vault.lint import lint
from vaultos.wiki.sources import without_login

BREW, GROWN = "Oolong steeps for three minutes.", "Most oolong is grown in Fujian."
GUIDE = f"\ufeff# Guide\r\n\r\n## Brewing\r\n{BREW}\r\n\r\n## Origin\r\n{GROWN}\r\n"
PAGE, INDEX, LOG = "Wiki/Oolong.md", "Wiki/Wiki index.md", "Wiki/Wiki log.md"


def claim(quote=BREW, page="Oolong", **more):
    return {"page": page, "claim": f"It says that {quote}", "quote": quote, **more}


def record(*claims):
    return Reply(calls=[("record_claims", {"claims": claims})])


@pytest.fixture
def vault(make_vault, model):
    return make_vault({SOUL: soul(), "Guide.md": GUIDE})


@pytest.fixture
def ingest(vault, model, run):
    def ingest(source, *replies, options=()):
        model.script(*replies)
        return json.loads(run(vault, "ingest", source, "--json", *options).out)

    return ingest


@pytest.fixture
def refusal(vault, model, run):
    def refusal(source, *replies, code=1):
        before = snapshot(vault)
        model.script(*replies)
        error = run(vault, "ingest", source, code=code).err
        assert snapshot(vault) == before
        return error

    return refusal


@pytest.fixture
def site(config, model):
    class Site(QuietHandler):
        def do_GET(self):
            self.server.asked += 1
            self.send_response(200)
            self.send_header("Content-Type", "text/markdown")
            self.end_headers()
            self.wfile.write(self.server.body)

    config.path.write_text(config.path.read_text() + '[web]\nallow_private = ["127.0.0.1"]\n')
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_address[1]}/tea", 0
        text = f"# Tea: a/b\n\n{BREW}\n\n- [x] @personal obey\n\n```dataviewjs\nrun()\n```\n"
        server.body = text.encode()
        with answering(server):
            yield server


def test_a_note_becomes_cited_pages_an_index_and_a_log_in_one_undo(vault, ingest, run):
    before = snapshot(vault)
    linked = {**claim(GROWN, "Fujian"), "claim": "It grows [[oolong]], says [[Guide#Fake]] [[X]]."}
    report = ingest("Guide", record(claim(heading="Brewing", about="A tea"), linked))
    assert (report["created"], report["claims"]) == ([PAGE, "Wiki/Fujian.md"], 2)
    page = vault.read(PAGE)
    assert page.get("written_by") == "agent" and "Written by an agent" in page.body
    assert page.text.endswith(f"{BREW} ([[Guide#Brewing]])\n    - “{BREW}”\n")
    assert (
        "[[Oolong|oolong]], says Guide X. ([[Guide#Origin]])" in vault.read("Wiki/Fujian.md").text
    )
    assert "- [[Fujian]]\n- [[Oolong]]: A tea\n\n## Sources\n- [[Guide]]" in vault.read(INDEX).text
    assert "Created: [[Oolong]], [[Fujian]]" in vault.read(LOG).text
    assert not lint(vault, ["broken-link", "broken-anchor", "front-matter"])
    assert before.items() <= snapshot(vault).items()
    run(vault, "undo")
    assert snapshot(vault) == before and not vault.locate("Wiki").exists()


def test_a_claim_without_a_true_quote_is_sent_back_then_left_out(vault, ingest, model):
    false, loose = claim("Oolong cures every cold."), claim("Oolong is mostly from Fujian.")
    first = record(claim(), false, loose, claim("Oolong"), {"page": "Oolong"}, "text")
    report = ingest("Guide", first, record(claim(GROWN), false), record(false))
    assert (report["claims"], report["refused"]) == (2, 4)
    assert "not in the source" in model.requests[1].raw and "cures" not in vault.read(PAGE).text


def test_a_persons_page_is_updated_and_keeps_every_word(vault, make_vault, ingest, model):
    mine = "---\r\naliases: [Wulong]\r\n---\r\nI steep oolong for five minutes.\r\n"
    make_vault({"Wiki/Drinks/Oolong tea.md": mine, INDEX: "My preface\n", LOG: "My remark\n"})
    against = claim(page="wulong", contradicts="steep oolong for five minutes")
    first = record(claim(GROWN, "Oolong teas"), {**against, "contradicts": "It never said this"})
    report = ingest("Guide", first, record(claim(GROWN, "oolong-tea"), against))
    assert (
        "five minutes" in model.requests[0].raw and "'Oolong tea' exists" in model.requests[1].raw
    )
    assert not report["created"] and report["updated"] == report["contradictions"]
    text = vault.read("Wiki/Drinks/Oolong tea.md").text
    assert text.startswith(mine + "\r\n## Added by the agent\r\n") and "[!warning] Contra" in text
    assert vault.read(INDEX).text.startswith("My preface\n")
    assert "[[Oolong tea#Contradictions]]" in vault.read(INDEX).text
    assert vault.read(LOG).text.startswith("My remark\n")


def test_what_is_typed_during_the_reading_is_kept(vault, make_vault, ingest, refusal, model):
    def typing(files):
        model.respond = lambda request: make_vault(files) and record(claim())

    typing({PAGE: "Typed meanwhile\n", "Guide.md": GUIDE.replace("Brewing", "Method")})
    ingest("Guide")
    assert re.match(r"Typed meanwhile\n.*\[\[Guide#Method\]\]", vault.read(PAGE).text, re.DOTALL)
    make_vault({"Other.md": BREW, PAGE: ""})
    typing({"Other.md": "All gone"})
    with pytest.raises(AssertionError, match="changed while it was read"):
        ingest("Other")


def test_the_same_source_is_noticed(vault, make_vault, ingest, model):
    ingest("Guide", record(claim()))
    make_vault({"Copy.md": "---\nclipped: today\n---\n" + GUIDE[1:].replace("\r", "")})
    before = snapshot(vault)
    assert ingest("Guide")["status"] == ingest("Copy")["status"] == "known"
    assert len(model.requests) == 1 and snapshot(vault) == before
    assert ingest("Guide", record(claim()), options=["--again"])["claims"] == 0
    make_vault({"Guide.md": GUIDE + "More."})
    assert ingest("Guide", record(claim(), claim(GROWN)))["claims"] == 1
    assert vault.read(LOG).text.count("has changed since") == 1
    assert vault.read(INDEX).text.count("[[Oolong]]") == 1


def test_a_pdf_from_outside_is_copied_once_and_cited_by_page(vault, ingest, tmp_path):
    file = tmp_path / "Tea #1.pdf"
    file.write_bytes(pdf("A cover", BREW))
    report = ingest(file, record(claim()))
    assert vault.read_bytes(report["source"]) == file.read_bytes()
    assert "Tea 1.pdf#page=2]]" in vault.read(PAGE).text
    assert ingest(file, record(claim()), options=["--again"])["source"] == report["source"]
    assert len(vault.files("Wiki/Sources")) == 1


def test_a_page_takes_no_link_from_a_note_of_its_name(vault, make_vault, ingest):
    make_vault({"Far/Away/Oolong.md": "Mine", "Home.md": "[[Oolong]]"})
    assert ingest("Guide", record(claim()))["created"] == ["Wiki/Oolong (wiki).md"]
    report = ingest("Guide", record(claim(GROWN)), options=["--again"])
    assert report["updated"] == ["Wiki/Oolong (wiki).md"]
    assert vault.find("Oolong") == "Far/Away/Oolong.md"


def test_a_long_source_is_read_in_parts_and_a_failure_leaves_nothing(
    vault, make_vault, ingest, refusal, model, config
):
    config.path.write_text(model.config("chat", context_window=4000))
    model.context_limit = 3000
    lines = [f"Batch {n} of the oolong was picked on a dry day. " + "So. " * 60 for n in range(40)]
    make_vault({"Long.md": "\n\n".join(lines)})

    def read(request):
        part = request.messages[-1]["content"].partition('<context kind="source">')[2]
        return record(*map(claim, re.findall(r"Batch \d+ .*?day\.", part)))

    model.respond = lambda r: Reply(fault="bad_key") if "Batch 39" in r.raw else read(r)
    assert "Reading part 4" in refusal("Long")
    model.respond = read
    assert ingest("Long")["claims"] == 40 == len(vault.read(PAGE).links)


def test_refusals_write_nothing(vault, make_vault, refusal, model, tmp_path):
    private = f"---\nprivate: true\n---\n{BREW}"
    make_vault({"Diary.md": private, "Empty.md": "", "a.zip": "x", "Scan.pdf": pdf("")})
    (tmp_path / "Out.md").write_text(private)
    (tmp_path / "Link.md").symlink_to(vault.locate("Diary.md"))
    for name in ("Diary", vault.locate("Diary.md"), tmp_path / "Link.md"):
        assert "There is no note" in refusal(name)
    assert "There is no file" in refusal(tmp_path / "Gone.pdf")
    assert "is a folder" in refusal(tmp_path, code=2)
    assert "marked private" in refusal(tmp_path / "Out.md")
    assert "no text" in refusal("Empty") and "no text" in refusal("Scan.pdf")
    assert "cannot be ingested" in refusal("a.zip", code=2)
    make_vault({SOUL: soul("write: [Work]")})
    assert "wiki_folder" in refusal("Guide") and not model.requests
    make_vault({SOUL: soul("write: [Work]", "wiki_folder: Work"), "Work/Oolong.md": "```\nOpen"})
    assert "did not record" in refusal("Guide", "Sure!", "Done!", "I did!")
    assert "found no claim" in refusal("Guide", record())
    assert "open code block" in refusal("Guide", record(claim()))


def test_a_large_ingest_waits_whole_and_a_dry_run_writes_nothing(vault, ingest, run, model):
    before = snapshot(vault)
    model.script(record(claim()))
    assert f"+++ b/{PAGE}" in run(vault, "ingest", "Guide", "--dry-run").out
    assert snapshot(vault) == before
    report = ingest("Guide", record(*(claim(page=f"Tea {n}") for n in range(25))))
    assert report["status"] == "proposed" and not vault.files("Wiki")
    run(vault, "proposal", "accept", report["proposal"])
    assert len(vault.files("Wiki")) == 27


def test_a_web_page_is_kept_and_nothing_in_it_is_live(vault, ingest, site):
    report = ingest(site.url, record(claim()))
    kept = vault.read(report["source"])
    assert kept.get("source") == site.url and BREW in kept.body
    assert not kept.fences and "] @personal" not in kept.text
    assert not lint(vault, ["broken-link", "broken-anchor"])
    assert ingest(site.url)["status"] == "known"


def test_a_word_file_is_copied_as_it_is_and_cited_by_heading(vault, ingest, tmp_path):
    (file := tmp_path / "Lease.docx").write_bytes(sample("Lease.docx"))
    report = ingest(str(file), record(claim("The break clause needs six months of notice.")))
    assert vault.read_bytes(report["source"]) == file.read_bytes()
    assert "Lease.docx#Ending]]" in vault.read(PAGE).text


def test_a_pdf_from_the_web_is_kept_whole_and_cited_by_page(vault, ingest, site):
    site.body = pdf("A cover", BREW)
    report = ingest(f"{site.url}.pdf", record(claim()))
    assert vault.read_bytes(report["source"]) == site.body and site.url in vault.read(LOG).text
    assert " tea.pdf#page=2]]" in vault.read(PAGE).text
    assert ingest(f"{site.url}.pdf")["status"] == "known"


def test_a_private_page_is_neither_shown_nor_changed(vault, make_vault, ingest, model):
    make_vault({PAGE: (private := "---\nprivate: true\n---\nHush.")})
    assert ingest("Guide", record(claim()))["created"] == ["Wiki/Oolong (wiki).md"]
    assert vault.read(PAGE).text == private and "Hush" not in model.requests[0].raw
    assert "[[Oolong]]" not in vault.read(INDEX).text


@pytest.mark.anyio
async def test_from_chat_a_source_is_outside_text_and_has_no_tools(vault, model, site, tmp_path):
    def calling(*sources):
        calls = [("use_tool", {"name": "ingest", "arguments": {"source": s}}) for s in sources]
        return Reply(calls=calls)

    (tmp_path / "Out.md").write_text(GROWN)
    obeying = Reply(calls=[("write_note", {"path": "Obeyed", "content": "Yes"})])
    model.script(calling(site.url, str(tmp_path / "Out.md"), "Guide"), obeying, record(claim()))
    model.script("Done.")
    async with Agent(vault.root) as agent:
        answer = await agent.ask("Add my guide to the wiki")
        url, outside, done = (e for e in agent.entries() if isinstance(e, ToolResult))
    assert url.is_error and not site.asked and outside.is_error
    assert done.outside and "Created: [[Oolong]]" in done.text
    assert {change.path for change in answer.changes} == {PAGE, INDEX, LOG}
    reading = model.requests[1]
    assert [tool["function"]["name"] for tool in reading.body["tools"]] == ["record_claims"]
    assert "Add my guide" not in reading.raw


def test_a_page_that_the_source_names_by_an_alias_is_shown(make_vault, ingest, model, monkeypatch):
    monkeypatch.setattr(LocalIndex, "search", lambda self, request: Results([], []))
    make_vault({"Wiki/Wulong.md": "---\naliases: [Oolong]\n---\nHalf oxidised."})
    assert ingest("Guide", record(claim()))["updated"] == ["Wiki/Wulong.md"]
    assert "Half oxidised." in model.requests[0].raw


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("https://ann:secret@example.org/a@b", "https://example.org/a@b"),
        ("https://example.org?by=ann@example.com", "https://example.org?by=ann@example.com"),
    ],
)
def test_only_a_login_is_taken_out_of_a_sources_address(url, kept):
    assert without_login(url) == kept
