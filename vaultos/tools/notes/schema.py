"""The tool that tells a model what there is to query. It is part of the toolset `query`."""

from vaultos.tools.paging import paged_rows
from vaultos.tools.tool import Output, ToolContext, tool
from vaultos.vault.schema import Part, read_schema


@tool(read_only=True, usage="vault_schema(folder): the fields and tags in use")
def vault_schema(
    context: ToolContext, folder: str = "", only: Part | None = None, page: int = 1
) -> Output:
    """The properties, inline fields, tags and folders in use, with types, counts and common
    values. Read it before you write a query."""
    found = read_schema(context.vault, folder)
    return paged_rows(
        context, found.header, list(found.rows(only, redact=context.config.redact)), page
    )
