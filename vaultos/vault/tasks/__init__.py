"""The vault's tasks, as the Tasks plugin reads, queries and completes them."""

from vaultos.vault.tasks.item import TaskItem
from vaultos.vault.tasks.listing import find_tasks
from vaultos.vault.tasks.query import run_query
from vaultos.vault.tasks.result import TasksResult

__all__ = ["TaskItem", "TasksResult", "find_tasks", "run_query"]
