"""What the vault must hold, byte for byte, worked out without vaultos."""

from copy import deepcopy
from dataclasses import dataclass, field

PAGES = 8


@dataclass
class Notebook:
    """Pages that link to each other, loose notes, and the day's captures."""

    paths: list = field(default_factory=lambda: [f"Pages/Page{n}.md" for n in range(PAGES)])
    states: list = field(default_factory=lambda: ["new"] * PAGES)
    items: list = field(default_factory=lambda: [["first"] for _ in range(PAGES)])
    typed: list = field(default_factory=lambda: [[] for _ in range(PAGES)])
    loose: dict = field(default_factory=dict)
    today: list = field(default_factory=lambda: ["first"])
    past: list = field(default_factory=list)  # for each command that stands, its reverse

    def files(self):
        files = {path: self.page(number) for number, path in enumerate(self.paths)}
        return {**files, **self.loose, "Today.md": _list(self.today)}

    def page(self, number):
        names = (self.paths[(number + far) % PAGES].rpartition("/")[2][:-3] for far in (0, 1, 2, 5))
        return (
            f"---\nstate: {self.states[number]}\n---\n{' '.join(f'[[{n}]]' for n in names)}\n\n"
            f"{typing_mark(number)}{_list(self.typed[number])}\n"
            f"{_filler(number)}\n{_list(self.items[number])}"
        )

    def after(self, kind, word, random):
        """The arguments of a command of this kind, and the notebook once it has run."""
        new, page = deepcopy(self), random.randrange(PAGES)
        path = self.paths[page]
        if kind == "undo":
            if not self.past:
                return self.after("move", word, random)
            new._reverse(*new.past.pop())
            return ["undo"], new
        if kind == "edit":
            kind = random.choice(["append", "set", "new", *["delete"] * bool(self.loose)])
        if kind == "append":
            new.items[page].append(word)
            arguments, reverse = ["note", "append", path, f"- {word}"], ["items", page, word]
        elif kind == "set":
            new.states[page] = word
            arguments = ["note", "set", path, "state", word]
            reverse = ["states", page, self.states[page]]
        elif kind == "new":
            new.loose[path := f"Loose/{word}.md"] = f"{word}\n{_filler(word)}"
            arguments, reverse = ["note", "new", path, new.loose[path]], ["loose", path, None]
        elif kind == "delete":
            path = random.choice(sorted(self.loose))
            arguments, reverse = ["note", "delete", path], ["loose", path, new.loose.pop(path)]
        elif kind == "move":
            new.paths[page] = f"{random.choice(['Pages', 'Shelf', f'Box {word}'])}/Page{word}.md"
            arguments, reverse = ["note", "move", path, new.paths[page]], ["paths", page, path]
        else:
            new.today.append(word)
            arguments, reverse = ["capture", word], ["today", None, word]
        new.past.append(reverse)
        return arguments, new

    def _reverse(self, part, key, value):
        if part == "today":
            self.today.remove(value)
        elif part == "items":
            self.items[key].remove(value)
        elif value is None:
            del self.loose[key]
        else:
            getattr(self, part)[key] = value


def typing_mark(page):
    return f"Typed by hand in page {page}:\n"


def _filler(name):
    """Each note's own. Shared lines are indexed as boilerplate or not, by when they were read."""
    return "".join(f"Line {number} of years of writing in {name}.\n" for number in range(300))


def _list(words):
    return "".join(f"- {word}\n" for word in words)
