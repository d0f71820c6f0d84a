import json
import unicodedata
from datetime import date, timedelta

import pytest

from tests.index.helpers import found, hits, pdf, write
from vaultos.errors import NotFound
from vaultos.index.types import SearchRequest


def test_words_in_any_script(indexed):
    _, index = indexed(
        {
            "Bike.md": "明天下午修理自行车",
            "Cat.md": "一只猫在银行门口整理毛",
            "Tokyo.md": "東京でコーヒーを飲む",
            "Seoul.md": "서울에서 만나요",
            "Cafe.md": unicodedata.normalize("NFD", "Crème brûlée in Łódź, Straße"),
            "Cpp.md": "Written in C++17.",
            "Sharp.md": "Written in C#.",
            "Plain.md": "Written in C.",
            "Sun.md": "Ďalej ☀️ sunny, the IT desk",
            "Hamlet.md": "To be or not to be",
        }
    )
    expected = {"修理": "Bike", "自行车": "Bike", "猫": "Cat", "我的猫": "Cat", "コーヒー": "Tokyo"}
    expected |= {"서울": "Seoul", "creme brulee": "Cafe", "lodz": "Cafe", "STRASSE": "Cafe"}
    expected |= {"c++": "Cpp", "C#": "Sharp", "C": "Plain", "☀": "Sun", "dalej": "Sun"}
    expected |= {'"午修理"': "Bike", "to be": "Hamlet", "who is in IT": "Sun"}
    assert {q: found(index, q) for q in expected} == {q: [name] for q, name in expected.items()}


def test_identifiers_and_phrases_beat_their_scattered_parts(indexed):
    _, index = indexed(
        {
            "A.md": "AB-1235 and CD-1234 are open",
            "B.md": "AB-1234 is closed, as we agreed at the meeting",
            "C.md": "green walls, black tea",
            "D.md": "black walls, green tea",
        }
    )
    assert found(index, "AB-1234") == ["B", "A"]
    assert found(index, "green tea") == ["D", "C"]


def test_names_aliases_headings_tags_and_properties(indexed):
    _, index = indexed(
        {
            "Bicycle.md": "---\naliases: [Iron horse]\nmaker: Brompton\n---\nOil it.\n",
            "Diary.md": "My bicycle, my bicycle, that iron horse. Gears and a shed, I said.",
            "Manual.md": "Read this first, with care.\n## Gears\nShift gently, and listen.",
            "Tagged.md": "Paint it soon, before the rain comes back again. #shed",
            "Empty note.md": "",
        }
    )
    for query, first in [
        ("bicycle", "Bicycle"),
        ("iron horse", "Bicycle"),
        ("brompton", "Bicycle"),
        ("gears", "Manual"),
        ("shed", "Tagged"),
        ("empty note", "Empty note"),
        ("bicylce", "Bicycle"),
        ("bicy", "Bicycle"),
        ("maunal", "Manual"),
    ]:
        assert (query, found(index, query)[0]) == (query, first)


def test_a_typo_is_mended_though_a_transcript_repeats_it(indexed):
    talk = "Agent/Profiles/personal/Sessions/2027-01/Talk.md"
    _, index = indexed({"Bicycle.md": "", "Year.md": "", "Peak.md": "", talk: "my bicylce"})
    assert found(index, "bicylce") == ["Bicycle"]
    assert found(index, "pear") == []


def test_link_text_finds_the_note_linked_to(indexed):
    _, index = indexed(
        {"Home.md": "Ask [[Okafor|the plumber]].", "People/Okafor.md": "Call early."}
    )
    assert set(found(index, "plumber")) == {"Home", "Okafor"}


def test_a_date_in_the_question_meets_the_note_s_own(indexed):
    today = date.today()
    days = [str(today - timedelta(back)) for back in (1, 40, 80)]
    notes = {f"{day}.md": "Saw the dentist." for day in days}
    notes["Visit.md"] = "---\ncreated: 2021-03-09T10:00\n---\nSaw the dentist, who was late again."
    _, index = indexed(notes | {"Last.md": "The last of the march."})
    assert found(index, "dentist yesterday")[0] == days[0]
    assert found(index, "dentist 80 days ago")[0] == days[2]
    assert found(index, "what did I do yesterday?") == [days[0]]
    hit = hits(index, "dentist in March 2021")[0]
    assert (hit.title, hit.date, hit.coverage) == ("Visit", "2021-03-09", 1)


def test_a_question_of_nothing_but_a_time_gets_the_notes_of_that_time(indexed):
    day = str(date.today() - timedelta(1))
    notes = {f"{day}.md": "Slept late.", "Guide.md": "Say what happened to the kiln. 发生了什么"}
    _, index = indexed(notes)
    assert found(index, "what happened yesterday?") == [day, "Guide"]
    assert found(index, "昨天发生了什么") == [day, "Guide"]
    assert found(index, "what happened to the kiln yesterday?") == ["Guide", day]


def test_a_name_counts_after_the_words_that_open_a_question(indexed):
    notes = {"Cold frame.md": "Old windows over a box, for the seedlings in spring."}
    _, index = indexed(notes | {"Frames.md": "A cold frame is a cold frame."})
    assert found(index, "What is a cold frame?") == ["Cold frame", "Frames"]


def test_a_heading_that_asks_the_same_gives_the_passage(indexed):
    parts = {
        "Summary": "The move to the barn is settled, and everyone has been told of it now.",
        "Why": "The rent doubled, and the roof of the old place leaked on the lathe.",
        "When it happens": "In the first dry week of May, as soon as we can borrow a van.",
        "Why not the mill": "It floods in most winters, and there is no room to turn a van.",
    }
    text = "".join(f"## {heading}\n{body}\n" for heading, body in parts.items())
    _, index = indexed({"Move to the barn.md": text})
    for query, heading in [
        ("why did we move to the barn?", "Why"),
        ("When does the move to the barn happen?", "When it happens"),
        ("who is to move to the barn?", "Summary"),
    ]:
        assert (query, hits(index, query)[0].heading) == (query, heading)


def test_the_example_vault_answers_why(example_vault, open_index):
    index = open_index(example_vault)
    index.refresh()
    best = hits(index, "Why did we stop opening on Sundays?")[0]
    assert (best.title, best.heading) == ("Stop opening on Sundays", "Why")


def test_a_hit_points_at_its_passage(indexed):
    text = "\ufeff---\r\na: 1\r\n---\r\n# Trip\r\nPlans.\r\n## Kit: list\r\n\r\nTwo tents.\r\n"
    _, index = indexed({"Go/Camp.md": text})
    (hit,) = hits(index, "tent")
    assert (hit.path, hit.heading, hit.line, hit.text) == (
        "Go/Camp.md",
        "Kit: list",
        8,
        "Two tents.",
    )
    assert [hit.snippet[start:end] for start, end in hit.highlights] == ["tents"]
    assert hit.url == "obsidian://open?vault=vault&file=Go%2FCamp%23Kit%3A%20list"


def test_a_note_found_by_its_name_shows_something_worth_reading(indexed):
    story = "Two sisters move to the country and meet a large, quiet spirit of the wood."
    _, index = indexed({"Totoro.md": f"---\nseen: true\n---\n# Story\n{story}\n# Comment\n"})
    assert [hit.text for hit in hits(index, "totoro")] == [story]


def test_properties_are_shown_when_they_are_what_matters(indexed):
    front = "---\ncountry: Japan\nrating: 7\n---\n"
    notes = {"Kyoto.md": front + "## Places\n![[Map.base#Near]]\n\n![[Places.base#Near]]\n"}
    _, index = indexed(notes | {"Nara.md": front + "See [the deer](https://example.com/deer)."})
    assert hits(index, "kyoto")[0].snippet == "country: Japan rating: 7"
    assert hits(index, "[rating:>6] file:nara")[0].snippet == "country: Japan rating: 7"
    assert hits(index, "[rating:>6] deer")[0].snippet == "See the deer."


def test_canvases_and_pdfs(indexed):
    cards = [
        {"type": "text", "text": "Plant medlars #orchard"},
        {"type": "group", "label": "Espalier"},
    ]
    _, index = indexed(
        {
            "Plan.canvas": json.dumps({"nodes": cards}),
            "Guide.pdf": pdf("Soil and water", "Pruning a quince"),
            "Broken.pdf": b"%PDF-1.4 no more",
            "Broken.canvas": "{",
        }
    )
    assert found(index, "medlar tag:orchard") == found(index, "espalier") == ["Plan.canvas"]
    (hit,) = hits(index, "quince")
    assert (hit.path, hit.page, hit.url[-11:]) == ("Guide.pdf", 2, "%23page%3D2")
    assert set(index.status().skipped) == {"Broken.pdf", "Broken.canvas"}


HOUSEHOLD = {
    "Puncture.md": "The bicycle tyre went flat, so I patched the inner tube.",
    "Brakes.md": "The bicycle brakes squeal, and need new pads. See [[Chain]].",
    "Chain.md": "Oil the bicycle chain after rain.",
    "Gears.md": "The bicycle gears slip, like the [[Brakes]].",
    "Soup.md": "Simmer lentils with onion and cumin for an hour.",
    "Tax.md": "File the return by January, with all receipts.",
    "修车.md": "明天下午修理自行车",
}


def test_the_real_model_finds_meaning_and_tells_when_nothing_is_relevant(indexed):
    _, index = indexed(HOUSEHOLD, vectors=True)
    assert index.status().pending == 0
    assert found(index, "recipe to cook dinner") == []
    for mode in ("hybrid", "semantic"):
        assert found(index, "recipe to cook dinner", mode)[0] == "Soup"
    good, poor = (hits(index, q, "hybrid")[0] for q in ("flat tyre", "flat earth conspiracy films"))
    assert good.similarity > 0.45 > 0.3 > poor.similarity
    assert good.coverage == 1 > 0.3 > poor.coverage
    assert found(index, "quantum chromodynamics", "hybrid") == []
    # The model reads no Chinese, so it has no say.
    assert [(hit.title, hit.similarity) for hit in hits(index, "修理", "hybrid")] == [
        ("修车", None)
    ]
    assert "English only" in index.search(SearchRequest("修理", mode="semantic")).warnings[0]


def test_a_note_without_vectors_is_not_ranked_down(indexed):
    rivals = {f"Old {n}.md": f"The bicycle tyre and {n} other things to mend." for n in range(5)}
    vault, index = indexed(rivals, vectors=True)
    write(vault, "New.md", "The bicycle tyre and things to mend.")
    index.refresh()
    first = hits(index, "bicycle tyre", "hybrid")[0]
    assert (first.title, first.similarity) == ("New", None)


@pytest.mark.parametrize("vectors", [False, True])
def test_related_leaves_out_what_is_linked_either_way(indexed, vectors):
    _, index = indexed(HOUSEHOLD, vectors)
    names = [hit.title for hit in index.related("Brakes").hits]
    assert names[0] == "Puncture"
    assert not {"Brakes", "Chain", "Gears"} & set(names)
    with pytest.raises(NotFound):
        index.related("Nowhere")
