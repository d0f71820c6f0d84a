import json

FILES = {"Farm.md": "- [ ] Weed #a 📅 2001-01-01\n- [ ] Sow\n- [x] Dig #a ✅ 2001-01-03\n"}


def test_ranges_queries_and_the_agenda(command, make_vault):
    vault = make_vault(FILES)

    def described(*arguments):
        found = json.loads(command(vault, "tasks", *arguments, "--json").stdout)
        return [task["description"] for task in found]

    assert described("--completed", "2001-01") == ["Dig #a"]
    assert described("--query", "sort by description", "--tag", "a") == ["Dig #a", "Weed #a"]
    assert described("--query", "preset this_file\nno tags", "--this", "Farm") == ["Sow"]
    assert "1 of 3 tasks" in command(vault, "tasks", "--query", "limit 1", "--json").stderr
    assert json.loads(command(vault, "agenda", "--json").stdout)["overdue"]["total"] == 1
