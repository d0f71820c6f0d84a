"""Words in the owner's language, through a real index."""

import re
import unicodedata
from datetime import date

import pytest

from tests.index.helpers import found, hits, write
from vaultos.index.dates import date_in, spans_in

# A base form and an inflected one; then each in a very short note; then the second in a sentence.
INFLECTED = {
    "arabic": ("كتاب", "الكتاب", "كتاب جديد", "الكتاب الجديد", "قرأت الكتاب في البيت أمس."),
    "danish": ("hest", "hestene", "En hest", "Alle hestene", "Vi så hestene på marken i går."),
    "dutch": ("boom", "bomen", "De boom", "De bomen", "Wij hebben de bomen in de tuin gesnoeid."),
    "finnish": ("talo", "talossa", "Iso talo", "Isossa talossa", "Asumme vanhassa talossa."),
    "french": ("cheval", "chevaux", "Le cheval", "Les chevaux", "Les chevaux sont dans le pré."),
    "german": ("Buch", "Bücher", "Das Buch", "Die Bücher", "Ich habe die Bücher verliehen."),
    "greek": ("δρόμος", "δρόμοι", "Ο δρόμος", "Οι δρόμοι", "Οι δρόμοι ήταν άδειοι χθες."),
    "hungarian": ("ház", "házban", "A ház", "A házban", "Tegnap a házban maradtunk."),
    "italian": ("gatto", "gatti", "Il gatto", "I gatti", "I gatti dormono sul divano."),
    "norwegian": ("bil", "bilene", "En bil", "Alle bilene", "Vi vasket bilene etter turen."),
    "portuguese": ("falar", "falamos", "Vou falar", "Nós falamos", "Ontem falamos com a avó."),
    "romanian": ("copil", "copilului", "Un copil", "Camera copilului", "Îi citesc copilului."),
    "russian": ("книга", "книгами", "Моя книга", "С книгами", "Полка с книгами стоит у окна."),
    "spanish": ("canción", "canciones", "La canción", "Las canciones", "Oímos canciones juntos."),
    "swedish": ("flicka", "flickorna", "En flicka", "Flickorna", "Flickorna leker ute på gården."),
    "tamil": ("மரம்", "மரங்கள்", "ஒரு மரம்", "பெரிய மரங்கள்", "தோட்டத்தில் மரங்கள் உள்ளன."),
    "turkish": ("kitap", "kitapları", "Bir kitap", "Kitapları", "Dün kitapları rafa koydum."),
}  # fmt: skip
ENGLISH = {
    "Boots.md": "The boots are by the door, and the hat is on the shelf.",
    "Care.md": "Caring for the general public.",
    "Parts.md": "Spare parts",
    "Station.md": "Station",
}


def marked(index, query):
    """By the name of each note found, what its snippet highlights."""
    return {h.title: [h.snippet[a:b] for a, b in h.highlights] for h in hits(index, query)}


def nfd(text):
    return unicodedata.normalize("NFD", text)


def numbered(texts):
    return {f"{number}.md": text for number, text in enumerate(texts)}


@pytest.mark.parametrize("language", INFLECTED)
def test_a_short_note_alone_in_its_vault_is_found_by_another_form(indexed, language):
    base, inflected, _, short, _ = INFLECTED[language]
    _, index = indexed({"Note.md": short})
    assert marked(index, base) == {"Note": [inflected if inflected in short else short]}


def test_every_language_is_stemmed_both_ways_in_one_vault(indexed):
    notes = {f"{x}/{n}.md": row[n] for x, row in INFLECTED.items() for n in (2, 3, 4)}
    _, index = indexed(notes | ENGLISH)
    for base, inflected, *_ in INFLECTED.values():
        for query in (base, inflected):
            assert len(found(index, query)) == 3, query
            shown = {n: [w.lower() for w in words] for n, words in marked(index, query).items()}
            other = [inflected.lower()]
            assert shown == {"2": [base.lower()], "3": other, "4": other}, query


def test_other_languages_stay_out_of_english_results(indexed):
    foreign = ["Hay que pagar la casa.", "Die Kinder sind im Kindergarten.", "Onze verzekering"]
    english = {"Book.md": "The last page of the book is the kind that I like, in any case."}
    _, index = indexed(numbered(foreign) | english | ENGLISH)
    for query in ("page", "case", "kind"):
        first, *rest = hits(index, query)
        assert first.title == "Book"
        assert all(hit.score < 0.7 * first.score for hit in rest)
    assert found(index, "which page was the case on?") == ["Book"]
    assert found(index, "art") == found(index, "ring") == []
    assert found(index, "Kind Kindergarten")[0] == "1"


def test_a_word_that_is_also_english_is_stemmed_where_no_english_note_has_it(indexed):
    _, index = indexed({"Note.md": "Die Kinder waschen sich die Hände."} | ENGLISH)
    assert marked(index, "Kind") == {"Note": ["Kinder"]}
    assert marked(index, "Hand") == {"Note": ["Hände"]}


def test_optional_marks_and_other_encodings_are_ignored(indexed):
    written = {
        "שלום": "שָׁלוֹם",
        "احمد": "أحمد",
        "محمد": "مُحَمَّد",
        "елка": "ёлка",
        "замок": "за\u0301мок",
        "ανθρωπος": "ἄνθρωπος",
        "istanbul": "İstanbul",
        "strasse": "Straße",
        "lodz": "Łódź",
        "viet": nfd("Việt"),
        "cooperate": "co\u00adoperate",
        "ガイドブック": "ｶﾞｲﾄﾞﾌﾞｯｸ",
        "ｺｰﾋｰ": "コーヒー",
        "がっこう": nfd("がっこう"),
        "학교": nfd("학교"),
        nfd("친구"): "친구",
    }
    _, index = indexed(numbered([*written.values(), "Velcro™"]))
    for number, (query, word) in enumerate(written.items()):
        assert marked(index, query) == {str(number): [word]}
    assert found(index, "velcro")


def test_marks_that_spell_a_word_stay_in_it(indexed):
    spelled = """काम कम कमी दिल दाल কাল কল பல் பால் ข้าว ข่าว ขาว น้ำ ນ້ຳ かぎ かき パン バン
        йод иод її іі ќе ке ශ්\u200dරී སྐད ބަސް"""
    words = spelled.split()
    _, index = indexed(numbered(f"{word}।" for word in words))
    for number, word in enumerate(words):
        assert marked(index, word) == {str(number): [word]}


def test_a_thai_word_is_found_inside_a_sentence(indexed):
    _, index = indexed(numbered(["ฉันกินข้าวทุกวัน", "เขาอ่านข่าวตอนเช้า", "ดื่มน้ำก่อนทำงาน"]))
    assert marked(index, "ข้าว") == {"0": ["ข้าว"]}
    assert marked(index, "น้ำ") == {"2": ["น้ำ"]}
    assert marked(index, "ทำงาน") == {"2": ["ทำงาน"]}


@pytest.mark.parametrize(
    ("part", "whole"),
    [
        ("schlüssel", "Haustürschlüssel"),
        ("haus", "Haustürschlüssel"),
        ("verzekering", "ziektekostenverzekering"),
        ("försäkring", "sjukvårdsförsäkring"),
        ("fancy", "myFancyVariable"),
        ("http", "parseHTTPResponse"),
        ("decoder", "utf8Decoder"),
    ],
)
def test_a_part_finds_the_whole_below_the_word_itself(indexed, part, whole):
    vault, index = indexed({"A.md": whole} | ENGLISH)
    assert marked(index, part) == {"A": [whole]}
    write(vault, "B.md", f"{part}, and a few more words")
    index.update(vectors=False)
    assert found(index, part) == ["B", "A"]


def test_japanese_and_korean_questions_find_their_note(indexed):
    asked = {
        "うちの猫は毎朝六時に餌をねだる。": ["猫", "猫の餌は何時ですか"],
        "京都の寺を三つ回った。": ["寺", "京都", "京都ではどこの寺に行きましたか"],
        "東京で歯医者を予約した。": ["東京", "歯医者の予約はどうすればいいですか"],
        "うどんは十分ゆでる。": ["うどん", "うどんのゆで方を教えてください"],
        "どうすればいいですか、と何度も聞かれた。": ["どうすればいいですか"],
        "집에서 책을 읽었다.": ["집", "집은", "책이", "읽다", "어떤 책을 읽었나요?"],
        "편집 정책, 편집 도구": ["편집", "정책은 무엇인가요?"],
        nfd("서울에서 친구를 만났다."): ["서울", "친구가", "친구는 어디에서 만났어요?"],
        "시장에서 사과를 샀다.": ["사과", "사과는 어떻게 샀나요?"],
        "어떻게 하나요? 어디에서 사는 것이 좋을까요?": ["어떻게 하나요?"],
    }
    _, index = indexed(numbered(asked))
    for number, questions in enumerate(asked.values()):
        for question in questions:
            first, highlights = next(iter(marked(index, question).items()))
            assert (first, bool(highlights)) == (str(number), True), question
    assert found(index, "사과") == ["8"]
    assert found(index, "東京") == ["2"]
    assert found(index, "ねこぜ") == []


def test_a_note_named_by_a_french_date_is_dated(indexed):
    _, index = indexed({"3 mars 2027.md": "Réunion", "3 mars 2026.md": "Réunion"})
    assert found(index, "réunion", since="2027-01-01") == ["3 mars 2027"]


THIRD_OF_MARCH = """3 mars 2027|lundi 3 mars 2027|3_mars_2027|03mars2027|3Mar2027|3. März 2027
3. Mrz. 2027|3 de marzo de 2027|3 de março de 2027|Marzo 3, 2027|3 mrt 2027|3 марта 2027 г.
3 мар. 2027|3 березня 2027|3 marca 2027|3. března 2027|3 Μαρτίου 2027|3. maaliskuuta 2027
2027. március 3.|2027 m. kovo 3 d.|2027. gada 3. marts|3 Mart 2027|٣ مارس ٢٠٢٧|3 במרץ 2027
3 मार्च 2027|２０２７年３月３日|2027년 3월 3일"""
NO_DATES = """Mars 2020 rover|2020 Mars 3D|Top 10 films 2027|iPad 10 gen 2022|Surface Pro 9 2022
Lego set 12 2024|Chapter 3 set 2027|Galaxy S3 mars 2027|Version 1.3 mars 2027|31 février 2027
12 lip 2027"""
DATES = {
    **dict.fromkeys(re.split("[|\n]", THIRD_OF_MARCH), "2027-03-03"),
    **dict.fromkeys(re.split("[|\n]", NO_DATES), ""),
    nfd("1er août 2027"): "2027-08-01",
    "3 d'abril de 2027": "2027-04-03",
    "3 மே 2027": "2027-05-03",
    "3 set 2027": "2027-09-03",
    "Reunião 3 set. 2027": "2027-09-03",
    "3 listopada 2027": "2027-11-03",  # Polish
    "3. listopada 2027.": "2027-10-03",  # Croatian
}


def test_month_names_date_a_name_and_other_words_do_not():
    assert {name: date_in(name) for name in DATES} == DATES


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("la réunion en mars 2027", [("2027-03-01", "2027-03-31", "mars 2027")]),
        ("что было 3 марта?", [("2027-03-03", "2027-03-03", "3 марта")]),
        ("３月の会議", [("2027-03-01", "2027-03-31", "３月")]),
        ("the 3 set menus", []),
        ("目前天气", []),
    ],
)
def test_a_question_names_a_time_in_its_own_language(question, expected):
    spans = spans_in(question, date(2027, 6, 1))
    assert [(str(span.first), str(span.last), words) for span, words in spans] == expected
