"""Which files are documents: those that another program wrote, and that hold text to read."""

from typing import Literal

Kind = Literal["pdf", "word", "slides", "epub", "table", "mail", "calendar", "picture"]

_KINDS: dict[str, Kind] = {
    "pdf": "pdf",
    **dict.fromkeys(("docx", "docm"), "word"),
    **dict.fromkeys(("pptx", "pptm"), "slides"),
    "epub": "epub",
    **dict.fromkeys(("csv", "tsv", "xlsx", "xlsm", "xlsb", "xls", "ods"), "table"),
    "eml": "mail",
    "ics": "calendar",
    **dict.fromkeys(("png", "jpg", "jpeg", "webp", "tif", "tiff"), "picture"),
}
# Formats that are not read, and what to save each as.
_SAVE_AS = {
    **dict.fromkeys(("doc", "odt", "rtf", "pages"), "docx"),
    **dict.fromkeys(("ppt", "odp", "key"), "pptx"),
    **dict.fromkeys(("mobi", "azw3"), "epub"),
    "numbers": "xlsx",
    "msg": "eml",
    "heic": "jpg",
}


def extension_of(path: str) -> str:
    _, dot, extension = path.rpartition("/")[2].rpartition(".")
    return extension.lower() if dot else ""


def kind_of(path: str) -> Kind | None:
    kind = _KINDS.get(path[path.rfind(".") + 1 :].lower()) if "." in path else None
    return None if not kind or is_lock_file(path) else kind


def is_document(path: str) -> bool:
    """Whether `vaultos.documents` reads it. A picture is one, as it may show text."""
    return kind_of(path) is not None


def is_lock_file(path: str) -> bool:
    """Whether it is the file that Office keeps beside an open document."""
    return path.rpartition("/")[2].startswith("~$")


def why_not_read(path: str) -> str:
    """What to say of a file that only looks like a document. Empty for any other file."""
    extension = extension_of(path)
    if is_lock_file(path) and extension in _KINDS:
        return f"{path} is no document, but the lock file that Office keeps beside an open one."
    if extension in _SAVE_AS:
        return f"{path} is in a format that is not read. Save a copy as .{_SAVE_AS[extension]}."
    return ""
