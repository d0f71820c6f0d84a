import pytest

from vaultos.cli.app import run
from vaultos.errors import EditRefused
from vaultos.vault.syntax.kanban import BLOCKED, DOING, DONE, TO_DO, Board, Card
from vaultos.vault.syntax.note import Note

FRONT = "---\n\nkanban-plugin: board\n\n---\n\n"
CARD = "- [ ] Count stock #shop @{2027-01-05} ^a1\n\tBoth sheds\n\t- [ ] The small one\n"
END = '***\n\n## Archiv\n\n- [x] Old\n\n%% kanban:settings\n```\n{"lane-width":240}\n```\n%%'


def saved(to_do="", doing="", more=""):
    """As the plugin writes a board."""
    return (
        f"{FRONT}## Someday\n\n- [ ] Sail\n\n\n## To-Do (5)\n\n{to_do}- [ ] Sweep\n\n\n"
        f"## 🟡 In Progress\n\n{doing}\n\n## Done\n\n**Complete**\n\n\n{more}{END}"
    )


def test_lanes_are_known_through_their_decoration_and_the_archive_is_none():
    board = Board(Note("B.md", saved(CARD)))
    assert [lane.name for lane in board.lanes] == ["Someday", TO_DO, DOING, DONE]
    card = board.cards[1]
    assert (card.id, card.title) == ("a1", "Count stock #shop @{2027-01-05}")
    assert card.details == ["Both sheds", "- [ ] The small one"] and len(board.cards) == 3


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_move_changes_only_the_cards_lines(bom, newline):
    def styled(text):
        return (bom + text.replace("\n", newline)).encode()

    board = Board(Note.from_bytes("B.md", styled(saved(CARD))))
    card = board.cards[1]
    assert board.move(card, card, DOING).note.encode() == styled(saved(doing=CARD))
    blocked = saved(more=f"## Blocked\n\n{CARD}\n\n")
    assert board.move(card, card, BLOCKED).note.encode() == styled(blocked)


@pytest.mark.parametrize(
    "body",
    [
        "",
        "## Done",
        "## Done\n\n\tIndented words\n",
        "## Done\n## Mine\n* [ ] Theirs",
        "## Done\n**Complete**\n%% kanban:settings\n```\n{}\n```\n%%",
        "## Done\n1. [x] Theirs\n%% kanban:settings\n```\n{}\n```\n%%",
        "## Mine\n- Theirs\n\n```\n## Done\n```\n",
    ],
)
def test_a_card_lands_in_its_lane_of_a_board_typed_by_hand(body):
    before = Board(Note("B.md", FRONT + body))
    after = before.put(Card(TO_DO, ("- [ ] New",)).ticked(), DONE)
    assert [(c.lane, c.details) for c in after.cards if c.title == "New"] == [(DONE, [])]
    assert len(after.cards) == len(before.cards) + 1
    remaining = iter(after.note.text.splitlines())
    assert all(line in remaining for line in before.note.text.splitlines())


def test_a_card_that_would_be_swallowed_is_refused():
    with pytest.raises(EditRefused, match="unclosed code block"):
        Board(Note("B.md", FRONT + "## Mine\n```\n")).put(Card(TO_DO, ("- [ ] New",)), TO_DO)


def test_an_ordinary_note_is_not_made_a_board():
    with pytest.raises(EditRefused, match="kanban-plugin: board"):
        Board(Note("Board.md", "## Directors\n- Ines\n"))


SETTINGS = END[END.index("%%") :]
LANES = f"{FRONT}## Doing\n\n* [ ] Sail\n\nA remark\n\n## Later\n\n- [ ] Sweep\n\n\n"


def edited(make_vault, text, *arguments):
    vault = make_vault({"B.md": text})
    assert run(["note", arguments[0], "B", "--vault", str(vault.root), *arguments[1:]]) == 0
    return vault.read("B.md").text


@pytest.mark.parametrize("end", [END, SETTINGS, SETTINGS + "\n", ""])
@pytest.mark.parametrize("heading", [[], ["--heading", "Later"]])
@pytest.mark.parametrize("text", ["- [ ] Row", "Row", "* [ ] Row"])
def test_an_append_lands_in_the_last_lane(make_vault, end, heading, text):
    wanted = LANES.replace("Sweep\n", "Sweep\n- [ ] Row\n") + end
    assert edited(make_vault, LANES + end, "append", *heading, "--", text) == wanted


@pytest.mark.parametrize(
    ("board", "heading", "text", "after", "added"),
    [
        (LANES + END, "Archiv", "- [x] Row", "Old\n", "- [x] Row\n"),
        (LANES + END, "Doing", "- [ ] Row\n\t- Far", "Sail\n", "* [ ] Row\n\t- Far\n"),
        (LANES + END, "", "Row\nfar", "Sweep\n", "- [ ] Row\n\tfar\n"),
        (LANES + END, "", "## Never\n- [ ] Row", "Sweep\n", "\n## Never\n- [ ] Row\n"),
        (saved(), "Done", "- [x] Row", "**Complete**\n", "\n- [x] Row\n"),
        (f"{FRONT}## Last\n{SETTINGS}", "Last", "Row", "## Last\n", "- [ ] Row\n\n"),
    ],
)
def test_an_append_is_a_card_of_its_lane(make_vault, board, heading, text, after, added):
    found = edited(make_vault, board, "append", "--heading", heading, "--", text)
    assert found == board.replace(after, after + added)


@pytest.mark.parametrize("end", [END, SETTINGS])
def test_replacing_the_last_lane_keeps_the_archive_and_the_settings(make_vault, end):
    wanted = LANES.replace("Sweep", "Row") + end
    for text in ("- [ ] Row", "- [ ] Row\n\n\n" + end.partition("\n\n## ")[0]):
        assert (
            edited(make_vault, LANES + end, "replace", "--heading", "Later", "--", text) == wanted
        )
