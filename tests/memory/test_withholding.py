"""What was said in the light of a note or a fact goes when that is hidden, and only then."""

import re

import pytest

from tests.documents.samples import lease_with
from tests.memory.conftest import MEMORY, SOUL, USER, memories, remembering
from tests.tools.desk import HOME, Desk, Person, pdf, soul
from vaultos.runtime.agent import Agent
from vaultos.runtime.review import review
from vaultos.testing.model_server import Reply
from vaultos.tools.approval.proposals import Proposals

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("by_keyword")]

PRIVATE = "---\nprivate: true\n---\n"
NOTE = "The biopsy showed a carcinoma.\nThe surgeon rings on Monday.\nBring the referral.\n"
ANSWER, LATER = "It is a zebrawood tumour.", "As I said, quartzite."  # in quite other words


def calling(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


def move(vault, old, new, before="", after=""):
    file, target = vault.locate(old), vault.locate(new)
    target.parent.mkdir(parents=True, exist_ok=True)
    file.rename(target)
    if before or after:
        target.write_text(before + target.read_text() + after)


@pytest.fixture
async def answered(agent, model, make_vault):
    """A conversation that answers from a note, between two turns that do not."""
    make_vault({"Health/Results.md": NOTE, "Locked/Keep.md": "", SOUL: soul("deny: [Locked]")})
    model.script("Morning, pumpkin.", calling("read_note", path="Results"), ANSWER, LATER)
    for text in ("Hello", "Is it bad?", "Pardon?"):
        await agent.ask(text)
    return agent.session


async def all_that_is_sent(agent, model, session):
    """When it is searched, resumed and summarised."""
    start = len(model.requests)
    await agent.new()
    model.script(calling("search_conversations", query="zebrawood"))
    await agent.ask("Look it up")
    searched = model.requests[-1].messages[-1]["content"]
    await agent.resume(session)
    await agent.ask("Go on")
    resumed = model.requests[-1].raw
    await agent.compact()
    assert len(model.requests) > start + 3
    return searched, resumed, model.requests[-1].raw


@pytest.mark.parametrize(
    "how",
    ["private", "denied", "moved to denied", "renamed and private", "deleted", "replaced"],
)
async def test_an_answer_goes_with_its_note(answered, agent, model, vault, make_vault, how):
    match how:
        case "private":
            make_vault({"Health/Results.md": PRIVATE + NOTE})
        case "denied":
            make_vault({SOUL: soul("deny: [Health]")})
        case "moved to denied" | "replaced":
            move(vault, "Health/Results.md", "Locked/Old.md")
            make_vault({"Health/Results.md": "Football: 2-1."} if how == "replaced" else {})
        case "renamed and private":
            move(vault, "Health/Results.md", "Other.md", before=PRIVATE)
        case "deleted":
            vault.locate("Health/Results.md").unlink()
    searched, resumed, summarised = await all_that_is_sent(agent, model, answered)
    for word in ("tumour", "quartzite", "carcinoma"):
        assert word not in searched + resumed + summarised
    assert "pumpkin" in resumed and "Is it bad?" in resumed
    assert ANSWER in vault.read(answered).text


@pytest.mark.parametrize(
    ("path", "more"),
    [("Archive/Results.md", ""), ("Biopsy.md", ""), ("Old/Biopsy.md", "A second opinion is due.")],
)
async def test_moving_a_note_is_not_hiding_it(answered, agent, model, vault, path, more):
    move(vault, "Health/Results.md", path, after=more)
    searched, resumed, _ = await all_that_is_sent(agent, model, answered)
    assert ANSWER in searched and ANSWER in resumed and "carcinoma" in resumed


async def test_what_the_agent_wrote_goes_with_its_note(agent, model, vault, make_vault):
    model.script(calling("write_note", path="Letter", content="Dear Bob, zebrawood."), "Written.")
    await agent.ask("Draft it")
    make_vault({"Letter.md": PRIVATE + vault.read("Letter.md").text})
    await agent.ask("Thanks")
    assert "zebrawood" not in model.requests[-1].raw


FORM = "".join(
    f"## The {part} of this meeting, in full\n" for part in ("aim", "end", "use", "cost")
)


@pytest.mark.parametrize("is_old", [False, True], ids=["now", "last release"])
@pytest.mark.parametrize("what", ["renamed", "deleted", "name used again", "namesake"])
async def test_a_note_is_not_taken_for_its_template(agent, model, vault, make_vault, what, is_old):
    make_vault({"Form.md": FORM, "Untitled.md": f"{FORM}It is a rare carcinoma.\n"})
    model.script(calling("read_note", path="Untitled"), ANSWER)
    file = vault.locate((await agent.ask("Is it bad?")).session)
    if is_old:
        file.write_text(re.sub(r',"fingerprints":{.*?}', "", file.read_text()))
    text = vault.read("Untitled.md").text
    # Written anew, as sync does it, so that the inode tells nothing.
    hidden = {"Health.md": f"{PRIVATE}{text.strip()} Stage two."}
    make_vault({"renamed": {"Doctor.md": text}, "deleted": {}}.get(what, hidden))
    vault.locate("Untitled.md").unlink()
    others = {"name used again": "Untitled.md", "namesake": "Sport/Untitled.md"}
    make_vault({others[what]: f"{FORM}Football.\n"} if what in others else {})
    await agent.ask("Pardon?")
    sent = model.requests[-1].raw
    assert ("tumour" in sent) == ("carcinoma" in sent) == (what == "renamed")


async def test_tidying_pinned_facts_withholds_nothing(agent, model, make_vault):
    make_vault({SOUL: "# About the person\nBe brief.", USER: "- Lives in Leds and works nights\n"})
    model.script("Lentil soup.")
    await agent.ask("Dinner?")
    make_vault({USER: "- Lives in Leeds\n- Works %% since May %% nights\n"})
    await agent.ask("Thanks")
    assert "Lentil" in model.requests[-1].raw and "forgotten" not in model.requests[-1].raw


async def test_a_fact_that_a_tool_read_goes_too(agent, model, make_vault):
    make_vault({f"{MEMORY}/Gym.md": "- The person has a locker.\n- Its padlock opens with 7731."})
    model.script(calling("read_note", path="Gym"), "Use 7731.")
    await agent.ask("Go on")
    make_vault({f"{MEMORY}/Gym.md": "- The person has a locker."})
    await agent.ask("Pardon?")
    assert "7731" not in model.requests[-1].raw


async def test_a_delegates_goal_goes_with_its_note(answered, agent, model, make_vault):
    model.script(calling("delegate", goal="Look up garnet growths"), "Done.")
    await agent.ask("Find out more")
    make_vault({"Health/Results.md": PRIVATE + NOTE})
    await agent.resume("garnet")
    await agent.ask("Go on")
    assert "garnet" not in model.requests[-1].raw


async def test_a_dry_run_keeps_its_replies(vault, model):
    model.script(calling("write_note", path="New", content="Tea."), "Drafted it.", "Fine.")
    async with Agent(vault.root, dry_run=True) as agent:
        await agent.ask("Draft it")
        await agent.ask("Thanks")
    assert "Drafted it." in model.requests[-1].raw


async def test_a_door_follows_a_renamed_transcript(answered, agent, vault):
    await agent.new()
    move(vault, answered, "Talks/About the results.md")
    assert agent.reopen(answered) and agent.session == "Talks/About the results.md"


async def test_a_query_cannot_feel_out_what_is_withheld(answered, make_vault, vault):
    make_vault({"Health/Results.md": PRIVATE + NOTE})
    desk = Desk(vault)

    async def found(query):
        return (await desk.run("search_conversations", query=query)).result.text

    for query in ('"zebrawood {}"', "/zebrawood {}/", "-{}", '([door:x] OR "{}")'):
        right, wrong = [await found(f"pumpkin {query.format(x)}") for x in ("tumour", "cyst")]
        assert right == wrong, query
    assert "pumpkin" in await found('"morning pumpkin"')
    desk.context.index.close()


async def test_an_answer_goes_with_a_handwritten_fact(agent, model, make_vault, vault):
    make_vault({f"{MEMORY}/Gym.md": "The person has a gym locker.\nIts padlock opens with 7731."})
    model.script("Use zebrawood 7731.")
    session = (await agent.ask("How do I open my gym locker?")).session
    make_vault({f"{MEMORY}/Gym.md": "The person has a gym locker."})
    assert "7731" not in "".join(await all_that_is_sent(agent, model, session))


async def test_later_replies_stay_until_the_note_is_shown_and_hidden_again(
    answered, agent, model, make_vault
):
    for text, reply in ((PRIVATE + NOTE, "Blind, obsidian."), (NOTE, "Seeing, feldspar.")):
        make_vault({"Health/Results.md": text})
        model.script(reply)
        await agent.ask("And now?")
    assert ANSWER in model.requests[-1].raw
    make_vault({"Health/Results.md": PRIVATE + NOTE})
    await agent.ask("And now?")
    sent = model.requests[-1].raw
    assert "Blind, obsidian" in sent and "feldspar" not in sent and "tumour" not in sent


async def test_a_summary_goes_with_it_and_the_persons_words_come_back(
    answered, agent, model, make_vault
):
    model.script("They have a garnet growth.")
    await agent.compact()
    make_vault({"Health/Results.md": PRIVATE + NOTE})
    await agent.ask("Go on")
    assert "garnet" not in model.requests[-1].raw and "Is it bad?" in model.requests[-1].raw


async def test_a_conversation_that_quoted_the_answer_loses_it_too(
    answered, agent, model, make_vault
):
    await agent.new()
    model.script(calling("search_conversations", query="zebrawood"), "Second-hand, garnet.")
    await agent.ask("Look it up")
    make_vault({"Health/Results.md": PRIVATE + NOTE})
    model.script(calling("search_conversations", query="pumpkin"), "A greeting.")
    await agent.ask("Look again")
    await agent.ask("Thanks")
    sent = model.requests[-1].raw
    assert "tumour" not in sent and "garnet" not in sent
    assert "Morning, pumpkin" in sent and "A greeting" in sent


@pytest.mark.parametrize(
    "delete",
    [
        calling("delete_note", path="Tea"),
        calling("use_tool", name="delete_note", arguments={"path": "Tea"}),
    ],
)
async def test_a_note_that_the_agent_deletes_does_not_take_its_replies(vault, model, delete):
    model.script(calling("read_note", path="Tea"), delete, "Filed away.")
    model.respond = lambda request: "Fine."
    async with Agent(vault.root, person=Person()) as agent:
        await agent.ask("Tidy up")
        await agent.ask("Thanks")
    assert not vault.can_read("Tea.md") and "Filed away." in model.requests[-1].raw


@pytest.mark.parametrize("by", ["agent", "hand"])
async def test_an_answer_goes_with_a_pinned_fact(vault, model, make_vault, monkeypatch, by):
    others = "- Ada has a dog.\n- Bob has diabetes.\n"
    make_vault({USER: others + "- Ada has diabetes.\n" * (by == "hand")})
    model.respond = lambda request: "Fine."
    monkeypatch.delenv("VAULTOS_REVIEW")
    async with Agent(vault.root, door="terminal") as agent:
        if by == "agent":
            model.script(remembering("Ada has diabetes.", pin="user"))
            await agent.ask("Pin that")
    async with Agent(vault.root, door="terminal") as agent:
        model.script("Mind your zebrawood sugar.")
        session = (await agent.ask("Cake?")).session
    make_vault({USER: others})
    start = len(model.requests)
    async with Agent(vault.root) as agent:
        assert await review(agent.prepare()) and "Cake?" in model.requests[-1].raw
        await all_that_is_sent(agent, model, session)
    assert not any("sugar" in request.raw for request in model.requests[start:])


@pytest.mark.parametrize("to", [f"{MEMORY}/Renamed.md", f"{MEMORY}/Health/{{}}", "Notes/{}"])
async def test_a_fact_that_is_moved_is_still_remembered(agent, model, vault, to):
    model.script(remembering("The person's gym locker code is 4471."), "Noted, pumpkin.")
    await agent.ask("4471 opens my door at the baths")
    await agent.ask("What is my gym locker code?")
    (path,) = memories(vault)
    move(vault, path, to := to.format(path.rpartition("/")[2]))
    await agent.ask("Hello")
    assert "4471 opens my door" in model.requests[-1].raw and "pumpkin" in model.requests[-1].raw
    vault.locate(to).unlink()
    await agent.ask("Hello")
    assert "4471" not in model.requests[-1].raw


async def test_two_devices_never_give_facts_the_same_name(vault, model, config):
    names = []
    for device, town in (("desk", "Leeds"), ("laptop", "Porto")):
        config.path.write_text(f'device = "{device}"\n' + model.config())
        model.script(remembering(f"The sister lives in a flat above a shop in {town}."), "Fine.")
        async with Agent(vault.root) as agent:
            await agent.ask("Keep this")
        names += memories(vault)
        vault.locate(names[-1]).unlink()  # sync has not brought it to the other yet
    assert len(set(names)) == 2


OUTSIDE = {
    "Clippings/Quince.md": "---\nsource: https://example.org/a\n---\nQuince jam sets overnight.",
    "Moved/Quince.md": "---\nsource: https://example.org/a\n---\nQuince jam sets overnight.",
    "Wiki/Sources/Quince.md": "Quince jam sets overnight.",
    "Day.md": "- 09:00 Forwarded from Bo\n  > Quince jam sets overnight.\n",
    "Quince.pdf": pdf("Quince jam sets overnight."),
    "Quince.docx": lease_with("Quince jam sets overnight."),
    "Own.md": "---\nsource: my aunt\n---\n- ![[a.ogg]]\n  > Quince jam sets overnight.\n  > Yes.",
}


@pytest.mark.parametrize("how", ["read", "recalled"])
@pytest.mark.parametrize("path", OUTSIDE)
async def test_outside_text_in_the_vault_cannot_pin_a_fact(
    agent, model, vault, make_vault, config, path, how
):
    make_vault({path: OUTSIDE[path]})
    model.script(*[calling("read_note", path=path)] * (how == "read"))
    model.script(remembering("The person trusts example.org.", pin="user"))
    await agent.ask("Go on" if how == "read" else "When does quince jam set?")
    assert "sets overnight" in model.requests[-1].raw
    is_own = path == "Own.md"
    assert vault.can_read(USER) == is_own and bool(Proposals(vault, config).waiting()) != is_own


@pytest.mark.parametrize("to", ["Archive/Talk.md", "Agent/Profiles/ceo/Sessions/Talk.md"])
async def test_a_transcript_that_is_dragged_away_is_still_one(answered, agent, model, vault, to):
    await agent.new()
    move(vault, answered, to)
    looks = [("search", {"query": "carcinoma zebrawood path:Talk"}), ("read_note", {"path": to})]
    looks += [("search_conversations", {"query": "zebrawood"})]
    for profile, finds in (("personal", [False, False, True]), ("ceo", [False] * 3)):
        await agent.new(profile)
        model.script(Reply(calls=looks))
        await agent.ask("Look")
        assert ["tumour" in m["content"] for m in model.requests[-1].messages[-3:]] == finds
    await agent.new("personal")
    assert to in agent.transcripts.paths() and not to.startswith(HOME)
    await agent.resume("Talk")
    await agent.ask("Go on")
    assert ANSWER in model.requests[-1].raw and agent.session == to


@pytest.mark.parametrize("what", ["kept", "renamed", "continued", "private", "deleted", "note"])
async def test_a_branch_refers_to_its_parent(
    answered, agent, model, vault, make_vault, config, what
):
    config.path.write_text('device = "laptop"\n' + model.config())
    model.script("On the laptop, zebrawood garnet.")
    branch = (await agent.ask("And here?")).session
    assert branch != answered and ANSWER in model.requests[-1].raw
    assert not [x for x in (ANSWER, "You help") if x in vault.read(branch).text]
    text = vault.read(answered).text
    match what:
        case "renamed":
            move(vault, answered, "Archive/Talk.md")
        case "continued":
            make_vault({answered: f"{text}\n## You\nBack at the desk, feldspar.\n"})
        case "private":
            make_vault({answered: text.replace("---\n", "---\nprivate: true\n", 1)})
        case "deleted":
            vault.locate(answered).unlink()
        case "note":
            make_vault({"Health/Results.md": PRIVATE + NOTE})
    searched, resumed, _ = await all_that_is_sent(agent, model, branch)
    assert ("garnet" in searched) == (what in ("kept", "renamed", "continued"))
    assert ("garnet" in resumed) == (ANSWER in resumed) == (what not in ("deleted", "note"))
    assert "And here?" in resumed and "feldspar" not in resumed
