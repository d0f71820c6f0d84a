"""Judge the prompts and the bundled skills with a real model. Its calls are yours to pay for.

    python benchmarks/tasks.py --model anthropic/claude-sonnet-5-6
    python benchmarks/tasks.py --model ollama/qwen3 memory skill/wiki --repeat 3 --keep FOLDER
    python benchmarks/tasks.py --list

Each task gets a fresh copy of the example vault. Keys and providers are those of this device.
"""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from everyday_tasks import EVERYDAY_TASKS
from task_checks import Outcome, Task
from task_list import TASKS as CORE_TASKS

from vaultos.agent.events import Event, ToolStarted
from vaultos.agent.messages import Usage
from vaultos.agent.model import ModelError
from vaultos.agent.protocols import Approval
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.index.connect import open_index
from vaultos.index.types import Index
from vaultos.memory import facts
from vaultos.plugins.extensions import Extensions
from vaultos.plugins.loader import load_plugins
from vaultos.providers.spend import Spend
from vaultos.runtime.agent import Agent
from vaultos.tools.toolbox import name_and_arguments
from vaultos.vault import paths
from vaultos.vault.settings import local_now
from vaultos.vault.vault import Vault

TASKS = [*CORE_TASKS, *EVERYDAY_TASKS]
EXAMPLE_VAULT = Path(__file__).parent.parent / "example-vault"
# No task needs to reach outside its copy of the vault.
TOOLSETS = [
    "notes",
    "agenda",
    "jobs",
    "memory",
    "skills",
    "learn",
    "wiki",
    "todo",
    "clarify",
    "delegate",
    "board",
]

# These fail one task. Any other error, such as an outage, stops the run.
BAD_REPLIES = ("empty", "endless", "length", "overflow", "refusal")

# What a task's files may name in braces, in days from today.
DAYS = {"today": 0, "yesterday": -1, "tomorrow": 1, "a_week_ago": -7}


class Approver:
    """A person who approves every change, and has no other answers."""

    async def approve(self, request: Approval) -> bool:
        return True

    async def answer(self, question: str, choices: Sequence[str]) -> str:
        return ""


class Result(NamedTuple):
    failed: list[str]  # what was wanted
    reply: str
    usage: Usage


class Bench:
    """One folder serves every task in turn, so that the vault is embedded once."""

    def __init__(self, vault: Vault, config: Config, index: Index, model: str) -> None:
        self.vault, self._config, self._index, self._model = vault, config, index, model
        # A plugin's memory must not learn of a made-up life.
        self._extensions = Extensions(providers=load_plugins(config, vault.root).providers)

    async def attempt(self, task: Task) -> Result:
        self._reset(task)
        before, answers, began = self._files(), [], local_now(self.vault).date()
        events: list[Event] = []
        for messages in task.conversations:
            async with self._agent(task) as agent:
                answers += [await agent.ask(text, events.append) for text in messages]
        calls = [
            name_and_arguments(each.call)[0] for each in events if isinstance(each, ToolStarted)
        ]
        known = facts.all_facts(self.vault, agent.profile)
        current = [fact.text for fact in known if not facts.is_superseded(fact.note)]
        outcome = Outcome(answers, before, self._files(), current, calls, began)
        failed = [check.wanted for check in task.all_checks if not check.holds(outcome)]
        spend, days = Spend(self._config, self.vault.root), {began, local_now(self.vault).date()}
        usage = sum((spend.total(day, task.profile) for day in days), Usage())
        return Result(failed, answers[-1].text, usage)

    def _agent(self, task: Task) -> Agent:
        return Agent(
            self.vault.root,
            profile=task.profile,
            model=self._model,
            config=self._config,
            index=self._index,
            extensions=self._extensions,
            toolsets=TOOLSETS,
            person=Approver() if task.approves else None,
        )

    def _reset(self, task: Task) -> None:
        root = self.vault.root
        shutil.rmtree(self._config.data_folder(root))
        shutil.rmtree(root)
        shutil.copytree(EXAMPLE_VAULT, root)
        today = local_now(self.vault).date()
        days = {name: today + timedelta(offset) for name, offset in DAYS.items()}
        for path, text in task.files.items():
            (root / path.format(**days)).write_text(text.format(**days), "utf-8")

    def _files(self) -> dict[str, str]:
        kept = (
            p for p in self.vault.files() if paths.profile_part(p)[1] not in ("sessions", "runs")
        )
        return {path: self.vault.read_bytes(path).decode(errors="replace") for path in kept}


@contextmanager
def open_bench(model: str) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as scratch:
        vault, config = Vault(shutil.copytree(EXAMPLE_VAULT, Path(scratch, "tasks"))), Config()
        try:
            with closing(open_index(vault, config, service=False)) as index:
                yield Bench(vault, config, index, model)
        finally:
            shutil.rmtree(config.index_folder(vault.root))
            shutil.rmtree(config.data_folder(vault.root))


async def judge(tasks: list[Task], model: str, keep: Path | None) -> bool:
    results = []
    with open_bench(model) as bench:
        for number, task in enumerate(tasks, 1):
            try:
                result = await bench.attempt(task)
            except ModelError as error:
                if error.kind not in BAD_REPLIES:
                    raise
                result = Result(["a usable reply"], str(error), Usage())
            results.append(result)
            print("FAIL" if result.failed else "pass", task.name, flush=True)
            if result.failed:
                print(*(f"     wanted: {wanted}" for wanted in result.failed), sep="\n")
                print("     replied:", " ".join(result.reply.split())[:300])
            if keep:
                shutil.copytree(bench.vault.root, keep / f"{number} {task.name.replace('/', ' ')}")
    passed, usage = sum(not r.failed for r in results), sum((r.usage for r in results), Usage())
    cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.2f}"
    print(
        f"{passed} of {len(results)} passed with {model}: "
        f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}."
    )
    return passed == len(results)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Run the task suite. It makes paid model calls.")
    parser.add_argument("names", nargs="*", help="only tasks whose names start so")
    parser.add_argument("--model", help="provider/id")
    parser.add_argument("--repeat", type=int, default=1, help="attempts at each task")
    parser.add_argument("--keep", type=Path, help="a new folder, for each vault and transcript")
    parser.add_argument("--list", action="store_true", help="show the tasks, and call no model")
    options = parser.parse_args(arguments)
    for name in options.names:
        if not any(task.name.startswith(name) for task in TASKS):
            parser.error(f"No task's name starts with '{name}'. --list shows them.")
    tasks = [task for task in TASKS if task.name.startswith(tuple(options.names or [""]))]
    if options.list:
        for task in tasks:
            print(f"{task.name}: {' / '.join(m for each in task.conversations for m in each)}")
            print(*(f"     {check.wanted}" for check in task.checks), sep="\n")
        return 0
    if not options.model or options.repeat < 1:
        parser.error("Give --model provider/id, and a --repeat of 1 or more.")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists. Give --keep a new folder.")
    os.environ.pop("VAULTOS_REVIEW", None)  # the review is among the prompts to be judged
    attempts = [task for task in tasks for _ in range(options.repeat)]
    try:
        return 0 if asyncio.run(judge(attempts, options.model, options.keep)) else 1
    except VaultosError as error:  # a bad key or an outage is no verdict on a task
        print(f"Stopped: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
