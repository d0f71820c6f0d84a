FILES = {
    "Farm.md": "- [ ] Weed 🔁 every week 📅 2001-01-01\n- [x] Dig ✅ 2001-01-03\n",
    "Board.md": "---\nTQ_extra_instructions: not done\n---\n",
    "Ada.md": "birthday:: 1984-03-09",
}


def test_a_range_and_a_query(desk):
    d = desk(FILES)
    assert d.ok("tasks", completed="2001-W01").startswith("Tasks found: 1\n[x] Dig")
    result = d.call("tasks", query="group by due\nsort by function 1", this="Board")
    assert "JavaScript" in result.text and "1 task\n#### 2001-01-01 Monday\n" in result.text
    assert set(result.sources) == {"Farm.md", "Board.md"}
    assert "Line 1" in d.refused("tasks", query="dew today")


def test_a_tick_tells_of_the_next_occurrence(desk):
    d = desk(FILES)
    assert "the next is due on 2001-01-08" in d.ok("tick_task", path="Farm", task="weed")


def test_the_agenda_names_its_sources(desk):
    result = desk(FILES).call("agenda")
    assert "Overdue (1):" in result.text and "Ada: birthday" in result.text
    assert set(result.sources) == {"Farm.md", "Ada.md"}
