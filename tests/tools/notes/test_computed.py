"""Reading a note shows the rows of its queries, as Obsidian would."""

from tests.tools.desk import SOUL, soul
from vaultos.agent import tokens
from vaultos.vault import computed

BASE = (
    "filters: file.hasTag('tea')\nviews:\n- {type: table, name: All}\n- {type: table, name: Own}\n"
)
NOTES = {
    "Teas/Oolong.md": "---\ntags: [tea]\n---\nprice:: 7\n\n- [ ] Order oolong 📅 2027-01-04\n",
    "Teas/Sencha.md": "---\ntags: [tea]\n---\nprice:: 9\n",
    "Teas.base": BASE,
}


def block(language, code):
    return f"```{language}\n{code}\n```\n"


def results_of(text):
    return text.partition("The note's text ends here")[2]


def test_each_kind_of_query_is_run_and_marked_as_computed(desk):
    home = "\n".join(
        [
            block("dataview", "TABLE price FROM #tea WHERE price > this.budget"),
            "> [!todo]\n> ```tasks\n> not done\n> ```\n",
            block("base", BASE),
            "![[Teas.base#Own]]\n",
            block("dataviewjs", "dv.list([1])"),
            block("dataview", "SELECT * FROM tea"),
        ]
    )
    output = desk({**NOTES, "Home.md": f"budget:: 8\n\n{home}"}).call("read_note", path="Home")

    assert home in output.text
    dataview, tasks, base, embed, script, broken = results_of(output.text).split("\n\n[")[1:]
    assert dataview.startswith("dataview, line 3]") and "Sencha" in dataview
    assert "Oolong" not in dataview
    assert "Order oolong" in tasks
    assert "2 rows in the view 'All'" in base and "Its other views: Own." in base
    assert "2 rows in the view 'Own'" in embed
    assert "Not run: it is JavaScript" in script and "Not run" in broken
    assert {"Teas/Oolong.md", "Teas/Sencha.md", "Teas.base"} <= set(output.sources)


def test_only_the_queries_that_the_reader_would_see_are_run(desk):
    query = block("dataview", "LIST FROM #tea")
    text = f"# Plain\n%%\n\n{query}\n%%\n\n````\n{query}````\n# Teas\n{query}"
    d = desk({**NOTES, "Home.md": text})
    assert not results_of(d.ok("read_note", path="Home#Plain"))
    assert results_of(d.ok("read_note", path="Home")).count("Oolong]]") == 1


def test_a_base_file_is_read_with_its_first_view(desk):
    assert "2 rows in the view 'All'" in results_of(desk(NOTES).ok("read_note", path="Teas.base"))


def test_a_hidden_note_is_in_no_row_and_no_total(desk):
    home = block("dataview", "LIST FROM #tea") + block("tasks", "not done") + "![[Teas.base]]\n"
    d = desk({**NOTES, "Home.md": home, SOUL: soul("deny: [Teas/Oolong.md]")})
    text = d.ok("read_note", path="Home")
    assert "Sencha" in text and "olong" not in text and "2 rows" not in text


def test_many_rows_and_many_queries_are_bounded_and_say_so(desk):
    teas = {f"Teas/A tea with a long name, number {n}.md": "#tea" for n in range(60)}
    count = computed.MAX_BLOCKS + 1
    d = desk({**teas, "Home.md": block("dataview", "LIST FROM #tea") * count})
    text = d.ok("read_note", path="Home")
    assert tokens.count(text) <= d.context.output_tokens
    assert text.count("60 rows (") == text.count("more lines not shown") == count - 1
    assert text.count("too many queries") == 1


def test_a_note_with_queries_can_be_rewritten_once_it_is_read(desk):
    query = block("dataview", "LIST FROM #tea")
    d = desk({**NOTES, "Home.md": query})
    d.ok("read_note", path="Home")
    d.ok("write_note", path="Home", content=f"# Teas\n{query}", overwrite=True)
    assert d.text("Home.md") == f"# Teas\n{query}"
