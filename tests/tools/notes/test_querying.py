from vaultos.agent import tokens

FILES = {
    "Farm/Beds/North.md": "---\nsize: 4\n---\n#soil [[Plan]]\n- [ ] Weed 📅 2001-01-01\n",
    "Farm/Plan.md": "- [ ] Order seed #shop\n- [x] Dig\n\n[[Nort]]\n",
    "Beds.base": "filters: size > 1\nviews:\n  - {type: table, name: Big, order: [size]}\n",
}


def test_lists_one_level_of_a_folder(desk):
    d = desk(FILES)
    assert d.ok("list_notes", folder="farm/") == "In farm:\nFarm/Beds/ (1)\nFarm/Plan.md"
    assert "Farm/ (2)\nBeds.base" in d.ok("list_notes")
    assert "no folder" in d.refused("list_notes", folder="Barn")


def test_each_query_gives_its_rows_and_their_sources(desk):
    d = desk(FILES)
    north, plan = "Farm/Beds/North.md", "Farm/Plan.md"
    for name, arguments, expected, sources in [
        ("note_info", {"path": "Plan"}, f"Backlinks\n  {north}", {plan, north}),
        ("tasks", {"overdue": True}, "1\n[ ] Weed (overdue since 2001-01-01)", {north}),
        ("tasks", {"tag": "#shop"}, "1\n[ ] Order seed", {plan}),
        ("tasks", {"status": "done"}, "1\n[x] Dig", {plan}),
        ("query", {"text": "TABLE size WHERE size"}, "| [[North]] | 4 |", {north}),
        ("query", {"text": "TASK WHERE due"}, "(Farm/Beds/North.md:5)", {north}),
        ("base", {"path": "Beds"}, f"| {north} | 4 |", {"Beds.base", north}),
        ("lint", {"kind": "broken-link"}, "did you mean [[North]]?", {plan, north}),
    ]:
        result = d.call(name, **arguments)
        assert expected in result.text
        assert set(result.sources) == sources
    assert "Choose from" in d.refused("lint", kind="typos")


def test_a_long_list_comes_in_pages_each_with_its_own_sources(desk):
    d = desk({f"N{n}.md": f"- [ ] Water the tray numbered {n}\n" for n in range(60)})
    d.change(output_tokens=500)
    pages = [d.call("tasks", page=page) for page in (1, 2)]
    assert "Page 2 of 2" in pages[1].text
    assert all(tokens.count(page.text) <= 500 for page in pages)
    assert all(path in page.text for page in pages for path in page.sources)
    assert len({*pages[0].sources, *pages[1].sources}) == 60
