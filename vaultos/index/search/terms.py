"""Turns a query's text into the terms to search for, and their weights."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

from tantivy import Occur, Query

from vaultos.index import languages
from vaultos.index.build.keywords import Table
from vaultos.index.text import (
    HAN,
    HANGUL,
    HIRAGANA,
    STOP_WORDS,
    UNSPACED_RUN,
    WORD,
    characters,
    fold,
    stems,
    words,
)

MAX_TERMS = 48  # a long message is searched by its rarest terms
CHARACTER_WEIGHT = 0.5  # the weight of one character of a longer Chinese word
SYLLABLE_WEIGHT = 0.4  # of one Korean or Thai syllable, or one kana
ENDING_WEIGHT = 0.3  # of a pair that is mostly grammar: with hiragana, or late in a Korean word
FOREIGN_STEM_WEIGHT = 0.95  # of another form of the word, by the stemmer of another language
GUESS_WEIGHT = 0.8  # of a spelling correction for a word that no note holds
PART_WEIGHT = 0.3  # of a compound or an identifier that holds the word

_COMPOUND = re.compile(r"(?<![a-z0-9])[a-z0-9]+(?:[-_./:@][a-z0-9]+)+")
_HIRAGANA = re.compile(f"[{HIRAGANA}]")
_HAN = re.compile(f"[{HAN}]")
_HANGUL = re.compile(f"[{HANGUL}]")
_KANJI_ALONE = re.compile(f"(?<![{HAN}])[{HAN}](?![{HAN}])")  # between kana, it is a word
# The question words of Japanese and Korean. Notes seldom ask, so BM25 would overrate them.
_QUESTION_WORDS = re.compile(
    r"どう(?:すれば|したら|やって|して|いう|する|し(?=ま))|どのよう[にな]|(?<!う)どんな|(?<=[はがに])どこ|なぜ"
    r"|(?:いい|よい|良い)?[のん]?(?:です|でしょう)(?:か|が)?|(?:でき|あり)?ますか|について"
    rf"|(?:を?教えて)?ください|(?:とは|って|は)(?:何|なに|なん)(?![{HAN}])|(?<![いん])し?たい(?=\W|$|[のんで])"
    r"|\b(?:어떻게|어떤|어디|언제|누가|누구|무엇|무슨|뭐|뭔|싶|있나|있을까|있습니까|하나요|합니까)\w*"
    r"|\b(?:왜|수|알려 ?주세요|알려 ?줘)\b|(?:인가요|나요|까요|니까|려면)\b"
)
_HOW_MUCH = re.compile(
    r"(?<=\bhow) (?:many|much)\b(?= *\w)", re.IGNORECASE
)  # part of the question word "how"
_MAX_GUESSED_WORDS = 3
_MAX_COMPOUNDS = 30
_FEW_NOTES = 50
_MIN_NOTES = 100  # IDF assumes at least so many: a word in six notes of eight is not yet common
_RARE = 3  # notes, or a hundredth of them
_TIME_WORDS = set(stems("last past ago today yesterday day week month year during early late"))
# Words that can be asked of any day, and so say nothing of the subject.
_DAY_WORDS = set(stems("happen write wrote note log work up get go went anything 发生 做 写 我"))
_CHANGE_WORDS = set(stems("edit change modify update touch 改"))
_TALK_WORDS = set(stems("talk discuss chat say said tell told ask conversation speak spoke 聊 说"))
_FILE_WORDS = set(stems("file page show list all"))


@dataclass
class Word:
    """One word of the query, with the index terms that match it."""

    idf: float
    forms: dict[str, float] = field(default_factory=dict)  # the terms that match it, with weights
    spelled: str = ""
    is_rare: bool = False
    is_name: bool = False  # it has a digit, or a capital in the middle of a sentence


@dataclass
class Terms:
    """A query's search terms.

    A note must contain a form of one of the `main` words. The other terms only add to its score.
    """

    main: dict[str, Word] = field(default_factory=dict)  # by English stem
    minor: dict[str, float] = field(default_factory=dict)
    pairs: list[tuple[str, str]] = field(default_factory=list)  # words that stand side by side
    compounds: list[tuple[str, ...]] = field(default_factory=list)  # such as AB-1234
    # By stem, also for words that no note contains.
    idf: dict[str, float] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)  # the words that no note holds
    all_words: set[str] = field(default_factory=set)  # every word and stem, stop words too
    # The languages whose tagged stems are among the forms.
    languages: list[str] = field(default_factory=list)
    has_subject: bool = True  # False if it is all stop words, which are then searched for
    notes: int = 0  # the number of notes in the index

    @property
    def specificity(self) -> float:
        """How far the words narrow the notes down: 1 for a word that only one note contains."""
        return sum(self.idf.values()) / math.log(self.notes + 2) * self.has_subject

    def demote_time_words(self, naming_a_time: set[str]) -> None:
        """Make words like the "last" of "last March" minor terms. A note may well say "March"."""
        for stem in naming_a_time & _TIME_WORDS & self.main.keys():
            del self.main[stem]
            self.minor[stem] = CHARACTER_WEIGHT

    def fall_back_on_characters(self) -> None:
        """Search by single Han characters, for when no note contains a whole word.

        Syllables of other scripts are not used, since they have a sound but no meaning.
        """
        han = {stem: weight for stem, weight in self.minor.items() if _HAN.match(stem)}
        if han:
            self.main, self.minor = {stem: Word(0, {stem: han[stem]}) for stem in han}, {}

    def share(self, matched: Iterable[str]) -> float:
        """The share of the query that the words with these stems make up, weighted by IDF."""
        found = sum(self.idf.get(stem, 0) for stem in matched)
        return found / sum(self.idf.values()) if found else 0.0

    def surprise(self, matched: Iterable[str]) -> float:
        """Minus the logarithm of how many notes would hold all of these words by chance."""
        return sum(self.idf.get(stem, 0) for stem in matched) - math.log(self.notes + 1)

    def occur_in(self, text: str) -> bool:
        """Whether the text contains a main word in some form. Most often its stems tell."""
        return not self._forms().isdisjoint(stems(text)) or bool(self.matched_in(text))

    def matched_in(self, text: str) -> set[str]:
        """The stems of the main words that the text contains in some form."""
        found = self.stems_in(text, with_forms=True)
        return {stem for stem, word in self.main.items() if not found.isdisjoint(word.forms)}

    def stems_in(self, text: str, with_forms: bool = False) -> set[str]:
        """The English stems of the text's matching words; with `with_forms`, the matched terms."""
        forms = self._forms()
        found = forms.intersection(stems(text))
        if with_forms and languages.KOREAN in self.languages:
            found |= forms.intersection(languages.tagged_stems(text, languages.KOREAN))
        for word in self._words_with_other_forms(text):
            if matched := forms.intersection(_other_forms(word, self.languages)):
                found.update(matched if with_forms else stems(word))
        return found

    def _forms(self) -> set[str]:
        return {form for word in self.main.values() for form in word.forms}

    def _words_with_other_forms(self, text: str) -> set[str]:
        if self.languages != [languages.PART]:
            return set(WORD.findall(text)) if self.languages else set()
        # As in most English vaults. Plain words have no parts, and `split` drops them fastest.
        rest = [w for w in text.split() if not (w.islower() and w.isalpha() and w.isascii())]
        return {w for w in WORD.findall(" ".join(rest)) if not (w.islower() and w.isalpha())}


def read_terms(
    text: str, notes: Table, visible: Set[int], restriction: list[tuple[Occur, Query]]
) -> Terms:
    terms = Terms(notes=max(notes.searcher.num_docs, _MIN_NOTES))
    terms.all_words = {*words(text), *stems(text)}
    text = unicodedata.normalize("NFC", text)
    text = _HOW_MUCH.sub("", text)
    if not text.isascii() and words(subject := _QUESTION_WORDS.sub(" ", text)):
        text = subject
    tokens = list(zip(words(text), stems(text), strict=True))
    as_typed = {fold(word): word for word in WORD.findall(text)}
    spelled, weights = _choose_words(text, tokens, as_typed, notes.languages, terms)
    asked_in = _languages_of(text, terms.all_words) if notes.languages else []
    found = {}
    for stem in spelled:
        typed = as_typed.get(spelled[stem], "")
        candidates = _as_name(typed, notes) or _forms(stem, typed, asked_in, notes)
        found[stem] = _word(candidates, weights.get(stem, 1), notes, visible)
    for stem, word in found.items():
        word.spelled = spelled[stem]
        word.is_name = not word.spelled.isalpha() or _is_name(word.spelled, text)
    unknown = [stem for stem, word in found.items() if not word.forms]
    for stem in [s for s in unknown if _is_guessable(spelled[s])][:_MAX_GUESSED_WORDS]:
        guesses = stems(" ".join(_guess(spelled[stem], notes, restriction)))
        found[stem].forms = dict.fromkeys(guesses, GUESS_WEIGHT)
    terms.idf = {stem: word.idf * weights.get(stem, 1) for stem, word in found.items()}
    terms.unknown = [spelled[stem] for stem, word in found.items() if not word.forms]
    known = sorted((stem for stem in found if found[stem].forms), key=lambda s: -terms.idf[s])
    terms.main = {stem: found[stem] for stem in known[:MAX_TERMS]}
    terms.minor = dict(list(terms.minor.items())[:MAX_TERMS])
    forms = " ".join(form for word in terms.main.values() for form in word.forms)
    every = (*notes.languages, languages.PART)
    terms.languages = [language for language in every if languages.tag_of(language) in forms]
    # The characters of an unspaced run are paired already.
    spaced = {stem for stem in terms.main if not UNSPACED_RUN.match(stem)}
    pairs = (pair for pair in pairwise(stem for _, stem in tokens) if spaced.issuperset(pair))
    terms.pairs = list(dict.fromkeys(pairs))[:MAX_TERMS]
    compounds = (tuple(stems(found)) for found in _COMPOUND.findall(fold(text)))
    terms.compounds = [parts for parts in dict.fromkeys(compounds) if len(parts) > 1][:MAX_TERMS]
    return terms


def names_only_a_time(text: str, times: Iterable[str], in_transcripts: bool = False) -> bool:
    """Whether the query has no subject but a time, like "what happened last week?"."""
    return _subject(text, times) <= _DAY_WORDS | (_TALK_WORDS if in_transcripts else set())


def asks_what_changed(text: str, times: Iterable[str]) -> bool:
    """Whether the query asks for modified notes, like "what did I edit this week?"."""
    subject = _subject(text, times)
    return bool(subject & _CHANGE_WORDS) and subject <= _DAY_WORDS | _CHANGE_WORDS | _FILE_WORDS


def _subject(text: str, times: Iterable[str]) -> set[str]:
    for time in times:
        text = text.replace(time, " ")
    # Of an unspaced run, the characters count: the pairs between them are mostly no words.
    return {
        stem
        for word, stem in zip(words(text), stems(text), strict=True)
        if word not in STOP_WORDS and not (len(word) > 1 and UNSPACED_RUN.match(word))
    }


def _choose_words(
    text: str,
    tokens: list[tuple[str, str]],
    as_typed: dict[str, str],
    vault_languages: list[str],
    terms: Terms,
) -> tuple[dict[str, str], dict[str, float]]:
    """The main words by stem, and the weights that are not 1. Also fills in `terms.minor`."""
    typed = [word.lower() for word in as_typed.values()]
    foreign = set(map(fold, languages.foreign_stop_words(typed, vault_languages)))
    # One may be a word of another language, as "hat" and "son" are.
    is_foreign = len(foreign) > max(1, len(STOP_WORDS.intersection(typed)))
    stop_words = foreign if is_foreign else STOP_WORDS
    content_words = [(w, stem) for w, stem in tokens if w not in stop_words or _is_name(w, text)]
    terms.has_subject, folded = bool(content_words), fold(text)
    runs, alone = UNSPACED_RUN.findall(folded), _KANJI_ALONE.findall(folded)
    alone += languages.korean_words(text)
    spelled, weights = {}, {}
    for word, stem in content_words or tokens:
        if not UNSPACED_RUN.match(word) or word in runs or word in alone:
            spelled[stem] = word
        elif len(characters(word)) > 1:
            spelled[stem] = word
            is_late = _HANGUL.match(word) and not any(run.startswith(word) for run in runs)
            weights[stem] = ENDING_WEIGHT if is_late or _HIRAGANA.search(word) else 1
        elif any(word in run and len(run) > 2 for run in runs):
            terms.minor[stem] = CHARACTER_WEIGHT if _HAN.match(word) else SYLLABLE_WEIGHT
    return spelled, weights


def _languages_of(query: str, all_words: set[str]) -> list[str]:
    """The languages that the query may be in. Empty if unknown, as for most single words."""
    is_english = len(all_words) > 2 and any(len(word) > 2 for word in all_words & STOP_WORDS)
    return languages.detect(query) or ["english"] * is_english


def _as_name(typed: str, notes: Table) -> dict[str, float]:
    """The terms for a name such as "Will", which is not "will". Empty if no note has the name."""
    forms = languages.part_terms(typed) if languages.NAME.fullmatch(typed) else []
    return {form: 1.0 for form in forms if notes.searcher.doc_freq("text", form)}


def _forms(stem: str, typed: str, asked_in: list[str], notes: Table) -> dict[str, float]:
    """The terms that would match a word, with their weights."""
    if _HANGUL.fullmatch(stem):
        return {languages.tagged(stem, languages.KOREAN): 1.0, stem: PART_WEIGHT}
    forms = {stem: 1.0, languages.tagged(stem, languages.PART): PART_WEIGHT}
    foreign = {x: form for x in notes.languages for form in languages.tagged_stems(typed, x)[:1]}
    if not foreign:
        return forms
    # The stem of an English word is often another language's: "page" and the Spanish "pagar".
    sure = {*asked_in, *languages.detect(typed)}
    is_english = cache(lambda: _is_in_english_notes(stem, foreign.values(), notes))
    for language, form in foreign.items():
        if language in sure or languages.is_own_script(language):
            forms |= dict.fromkeys(_compounds(form, language, notes), PART_WEIGHT)
            forms[form] = FOREIGN_STEM_WEIGHT
        elif "english" not in sure:
            if len(languages.untagged(form)) > 4:
                forms |= dict.fromkeys(_compounds(form, language, notes), PART_WEIGHT)
            forms[form] = PART_WEIGHT if is_english() else FOREIGN_STEM_WEIGHT
    return forms


def _is_in_english_notes(stem: str, foreign: Iterable[str], notes: Table) -> bool:
    clauses = [(Occur.MustNot, notes.match("text", (form,))) for form in foreign]
    clauses.append((Occur.Must, notes.match("text", (stem,))))
    return bool(notes.top(Query.boolean_query(clauses), 1))


def _word(weights: dict[str, float], weight: float, notes: Table, visible: Set[int]) -> Word:
    """Build a `Word` from those of its forms that a visible note contains."""
    counts = {form: count for form in weights if (count := _note_count(form, notes, visible))}
    total = notes.searcher.num_docs

    def idf(count: int, total: int = total) -> float:
        # A word that no note holds counts as much as the rarest one that could.
        return math.log(1 + (max(total - count, 0) + 1) / (max(count, 1) + 0.5))

    most = max(counts.values(), default=0)
    word = Word(idf(most, max(total, _MIN_NOTES)), is_rare=most <= max(_RARE, total // 100))
    for form, count in counts.items():
        # BM25 would favour a rare form of a common word, so each is scaled to the commonest.
        word.forms[form] = weight * weights[form] * idf(most) / idf(count)
    return word


def _compounds(form: str, language: str, notes: Table) -> Iterator[str]:
    """The longer words of this language that hold this stem, with a syllable to spare."""
    stem = languages.untagged(form)
    if language not in languages.COMPOUNDING or len(stem) < 3 or not stem.isalpha():
        return
    vocabulary, tag = notes.vocabulary(language), languages.tag_of(language)
    for count, found in enumerate(re.finditer(re.escape(stem), vocabulary)):
        start = vocabulary.rfind(" ", 0, found.start()) + 1
        term = vocabulary[start : vocabulary.find(" ", found.end())]
        before = found.start() - start - len(tag)
        after = len(languages.untagged(term)) - before - len(stem)
        # Three letters turn up by chance inside words, and less so at the end of one.
        is_head = before >= 3 and after <= (0 if len(stem) == 3 else 2)
        if is_head or (len(stem) > 3 and after >= 3 and (before == 0 or before >= 3)):
            yield term
        if count > _MAX_COMPOUNDS:
            return


def _other_forms(word: str, among: list[str]) -> Iterator[str]:
    for language in among:
        is_part = language == languages.PART
        yield from languages.part_terms(word) if is_part else languages.tagged_stems(word, language)


def _note_count(stem: str, notes: Table, visible: Set[int]) -> int:
    """How many notes contain the stem.

    It is 0 if all of them are deleted, hidden, or transcripts in which the query itself was asked.
    """
    count = notes.searcher.doc_freq("text", stem)
    if not 0 < count <= _FEW_NOTES:
        return count
    rows = notes.top(notes.match("text", (stem,)), count)
    return count if any(id in visible for id, _, _ in rows) else 0


def _is_guessable(word: str) -> bool:
    return len(word) > 3 and word.isalpha()


def _is_name(word: str, text: str) -> bool:
    """Whether capitals mark the word as a name: IT, US, or the Will of "Who is Will?".

    They do not if the whole query is in capitals.
    """
    if len(word) < 2 or not word.isascii() or text.isupper():
        return False
    if word.upper() in text and re.search(rf"\b{word.upper()}\b", text):
        return True
    return word.title() in text and bool(re.search(rf"\b[a-z]+ {word.title()}\b", text))


def _guess(word: str, notes: Table, restriction: list[tuple[Occur, Query]]) -> list[str]:
    """Words in titles that begin with this one, or that it may be a typo of."""
    from rapidfuzz.distance import OSA

    errors = 1 if len(word) < 9 else 2
    near = Query.fuzzy_term_query(notes.schema, "exact_title", word, errors)
    begun = Query.fuzzy_term_query(notes.schema, "exact_title", word, 0, prefix=True)
    either = Query.boolean_query([(Occur.Should, near), (Occur.Should, begun)])
    titled = Query.boolean_query([(Occur.Must, either), *restriction])
    searcher = notes.searcher
    found = {
        other
        for _, address in searcher.search(titled, 20, count=False).hits
        for title in searcher.doc(address).get_all("exact_title")
        for other in words(title)
    }
    distances = {
        other: 1 if other.startswith(word) else OSA.distance(word, other)
        for other in found
        # Change the first letter, or one of four, and you have another word: pear, year, peak.
        if other[0] == word[0] and (len(word) > 4 or set(word) <= set(other))
    }
    least = min([errors, *distances.values()])
    return sorted(other for other, distance in distances.items() if distance == least)[:3]
