"""The limits that limits.py tries: a size just under, one far over, and the refusal's words."""

import base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any, NamedTuple

from tests.tools.desk import pdf

KB, MB = 2**10, 2**20
PROSE = "The kettle sang while [[Tea]] steeped, and the #garden grew dark outside. " * 6 + "\n\n"


class Limit(NamedTuple):
    attempt: Callable[[Any, int], None]  # given a Bench and a size
    under: int
    over: int
    refusal: str


LIMITS: dict[str, Limit] = {}


def limit(under: int, over: int, refusal: str) -> Callable[[Callable[[Any, int], None]], None]:
    return lambda attempt: LIMITS.update({attempt.__name__: Limit(attempt, under, over, refusal)})


def filled(unit: str, size: int) -> str:
    return (unit * (size // len(unit) + 1))[:size]


def large_note(bench, size):
    bench.write("Big.md", filled(PROSE, min(size, 10 * MB)), size)


def formula(bench, source):
    view = "views:\n  - type: table\n    order: [formula.f]\n    limit: 1\n"
    bench.write("All.base", f"formulas:\n  f: |\n    {source}\n{view}")
    bench.run("base", "All.base")


def properties(bench, source):
    bench.write("Tea.md", f"---\n{source}\n---\nGreen tea.")
    bench.run("note", "set", "Tea", "size", "2")


def fetch(bench, path):
    bench.configure('[web]\nallow_private = ["127.0.0.1"]\n')
    with site() as address:
        bench.call("web_fetch", f"Read {address}/{path}", url=f"{address}/{path}")


@contextmanager
def site() -> Iterator[str]:
    """Serves /REDIRECTS/BYTES/ANYTHING, and does not announce a length."""

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            redirects, size = map(int, self.path.split("/")[1:3])
            self.send_response(302 if redirects else 200)
            self.send_header("Location", f"/{redirects - 1}/{size}")
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            with suppress(OSError):
                for _ in range(size // KB):
                    self.wfile.write(filled(PROSE, KB).encode())

        def log_message(self, *details):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@limit(10 * MB, 4000 * MB, "larger than 10 MB")
def note_indexed(bench, size):
    large_note(bench, size)
    bench.run("index", "--keyword-only")
    bench.run("status")


@limit(10 * MB - KB, 4000 * MB, "larger than 10 MB")
def note_edited(bench, size):
    large_note(bench, size)
    bench.run("note", "append", "Big", "One more line.")


@limit(10 * MB - KB, 4000 * MB, "larger than 10 MB")
def note_from_stdin(bench, size):
    bench.write("../stdin", filled(PROSE, min(size, 10 * MB)), size)
    bench.run("note", "new", "Big", "-")


@limit(290_000, 2_500_000, "500,000 blocks")
def list_items(bench, count):
    bench.write("Big.md", "- a\n" * count)
    bench.run("note", "info", "Big")


@limit(49_000, 1_000_000, "50,000 passages")
def passages(bench, count):
    bench.write("Big.md", "# a\ntea\n" * count)
    bench.run("index", "--keyword-only")
    bench.run("status")


@limit(99 * MB, 4000 * MB, "larger than 100 MB")
def pdf_indexed(bench, size):
    head, mark, tail = pdf("Green tea").partition(b"1 0 obj")
    padding = b"%" + b" " * min(size, 99 * MB) + b"\n"
    bench.write("Big.pdf", head + padding + mark + tail, size if size > 100 * MB else 0)
    del padding
    bench.run("index", "--keyword-only")
    bench.run("status")


@limit(100 * MB, 4000 * MB, "100 MB")
def attachment(bench, size):
    bench.run("capture", "--attach", bench.write("../Film.mp4", b"", size))


@limit(255 * KB, 9 * MB, "larger than 256 KB")
def front_matter(bench, size):
    properties(bench, "".join(f"k{number:07}: a\n" for number in range(size // 12)))


@limit(50, 100_000, "nested more than 50|maximum nesting")
def yaml_depth(bench, depth):
    properties(bench, "a: " + "[" * depth + "]" * depth)


@limit(4, 40, "more than 200000 values")
def yaml_aliases(bench, levels):
    rows = (f"k{n}: &k{n} [{f'*k{n - 1}, ' * 10}]" for n in range(1, levels + 1))
    properties(bench, "\n".join(["k0: &k0 a", *rows]))


@limit(252, 100_000, "255 bytes|1024 characters")
def note_name(bench, length):
    bench.run("note", "new", "a" * length, "Text")


@limit(4000, 50 * MB, "4000 characters")
def query_length(bench, length):
    bench.write("../stdin", filled("green tea ", length - 1) + "\n")
    bench.run("search", "--stdin", "--mode", "keyword")


@limit(40, 300, "40 operators")
def query_operators(bench, count):
    bench.run("search", " ".join(f"-tag:t{n}" for n in range(count)), "--mode", "keyword")


@limit(10, 5000, "too (long|slow)|0.25")
def query_pattern(bench, length):
    bench.write("Run.md", "a" * length + "!")
    bench.run("search", "/(a|aa)+$/", "--mode", "keyword")


@limit(MB - KB, 4000 * MB, "larger than 1 MB")
def base_size(bench, size):
    text = "views:\n  - type: table\n" + filled("# a comment\n", MB - 2 * KB)
    bench.write("All.base", text.ljust(min(size, MB)), size)
    bench.run("base", "All.base")


@limit(9990, 900_000, "10,000 characters")
def formula_length(bench, length):
    formula(bench, f"[{'1,' * (length // 2 - 5)}].length")


@limit(95, 4000, "nested more than 100")
def formula_depth(bench, depth):
    formula(bench, "(" * depth + "1" + ")" * depth)


@limit(1_000_000, 10**15, "1,000,000 characters")
def formula_value(bench, size):
    formula(bench, f'"a".repeat({size}).length')


@limit(400, 90_000, "500,000 steps")
def formula_steps(bench, count):
    items = f'"a".repeat({count}).split("")'
    formula(bench, f"{items}.map({items}.filter(false).length).length")


@limit(1000, 9000, "1,?000 characters")
def formula_pattern(bench, length):
    formula(bench, f'/{"a" * length}/.matches("b")')


def query(bench, text):
    bench.write("Tea.md", "Green tea.")
    bench.run("query", text)


@limit(9990, 100_000, "10,000 characters")
def dataview_length(bench, length):
    query(bench, f"LIST length([{'1,' * (length // 2 - 10)}1])")


@limit(95, 3000, "nested")
def query_depth(bench, depth):
    query(bench, "LIST " + "[ " * depth + "1" + "]" * depth)


@limit(700, 90_000, "500,000 rows")
def query_rows(bench, count):
    flatten = f'FLATTEN split("a" * {count}, "") AS x'
    query(bench, f'LIST length(rows) FROM "Tea" {flatten} {flatten} GROUP BY true')


@limit(250_000, 9 * MB, "too long|window")
def message(bench, size):
    bench.write("../stdin", filled("the tea is green ", size))
    bench.model.script("Done.")
    bench.run("ask", "-")


@limit(199 * MB, 4000 * MB, "larger than 200 MB")
def transcript(bench, size):
    turn = f"\n## You\n\nWhich tea?\n\n## Assistant\n\n{PROSE * 20}"
    text = "---\nformat: 1\n---\n" + filled(turn, 199 * MB - 18) if size < 200 * MB else ""
    bench.write("Agent/Profiles/personal/Sessions/2027-01/Talk.md", text, size)
    del text
    bench.run("session", "search", "kettle")
    bench.run("session", "list")


@limit(600, 100_000, "600 characters")
def session_query(bench, length):
    bench.run("session", "search", filled("green tea ", length))


@limit(2000, 9 * MB, "2,?000 characters")
def fact(bench, length):
    bench.write("../stdin", filled("I like green tea. ", length))
    bench.run("memory", "add", "-")


@limit(64, 100_000, "64")
def profile_name(bench, length):
    bench.run("profile", "new", "a" * length)


@limit(200, 100_000, "200 characters")
def schedule_length(bench, length):
    bench.run("job", "new", "Sums", "Add up", "--schedule", "0," * (length // 2 - 5) + "0 7 * * *")


@limit(50, 20_000, "at most 50 schedules")
def schedule_count(bench, count):
    rows = "  - every 2h\n" * count
    bench.write("Agent/Profiles/personal/Jobs/Sums.md", f"---\nschedule:\n{rows}---\nAdd up")
    bench.run("job", "list")


@limit(6, 9999, "at most 6h")
def job_time(bench, hours):
    bench.write("Agent/Profiles/personal/Jobs/Sums.md", f"---\ntime_limit: {hours}h\n---\nAdd up")
    bench.run("job", "list")


@limit(2000, 20_000, "2,?000 characters")
def card(bench, length):
    bench.write("Agent/Profiles/personal/SOUL.md", "---\nboard: Board\n---\nBe brief.")
    bench.call("add_card", task=filled("Buy more tea ", length))


@limit(4999, 20_000, "5,000 files")
def skill_files(bench, count):
    for number in range(count):
        bench.write(f"../brew/parts/{number}.txt", "Steep.")
    skill = bench.write("../brew/SKILL.md", "---\nname: brew\ndescription: Tea\n---\nSteep.")
    bench.run("skill", "add", skill.removesuffix("/SKILL.md"), "--yes")


@limit(5 * MB, 4000 * MB, "5 MB")
def image(bench, size):
    bench.write("Pot.png", b"\x89PNG\r\n\x1a\n", size)
    bench.call("read_note", path="Pot.png")


@limit(20 * MB - KB, 4000 * MB, "20 MB")
def download(bench, size):
    fetch(bench, f"0/{size}")


@limit(10, 10_000, "10 (times|redirects)")
def redirects(bench, count):
    fetch(bench, f"{count}/{KB}")


@limit(3960, 100_000, "4,?000 characters")
def address(bench, length):
    fetch(bench, f"0/{KB}/{'a' * length}")


@limit(200_000, 20 * MB, "200,000 characters")
def http_capture(bench, length):
    bench.post("/v1/capture", json={"text": filled(PROSE, length)})


@limit(20, 100_000, "20 files")
def http_files(bench, count):
    files = [
        {"name": f"{n}.bin", "data": base64.b64encode(b"%d" % n).decode()} for n in range(count)
    ]
    bench.post("/v1/capture", json={"files": files})


@limit(20, 50_000, "20 images")
def http_images(bench, count):
    images = (base64.b64encode(b"\x89PNG\r\n\x1a\n%d" % n).decode() for n in range(count))
    urls = ({"url": f"data:image/png;base64,{image}"} for image in images)
    message = {"role": "user", "content": [{"type": "image_url", "image_url": u} for u in urls]}
    bench.model.script("Done.")
    bench.post("/v1/chat/completions", json={"model": "personal", "messages": [message]})


@limit(25 * MB, 200 * MB, "25 MB")
def http_body(bench, size):
    bench.post("/v1/capture?name=Film.mp4", content=(bytes(MB) for _ in range(size // MB)))
