import json


def plugin(**settings):
    """The file that holds these settings of the Tasks plugin."""
    return {".obsidian/plugins/obsidian-tasks-plugin/data.json": json.dumps(settings)}


def statuses(*rows):
    keys = ("symbol", "name", "type", "nextStatusSymbol")
    return {"customStatuses": [dict(zip(keys, row, strict=True)) for row in rows]}
