import pytest

from vaultos.vault.syntax.resolve import Resolver

FILES = [
    "Tea.md",
    "In/Tea.md",
    "In/Deep/Cup.md",
    "A/Long/Cup.md",
    "B/Cup.md",
    "Café ☀️.md",
    "Pics/a.png",
    "v1.2.md",
    "Plan.canvas",
]


@pytest.mark.parametrize(
    ("target", "source", "expected"),
    [
        ("tea", "In/Note.md", "Tea.md"),
        ("In/Tea.md", "", "In/Tea.md"),
        ("Cup", "A/Long/Note.md", "A/Long/Cup.md"),
        ("Cup", "In/Note.md", "In/Deep/Cup.md"),
        ("Cup", "A/Long/Below/Note.md", "B/Cup.md"),
        ("Deep/Cup", "", "In/Deep/Cup.md"),
        ("eep/Cup", "", None),
        ("./Tea", "In/Note.md", "In/Tea.md"),
        ("../Tea.md", "In/Deep/Cup.md", "In/Tea.md"),
        ("./Tea", "B/Cup.md", None),
        ("../../Tea", "B/Cup.md", None),
        ("CAFE\u0301\u00a0☀️", "", "Café ☀️.md"),
        ("a.png", "", "Pics/a.png"),
        ("Plan", "", None),
        ("v1.2", "", "v1.2.md"),
        ("", "B/Cup.md", "B/Cup.md"),
    ],
)
def test_resolution(target, source, expected):
    assert Resolver(FILES).resolve(target, source) == expected


def test_the_shortest_link_leads_back_from_anywhere():
    resolver = Resolver(FILES)
    assert [resolver.shortest(path) for path in ("Pics/a.png", "B/Cup.md")] == ["a.png", "B/Cup"]
    for path in FILES:
        for source in FILES:
            assert resolver.resolve(resolver.shortest(path, source), source) == path
