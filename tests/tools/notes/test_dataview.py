def test_a_task_that_a_query_showed_can_be_ticked_by_its_line(desk):
    d = desk({"Plan.md": "# Farm\n- [ ] Weed [bed:: 2]\n  - [ ] Sharpen the hoe\n"})
    shown = d.ok("query", text="TASK WHERE bed OR bde")
    assert shown.splitlines() == [
        "Found: 1 task",
        "Warning: no note has the field `bde`",
        "- [ ] Weed [bed:: 2] (Plan.md:2)",
        "  - [ ] Sharpen the hoe (Plan.md:3)",
    ]
    d.ok("tick_task", path="Plan", task="3")
    assert "[x] Sharpen the hoe" in d.ok("query", text="TASK WHERE completed")
    assert "write TABLE for SELECT" in d.refused("query", text="SELECT bed")


def test_a_secret_is_removed_before_a_query_can_cut_or_change_it(desk):
    key = "sk-ant-api03-" + "Ab3dEf6hIj9kLm2nOp5qRs8t" * 3
    note = f"---\nkey: {key}\n---\nold:: {key}\n\n- [ ] {'use ' * 33}{key} 📅 2020-01-01\n"
    base = "formulas: {f: key.lower()}\nviews:\n- {type: table, name: A, order: [formula.f]}\n"
    d = desk({"Key.md": note, "Keys.csv": f"key\n{key}\n", "Keys.base": base})
    for shown in (
        d.ok("query", text='TABLE split(key, "-"), upper(old), upper(file.tasks.text) FROM "Key"'),
        d.ok("query", text='TABLE upper(key) FROM csv("Keys.csv")'),
        d.ok("read_note", path="Keys.base"),
        d.ok("agenda"),
    ):
        assert "secret removed" in shown.lower() and "ab3def" not in shown.lower()
    d.ok("tick_task", path="Key", task="6")
    assert f"- [x] {'use ' * 33}{key}" in d.text("Key.md")
