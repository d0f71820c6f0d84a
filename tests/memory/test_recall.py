"""What is attached to a message, and what is not."""

from datetime import date, timedelta

import pytest

from tests.memory.conftest import MEMORY, USER
from tests.tools.desk import HOME
from vaultos.agent import tokens
from vaultos.agent.events import Recalled
from vaultos.agent.messages import AssistantMessage, Text, UserMessage
from vaultos.memory.attachment import recalled_facts
from vaultos.memory.queries import days_asked_about, queries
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
    filler = "".join(f"Bed {n} was dug over and raked in the rain. " for n in range(11))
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
