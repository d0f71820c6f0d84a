"""What is attached to a message, and what is not."""

import os
from datetime import date, timedelta

import pytest

from tests.index.building.test_content import DRAWING
from tests.memory.conftest import MEMORY, USER
from tests.tools.desk import HOME
from vaultos.agent import tokens
from vaultos.agent.events import Recalled
from vaultos.agent.messages import AssistantMessage, Text, UserMessage
from vaultos.index.types import SearchRequest
from vaultos.memory.excerpts import recalled_facts
from vaultos.memory.recall import days_asked_about, queries
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply
from vaultos.vault.settings import local_now

pytestmark = pytest.mark.anyio

PLUGIN = """
from vaultos.agent.messages import Context

class Diary:
    def __init__(self, context):
        self.file = context.config.folder / f"diary-{context.profile.name}.txt"

    async def prefetch(self, text, history, tokens):
        return [Context("memory", self.file.read_text())] if self.file.exists() else []

    async def sync_turn(self, session, turn):
        self.file.write_text(f"Last asked: {turn[0].text}")

def register(ctx):
    ctx.register_memory_provider(Diary)
"""


async def recalled(agent, text):
    events = []
    await agent.ask(text, events.append)
    return [item for event in events if isinstance(event, Recalled) for item in event.context]


def facts_in(found):
    return [text for item in found for _, text in recalled_facts(item)]


async def test_on_the_example_vault(example_vault, model):
    model.respond = lambda request: "Fine."
    async with Agent(example_vault.root) as agent:
        for text in ("Good morning!", "What is the capital of Peru?", "thanks, that's great"):
            assert not await recalled(agent, text)
        (swim, *others) = await recalled(agent, "When do I go swimming?")
        assert "Thursday" in swim.text and "2026-12-02" in swim.text
        assert not any("Tuesday mornings" in item.text for item in others)
        assert "email: wren@example.com" in (await recalled(agent, "What's Wren's email?"))[0].text
        await agent.new()
        model.script("1. [[Wren Halloway]]\n2. [[Odile Brack]]")
        await agent.ask("Pick two at random")
        found = await recalled(agent, "and the second one?")
        assert found[0].sources == ("People/Odile Brack.md",)


@pytest.mark.parametrize("vectors", [True, False])
async def test_a_fact_is_found_by_its_words_not_its_sources_name(
    agent, make_vault, request, vectors
):
    if not vectors:
        request.getfixturevalue("by_keyword")
    head = '---\nsource: "[[2026-01-05 0900 Which vehicle should I insure]]"\n---\n'
    told = [f"Ada's niece number {n} plays the oboe." for n in range(15)] + ["Ada has a green car."]
    make_vault({f"{MEMORY}/{n}.md": head + fact for n, fact in enumerate(told)})
    found = await recalled(agent, "Which vehicle should I insure?")
    assert facts_in(found) == told[-1:] * vectors


async def test_a_paraphrase_is_not_crowded_out_by_facts_that_share_a_word(agent, make_vault):
    make_vault({f"{MEMORY}/{n}.md": f"Ada must avoid junction {n} on Fridays." for n in range(20)})
    make_vault({f"{MEMORY}/Rash.md": "Ada is allergic to penicillin."})
    assert "penicillin" in (await recalled(agent, "Which antibiotics should I avoid?"))[0].text


@pytest.mark.parametrize(
    ("note", "question"),
    [
        (
            "The vet found a cracked molar. Roughly 240 to take it out.",
            "What will the dog's tooth cost?",
        ),
        ("Driving test booked for 4 March, at the Mill Lane centre.", "When is my test?"),
        ("Will rents the flat above the shop.", "Who is Will?"),
    ],
)
async def test_a_question_in_ones_own_words(example_vault, model, note, question):
    example_vault.locate("2026-05-06 1407.md").write_text(f"{note}\n")
    model.script("Fine.")
    async with Agent(example_vault.root) as agent:
        await agent.ask(question)
        assert note in [hit.text for hit in agent.index.search(SearchRequest(question, 3)).hits]
    assert note in model.requests[0].messages[-1]["content"]


async def test_the_answering_line_of_a_long_note_is_attached(agent, make_vault):
    days = [f"Row {n} of the allotment was weeded, watered and mulched." for n in range(60)]
    days[41] = "The landlord put the rent up to 1,150 a month."
    make_vault({"Log.md": "\n".join(days)})
    found = await recalled(agent, "How much do I pay for the flat?")
    assert days[41] in found[0].text and sum(len(item.text) for item in found) < 1000


MIA = """Notes from the allergy clinic.

She can have:
- oat milk and rice cakes
- apples

She must never have:

- seeds
    - sesame, such as in hummus or tahini
- prawns
"""
ROOF = "| Firm | Quoted | Paid |\n|---|---|---|\n" + "| Some plumber | 80 | 80 |\n" * 60
WRAPPED = "After a long talk with the surveyor, we are not\ngoing to convert the loft."


@pytest.mark.parametrize(
    ("note", "question", "wanted"),
    [
        (MIA, "Is hummus or tahini fine?", "must never have:\n- seeds\n    - sesame"),
        (
            f"{ROOF}| Harlow Roofing | 1200 | 300 |\n",
            "What is left to pay Harlow Roofing?",
            "| Firm | Quoted | Paid |\n…\n",
        ),
        (f"{'Rain again today. ' * 12}\n\n{WRAPPED}", "Will we convert the loft?", WRAPPED),
    ],
    ids=["item", "row", "wrapped"],
)
async def test_a_line_comes_with_what_it_means(
    by_keyword, agent, make_vault, note, question, wanted
):
    make_vault({"Note.md": f"{'A first line of no interest. ' * 5}\n\n{note}"})
    assert wanted in (await recalled(agent, question))[0].text


async def test_lines_that_are_apart_are_shown_to_be(by_keyword, agent, make_vault):
    rain = "It rained on and off, and nothing much was done about anything at all.\n" * 3
    make_vault({"Note.md": f"Picked the quince.\n{rain}Boiled the quince.\n"})
    (found,) = await recalled(agent, "quince tree?")
    assert found.text == "Picked the quince.\n…\nBoiled the quince."


async def test_what_is_done_every_day_is_still_of_that_day(by_keyword, agent, make_vault):
    today = local_now(agent.vault).date()
    done = "".join(f"- [x] Did the daily exercise that has the number {n}\n" for n in range(4))
    make_vault({f"{today - timedelta(n)}.md": f"# Log\n{done}Weather {n}." for n in range(6)})
    (found,) = await recalled(agent, "What did I do yesterday?")
    assert done in found.text and "Weather 1." in found.text


async def test_a_txt_file_is_not_sent_unasked(by_keyword, agent, make_vault):
    make_vault({"github-recovery-codes.txt": "GitHub codes: 1111", "Git.markdown": "GitHub: push."})
    found = await recalled(agent, "What about my GitHub?")
    assert [item.sources for item in found] == [("Git.markdown",)]


async def test_facts_and_notes_do_not_crowd_each_other_out(agent, make_vault):
    filler = "It was checked by the harbour master, who wrote it all down in the big green book."
    make_vault({f"{MEMORY}/{n}.md": f"My kayak has hatch {n}. {filler}" for n in range(50)})
    make_vault({f"Trip {n}.md": f"My kayak went to island {n}. {filler}" for n in range(50)})
    block, *notes = await recalled(agent, "What do I know about my kayak?")
    assert len(block.sources) >= 5 and len(notes) >= 5
    assert sum(tokens.count(item.content) for item in (block, *notes)) <= 1500


async def test_the_later_of_two_facts_can_be_told(agent, make_vault, model):
    for name, day, town in (("A", "2026-06-01", "Porto"), ("B", "2024-01-05", "Leeds")):
        make_vault(
            {f"{MEMORY}/{name}.md": f"---\ncreated: {day}\n---\nThe person lives in {town}."}
        )
    block, *_ = await recalled(agent, "Where do I live?")
    assert block.label == "Remembered, oldest first:" and block.text.splitlines() == [
        "- 2024-01-05: The person lives in Leeds. [[B]]",
        "- 2026-06-01: The person lives in Porto. [[A]]",
    ]
    assert "the later holds" in model.requests[0].messages[0]["content"]


async def test_memory_works_when_obsidian_excludes_the_agents_folder(agent, make_vault):
    make_vault({".obsidian/app.json": '{"userIgnoreFilters": ["Agent/", "Old/"]}'})
    make_vault({f"{MEMORY}/1.md": "The kayak is called Plum.", "Old/1.md": "The kayak is red."})
    (found,) = await recalled(agent, "What is the kayak called?")
    assert facts_in([found]) == ["The kayak is called Plum."]
    assert not agent.index.search(SearchRequest("kayak", mode="keyword")).hits


async def test_machine_data_is_not_recalled(agent, make_vault):
    make_vault({"Plot.excalidraw.md": DRAWING})
    found = await recalled(agent, "What is the roughness of the greenhouse door?")
    assert [item.text for item in found] == ["Greenhouse door"]


async def test_what_did_i_edit_today(by_keyword, agent, make_vault, vault):
    make_vault({"2019-05-01.md": "An old day, corrected."})
    os.utime(vault.locate("Tea.md"), (1e9, 1e9))
    (found,) = await recalled(agent, "What did I edit today?")
    assert found.sources == ("2019-05-01.md",)


async def test_an_english_model_does_not_judge_chinese_facts(agent, make_vault):
    make_vault({f"{MEMORY}/1.md": "我对青霉素过敏。", f"{MEMORY}/2.md": "我的汽车是绿色的。"})
    found = await recalled(agent, "我的汽车是什么颜色的？")
    assert facts_in(found) == ["我的汽车是绿色的。"]


async def test_a_question_about_a_day_recalls_that_days_note(by_keyword, agent, make_vault):
    day = local_now(agent.vault).date() - timedelta(days=3)
    make_vault({f"{day}.md": "Mended the gate.", f"{day - timedelta(days=1)}.md": "Slept."})
    (found,) = await recalled(agent, "What happened three days ago?")
    assert found.text == "Mended the gate." and found.label == f"[[{day}]]"


async def test_a_follow_up_is_read_with_the_conversation(by_keyword, agent, make_vault):
    make_vault({"Paint.md": "The kayak's colour is plum.", "Bills.md": "The kayak cost 300."})
    make_vault({"Shed.md": "The shed cost 900."})
    assert "plum" in (await recalled(agent, "Is my kayak a plum colour?"))[0].text
    assert "The kayak cost 300." in [i.text for i in await recalled(agent, "What did it cost?")]
    assert "three minutes" in (await recalled(agent, "And how long does oolong steep?"))[0].text


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("and the second one?", "Sencha"),
        ("What about the last?", "Assam"),
        ("number 1", "Oolong"),
        ("why?", "teas"),
        ("tell me more", "teas"),
        ("When was the first frost?", "frost"),
        ("thanks, that's great 👍", "thanks"),
    ],
)
def test_what_is_searched_for(text, wanted):
    reply = AssistantMessage((Text("- Oolong\n- [[Drinks/Sencha#Brew]]\n- Assam"),))
    found = queries(text, [UserMessage("List my teas"), reply])
    assert wanted in found[0]


@pytest.mark.parametrize("how", ["recalled", "read", "pinned"])
async def test_nothing_in_context_is_repeated(by_keyword, agent, model, vault, how):
    question = "How long does oolong steep?"
    if how == "pinned":
        vault.locate(USER).write_text("- Oolong steeps for three minutes.\n")
    else:
        model.script(*[Reply(calls=[("read_note", {"path": "Tea"})])] * (how == "read"))
        await agent.ask(question if how == "recalled" else "Hello")
    assert not await recalled(agent, question)
    vault.locate("Tea.md").write_text("Oolong steeps for three minutes.\nOolong steeps twice.\n")
    assert [item.text for item in await recalled(agent, question)] == ["Oolong steeps twice."]


async def test_instructions_and_history_are_not_recalled(by_keyword, agent, make_vault):
    text = "Quince jam sets overnight.\n"
    skill = f"---\nname: jam\ndescription: Cooking\n---\n{text}"
    places = ["Agent/Skills/jam/SKILL.md", f"{HOME}/Skills/jam/SKILL.md", f"{HOME}/Jobs/Jam.md"]
    places += [f"{MEMORY}/Superseded/Jam.md", "T/Jam.md"]
    make_vault(dict.fromkeys(places, skill) | {".obsidian/templates.json": '{"folder": "T"}'})
    make_vault({f"{MEMORY}/Old.md": f'---\nsuperseded_by: "[[New]]"\n---\n{text}'})
    assert not await recalled(agent, "When does quince jam set?")
    make_vault({"Jam.md": text})
    (found,) = await recalled(agent, "When does quince jam set?")
    assert found.sources == ("Jam.md",) and "(edited 20" in found.label


async def test_a_small_budget_goes_to_the_sentences_that_matter(
    by_keyword, agent, make_vault, model, config
):
    config.path.write_text(model.config(context_window=8000))
    filler = "".join(f"Bed {n} was dug over and raked in the rain. " for n in range(12))
    make_vault({f"Day {n}.md": f"{filler}The quince gave {n} baskets. Then tea." for n in range(6)})
    found = await recalled(agent, "How many baskets did the quince give?")
    assert len(found) > 1 and all("baskets" in item.text for item in found)
    assert sum(tokens.count(item.content) for item in found) <= 250


async def test_a_plugins_memory_works_beside_the_notes(by_keyword, vault, model, config):
    folder = config.folder / "plugins/diary"
    folder.mkdir(parents=True)
    (folder / "plugin.yaml").write_text("name: diary\n")
    (folder / "__init__.py").write_text(PLUGIN)
    config.path.write_text(model.config() + '[plugins]\nenabled = ["diary"]\n')
    model.respond = lambda request: "Fine."
    async with Agent(vault.root) as agent:
        await agent.ask("Hello there")
        await agent.new()
        texts = [item.text for item in await recalled(agent, "How long does oolong steep?")]
        assert texts == ["Last asked: Hello there", "Oolong steeps for three minutes."]
        await agent.new("ceo")
        assert not await recalled(agent, "Hello")


@pytest.mark.usefixtures("by_keyword")
async def test_comments_are_not_recalled(agent, make_vault):
    settings = '%% kanban:settings\n```\n{"kanban-plugin":"board"}\n```\n%%\n'
    aside = "%%\n" + "An aside on nothing.\n" * 60 + "The gooseberry aside.\n%%\n"
    board = f"## To do\n- [ ] Net the gooseberry %% an aside %% bush\n\n{settings}"
    make_vault({"Board.md": board, "Long.md": f"{aside}The gooseberry bush is by the gate.\n"})
    texts = "\n".join(item.text for item in await recalled(agent, "Where is the gooseberry bush?"))
    assert "Net the gooseberry" in texts and "by the gate" in texts
    assert not [word for word in ("%%", "kanban", "aside", "```") if word in texts]


@pytest.mark.parametrize(
    ("question", "day"),
    [
        ("What did I do yesterday?", date(2027, 3, 3)),
        ("What did I work on yesterday?", date(2027, 3, 3)),
        ("What was planned yesterday?", date(2027, 3, 3)),
        ("What did the plumber say yesterday?", None),
        ("What did you do yesterday?", None),
        ("I wrote yesterday", None),
    ],
)
def test_only_a_question_about_nothing_but_a_day_asks_for_its_notes(question, day):
    span = days_asked_about(question, date(2027, 3, 4))
    assert (span and span[0]) == day
