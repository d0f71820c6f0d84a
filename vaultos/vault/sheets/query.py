"""`query_table`: answers a question about a table in the vault, in a child process.

There a query or a crafted workbook can be stopped, and cannot take this process's memory.
"""

import asyncio
import json
from dataclasses import replace

from vaultos.child import ChildFailed, run_python
from vaultos.errors import UsageError, VaultosError
from vaultos.vault import paths
from vaultos.vault.periodic import find_note
from vaultos.vault.settings import local_now
from vaultos.vault.sheets.files import is_spreadsheet
from vaultos.vault.sheets.grid import MAX_BYTES
from vaultos.vault.sheets.request import TableRequest, TableResult
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault

MAX_SECONDS = 60  # for reading the file and running the SQL


async def query_table(vault: Vault, request: TableRequest) -> TableResult:
    """Answer the request, whose path may also be a link name."""
    request, data = await asyncio.to_thread(_prepare, vault, request)
    given = json.dumps(vars(request)).encode() + b"\n" + data
    try:
        async with asyncio.timeout(MAX_SECONDS):
            output = await run_python("The query", ["-m", "vaultos.vault.sheets.worker"], given)
    except TimeoutError:
        raise VaultosError(
            f"{request.path} takes more than {MAX_SECONDS} seconds. Split it up, or narrow the SQL."
        ) from None
    except ChildFailed as error:
        raise VaultosError(
            f"{request.path} could not be read, and may be too large or damaged: {error}"
        ) from error
    reply = await asyncio.to_thread(json.loads, output)
    if failure := reply.get("error"):
        raise (UsageError if failure["is_usage"] else VaultosError)(failure["message"])
    return TableResult(**reply["result"])


def _prepare(vault: Vault, request: TableRequest) -> tuple[TableRequest, bytes]:
    if request.decimal not in ("", ".", ","):
        raise UsageError(f"decimal is '.' or ',', not '{request.decimal}'.")
    if request.dates.lower() not in ("", "dmy", "mdy"):
        raise UsageError(f"dates is dmy (day first) or mdy (month first), not '{request.dates}'.")
    path = find_note(vault, request.path)
    if not (is_spreadsheet(path) or paths.is_text(path)):
        raise UsageError(f"{path} is not a CSV or TSV file, a workbook or a note.")
    data = vault.read_bytes(path, MAX_BYTES if is_spreadsheet(path) else MAX_NOTE_BYTES)
    sql, now = request.sql.strip(), f"{local_now(vault):%Y-%m-%d %H:%M:%S}"
    return replace(request, path=path, sql=sql, dates=request.dates.lower(), now=now), data
