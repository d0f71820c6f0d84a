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
