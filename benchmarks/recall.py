"""Whether recall attaches the answer to a message, through the code that every turn runs.

    python benchmarks/recall.py notes VAULT PAIRS...     short notes added to a copy of a vault
    python benchmarks/recall.py lines SET                the lines that answer a set's questions
    python benchmarks/recall.py facts SET                the set's facts, as memory notes
    python benchmarks/recall.py memories SET N           paraphrased facts among N others
    python benchmarks/recall.py turns SET N              time whole turns, beside N memories

A question counts only if the text that answers it is attached whole. A line of PAIRS is a note, a
question and, if it is not the whole note, the answer, between tabs. SET is as in sets.py, with
evidence.jsonl (id, lines, facts) and facts.jsonl (id, date, text). Vaults and their indexes are
kept under --work.
"""

import argparse
import asyncio
import json
import logging
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from statistics import fmean, median, quantiles

from sets import rows, write_vault

from vaultos.agent import tokens
from vaultos.agent.messages import UserMessage
from vaultos.config import Config
from vaultos.index.connect import open_index
from vaultos.index.local import LocalIndex
from vaultos.index.service.control import stop
from vaultos.index.types import Index, SearchRequest
from vaultos.plugins.extensions import Extensions
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import ModelServer
from vaultos.vault.syntax.frontmatter import format_block
from vaultos.vault.vault import Vault

DATA = Path(__file__).with_name("recall_sets")
PROFILE = "Agent/Profiles/personal"


@dataclass
class Question:
    text: str
    answers: list[str]  # one of them must be attached
    path: str = ""  # of the note that search should put first


@dataclass
class Trial:
    vault: Path
    questions: dict[str, list[Question]] = field(default_factory=dict)  # by the name of their row

    def write(self, path: str, text: str) -> None:
        if not (file := self.vault / path).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")

    def remember(self, fact: str, day: str, number: int) -> None:
        """Named as `remember` names it, so that its link is as long."""
        self.write(f"{PROFILE}/SOUL.md", "---\nreview: false\n---\nYou are terse.\n")
        name = " ".join([word for word in fact.split() if word.isalpha() and len(word) > 3][:3])
        head = format_block({"created": day, "source": f"[[{day} 0900 A conversation]]"})
        self.write(f"{PROFILE}/Memory/{day} {name} {number:05x}.md", f"{head}{fact}\n")


def lines_of(file: Path) -> list[str]:
    return [line for line in file.read_text("utf-8").splitlines() if not line.startswith("#")]


def day_of(number: int) -> str:
    return str(date(2024, 1, 1) + timedelta(number * 37 % 900))


def notes_trial(source: Path, pairs: list[Path], work: Path) -> Trial:
    """The notes' names give nothing away."""
    trial = Trial(work / "-".join([source.name, *(file.stem for file in pairs)]))
    if not trial.vault.exists():
        shutil.copytree(source, trial.vault)
    for at, file in enumerate(pairs):
        for number, line in enumerate(lines_of(file)):
            note, question, *answer = line.replace("\\n", "\n").split("\t")
            path = f"Notes/{day_of(number)} 1{at}07.md"
            trial.write(path, f"{note}\n")
            asked = Question(question, answer or [note], path)
            trial.questions.setdefault(file.stem, []).append(asked)
    return trial


def set_trial(source: Path, work: Path, kind: str, with_notes: bool) -> Trial:
    trial = Trial(work / f"{source.name}-{kind}{'-notes' * with_notes}")
    if with_notes:
        write_vault(source, trial.vault)
    facts = {fact["id"]: fact for fact in rows(source / "facts.jsonl")}
    for number, fact in enumerate(facts.values() if kind == "facts" else ()):
        trial.remember(fact["text"], fact["date"], number)
    texts = {query["id"]: query["text"] for query in rows(source / "queries.jsonl")}
    trial.questions[kind] = [
        Question(texts[row["id"]], [facts[x]["text"] if kind == "facts" else x for x in row[kind]])
        for row in rows(source / "evidence.jsonl")
        if row[kind]
    ]
    return trial


def memories_trial(source: Path, work: Path, count: int, pairs: Path, like_facts: bool) -> Trial:
    """The others are runs of twelve words from the set's notes, or else facts like the first."""
    trial = Trial(work / f"{source.name}-{count}-{pairs.stem}{'-facts' * like_facts}")
    write_vault(source, trial.vault)
    words = " ".join(row["text"] for row in rows(source / "corpus.jsonl")).split()
    chance = random.Random(0)
    starts = (chance.randrange(len(words) - 12) for _ in range(count))
    others = [" ".join(words[at : at + 12]) for at in starts]
    if like_facts:
        facts = [row["text"] for row in rows(source / "facts.jsonl")]
        others = [*lines_of(DATA / "other_facts.txt"), *facts, *others][:count]
    told = [line.split("\t") for line in lines_of(pairs)]
    for number, fact in enumerate([*others, *(fact for fact, _ in told)]):
        trial.remember(fact, day_of(number), number)
    trial.questions[pairs.stem] = [Question(question, [fact]) for fact, question in told]
    return trial


async def recall(agent: Agent, text: str) -> tuple[str, float]:
    """What the model is sent beside the message, and the milliseconds that it took."""
    run = agent.prepare()
    started = time.perf_counter()
    message = await run.with_recall(UserMessage(text))
    took = 1000 * (time.perf_counter() - started)
    await agent.new()
    return "\n".join(item.content for item in message.context if item.kind == "recall"), took


async def report(agent: Agent, index: Index, name: str, questions: list[Question]) -> None:
    sent, times = zip(*[await recall(agent, each.text) for each in questions], strict=True)
    flat = [" ".join(text.split()) for text in sent]
    right = [
        any(" ".join(answer.split()) in text for answer in question.answers)
        for question, text in zip(questions, flat, strict=True)
    ]
    first = [
        [hit.path for hit in index.search(SearchRequest(each.text, 1)).hits] == [each.path]
        for each in questions
        if each.path
    ]
    cells = [
        f"{name}, {len(questions)}",
        f"{sum(right)} ({fmean(right):.1%})" if questions[0].answers else "",
        str(sum(first)) if first else "",
        f"{fmean(map(len, sent)):.0f}",
        str(max(map(tokens.count, sent))),
        f"{median(times):.0f}, {quantiles(times, n=20)[-1]:.0f}",
    ]
    print("|", " | ".join(cells), "|", flush=True)


async def whole_turns(agent: Agent, questions: list[Question]) -> None:
    """One conversation, as in `vaultos chat`."""
    seconds = []
    for question in questions[:21]:
        started = time.perf_counter()
        await agent.ask(question.text)
        seconds.append(time.perf_counter() - started)
    prefix = agent.prepare().prefix()
    size = len(prefix.system + json.dumps([vars(tool) for tool in prefix.tools]))
    print(f"Fixed prompt: {size:,} characters. Median turn: {median(seconds[1:]) * 1000:.0f} ms.")


def off_topic() -> Iterator[tuple[str, list[Question]]]:
    for file in sorted(DATA.glob("off_topic*.txt")):
        yield file.stem, [Question(text, []) for text in lines_of(file)]


def make_trial(options: argparse.Namespace, work: Path) -> Trial:
    if options.kind == "notes":
        return notes_trial(options.source, list(map(Path, options.more)), work)
    if options.kind in ("lines", "facts"):
        with_notes = options.kind == "lines" or options.with_notes
        return set_trial(options.source, work, options.kind, with_notes)
    count = int(options.more[0])
    return memories_trial(options.source, work, count, options.pairs, options.like_facts)


async def measure(options: argparse.Namespace, work: Path, server: ModelServer) -> None:
    config = Config(work / ("keyword-home" if options.keyword_only else "home"))
    config.folder.mkdir(parents=True, exist_ok=True)
    config.path.write_text(server.config(context_window=options.window))
    trial = make_trial(options, work)
    vault = Vault(trial.vault)
    # The service would make vectors by itself.
    index = LocalIndex(vault, config) if options.keyword_only else open_index(vault, config)
    with closing(index):
        status = index.update(vectors=not options.keyword_only)
        if status.pending and not options.keyword_only:
            sys.exit(" ".join(status.warnings))
        wiring = {"config": config, "index": index, "extensions": Extensions()}
        is_dry = options.kind != "turns"
        try:
            async with Agent(trial.vault, model="lab/m", dry_run=is_dry, **wiring) as agent:
                if not is_dry:
                    return await whole_turns(agent, *trial.questions.values())
                print(
                    "| Messages | Answered | First | Characters | Most tokens | ms: median, p95 |"
                )
                print("|---" * 6 + "|")
                for name, questions in (*trial.questions.items(), *off_topic()):
                    await report(agent, index, name, questions[:: options.every])
        finally:
            stop(vault.root, config)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure recall before a turn.")
    parser.add_argument("kind", choices=("notes", "lines", "facts", "memories", "turns"))
    parser.add_argument("source", type=Path, help="a vault or a set, which is only read")
    parser.add_argument("more", nargs="*", help="files of pairs, or the number of memories")
    parser.add_argument("--work", type=Path, help="where to keep the vault and its index")
    parser.add_argument("--pairs", type=Path, default=DATA / "paraphrases.tsv", help="of memories")
    parser.add_argument("--like-facts", action="store_true", help="real facts as other memories")
    parser.add_argument("--with-notes", action="store_true", help="the set's notes beside facts")
    parser.add_argument("--keyword-only", action="store_true", help="make no vectors")
    parser.add_argument("--window", type=int, default=200_000, help="8000 gives recall 250 tokens")
    parser.add_argument("--every", type=int, default=1, help="use only every Nth message")
    options = parser.parse_args()
    if options.kind not in ("lines", "facts") and not options.more:
        parser.error("Give files of pairs, or the number of memories.")
    logging.getLogger("vaultos").setLevel(logging.ERROR if options.keyword_only else 0)
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        server.respond = lambda request: "Fine."
        asyncio.run(measure(options, options.work or Path(scratch), server))


if __name__ == "__main__":
    main()
