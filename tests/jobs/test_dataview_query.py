from vaultos.jobs.query import _is_dataview, run_query


def test_a_dataview_query_gives_its_rows_with_the_notes_behind_them(make_vault):
    vault = make_vault({"Tea.md": "stock:: 1\nshop:: [[Shop]]", "Shop.md": "town:: Ely"})
    [found], total = run_query(vault, None, "TABLE shop.town WHERE stock AND stock < 2")
    assert (found.line, total) == ("File: [[Tea]]; shop.town: Ely", 1)
    assert found.sources == ["Tea.md", "Shop.md"]


def test_words_that_start_like_a_query_are_a_search():
    searches = ["table tennis", "task-todo:rent", "calendar", "list of gifts from Paris"]
    assert not any(map(_is_dataview, searches))
