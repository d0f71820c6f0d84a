"""Month and day names, ordinals and weeks in each language, as Moment.js has them.

The names are Babel's, with corrections where Moment.js spells them otherwise: one letter's
difference would make a second daily note.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

# The languages that are recognised in notes' names. Of two that fit as well, the earlier wins.
_RECOGNISED = """fr de es it pt-br pt nl ru uk pl cs sk da nb sv fi tr ja ko zh-cn zh-tw id ro hu ca
    el he vi th de-at"""


@dataclass(frozen=True)
class Locale:
    """How one language writes dates. Days start with Sunday."""

    name: str
    months: tuple[str, ...]
    short_months: tuple[str, ...]
    months_after_day: tuple[str, ...]  # some languages inflect the month in "5 March"
    short_months_after_day: tuple[str, ...]
    days: tuple[str, ...]
    short_days: tuple[str, ...]
    shortest_days: tuple[str, ...]
    week_start: int = 0  # 0 is Sunday
    # Moment's `doy`: the first week is the one with January's day 7 + week_start - year_start.
    year_start: int = 6

    @property
    def language(self) -> str:
        return self.name.partition("-")[0]

    def ordinal(self, number: int, token: str) -> str:
        """The number as an ordinal. Some endings depend on what the token, such as `Do`, counts."""
        unit = {"D": "day", "w": "week", "W": "week", "M": "month"}.get(token[0], "")
        match self.language:
            case "en":
                endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
                ending = endings.get(number % 10, "th")
            case "fr" if number == 1:
                ending = "re" if unit == "week" else "er"
            case "fr":
                ending = "" if token == "Do" and self.name == "fr" else "e"
            case "nl":
                ending = "ste" if number in (1, 8) or number >= 20 else "de"
            case "sv":
                ending = ":a" if number % 10 in (1, 2) and number % 100 // 10 != 1 else ":e"
            case "ca":
                ending = (
                    "a" if unit == "week" else {1: "r", 2: "n", 3: "r", 4: "t"}.get(number, "è")
                )
            case language:
                known = _ORDINALS.get(self.name, _ORDINALS.get(language, ""))
                ending = known if isinstance(known, str) else known.get(unit, "")
        return f"{number}{ending}"

    def shorthand(self, token: str) -> str:
        """The pattern that `L`, `ll`, `LT` and the like stand for."""
        numeric, long, time = _SHORTHANDS.get(self.name) or _SHORTHANDS.get(
            self.language, ("DD/MM/YYYY", "D MMMM YYYY", "HH:mm")
        )
        weekday = "dddd " if self.language in ("fr", "it", "nl", "sv") else "dddd, "
        patterns = {
            "LT": time,
            "LTS": re.sub(r"(.)mm", r"\1mm\1ss", time),
            "L": numeric,
            "LL": long,
            "LLL": f"{long} {time}",
            "LLLL": f"{weekday}{long} {time}",
        }
        if token in patterns:
            return patterns[token]
        return re.sub("MMMM|MM|DD|dddd", lambda found: found[0][1:], patterns[token.upper()])


def _english() -> Locale:
    months = (
        *("January", "February", "March", "April", "May", "June"),
        *("July", "August", "September", "October", "November", "December"),
    )
    days = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
    short = tuple(name[:3] for name in months)
    short_days, shortest = (tuple(name[:length] for name in days) for length in (3, 2))
    return Locale("en", months, short, months, short, days, short_days, shortest)


ENGLISH = _english()

_ALIASES = {"zh": "zh-cn", "no": "nb", "cz": "cs", "en-us": "en"}
_ORDINALS: dict[str, str | dict[str, str]] = {
    **dict.fromkeys(("de", "pl", "cs", "sk", "da", "nb", "nn", "fi", "hu"), "."),
    **dict.fromkeys(("es", "it", "pt"), "º"),
    "el": "η",
    "ru": {"day": "-го", "week": "-я", "month": "-й"},
    "uk": {"day": "-го", "week": "-й", "month": "-й"},
    "ja": {"day": "日"},
    "ko": {"day": "일", "week": "주", "month": "월"},
    "zh-cn": {"day": "日", "week": "周", "month": "月"},
    "zh": {"day": "日", "week": "週", "month": "月"},
}
_SHORTHANDS = {
    "en": ("MM/DD/YYYY", "MMMM D, YYYY", "h:mm A"),
    "en-gb": ("DD/MM/YYYY", "D MMMM YYYY", "HH:mm"),
    "en-au": ("DD/MM/YYYY", "D MMMM YYYY", "h:mm A"),
    "en-ca": ("YYYY-MM-DD", "MMMM D, YYYY", "h:mm A"),
    "es": ("DD/MM/YYYY", "D [de] MMMM [de] YYYY", "H:mm"),
    "pt": ("DD/MM/YYYY", "D [de] MMMM [de] YYYY", "HH:mm"),
    "nl": ("DD-MM-YYYY", "D MMMM YYYY", "HH:mm"),
    "ru": ("DD.MM.YYYY", "D MMMM YYYY г.", "H:mm"),
    "uk": ("DD.MM.YYYY", "D MMMM YYYY р.", "HH:mm"),
    "fi": ("DD.MM.YYYY", "Do MMMM[ta] YYYY", "HH.mm"),
    "ko": ("YYYY.MM.DD.", "YYYY년 MMMM D일", "A h:mm"),
    "ro": ("DD.MM.YYYY", "D MMMM YYYY", "H:mm"),
    "hu": ("YYYY.MM.DD.", "YYYY. MMMM D.", "H:mm"),
    "ca": ("DD/MM/YYYY", "D MMMM [de] YYYY", "H:mm"),
    "he": ("DD/MM/YYYY", "D [ב]MMMM YYYY", "HH:mm"),
    "vi": ("DD/MM/YYYY", "D MMMM [năm] YYYY", "HH:mm"),
    **dict.fromkeys(("sv", "fr-ca"), ("YYYY-MM-DD", "D MMMM YYYY", "HH:mm")),
    **dict.fromkeys(("de", "da", "nb"), ("DD.MM.YYYY", "D. MMMM YYYY", "HH:mm")),
    **dict.fromkeys(("cs", "sk"), ("DD.MM.YYYY", "D. MMMM YYYY", "H:mm")),
    **dict.fromkeys(("pl", "tr"), ("DD.MM.YYYY", "D MMMM YYYY", "HH:mm")),
    **dict.fromkeys(("ja", "zh"), ("YYYY/MM/DD", "YYYY年M月D日", "HH:mm")),
}
# Weeks are ISO's, except in these.
_WEEKS = {
    **dict.fromkeys(("en-gb", "en-ie", "en-nz", "zh-cn"), (1, 4)),
    **dict.fromkeys(("en", "fr-ca", "pt-br", "es-us", "ja", "ko", "zh"), (0, 6)),
    **dict.fromkeys(("id", "he", "th", "hi"), (0, 6)),
    **dict.fromkeys(("tr", "ro", "bg", "hr", "sl", "sr"), (1, 7)),
    **dict.fromkeys(("ar", "fa"), (6, 12)),
    "en-au": (0, 4),
}
_SHORT_MONTHS = {
    "da": "jan feb mar apr maj jun jul aug sep okt nov dec",
    "de": "Jan. Feb. März Apr. Mai Juni Juli Aug. Sep. Okt. Nov. Dez.",
    "de-at": "Jän. Feb. März Apr. Mai Juni Juli Aug. Sep. Okt. Nov. Dez.",
    "el": "Ιαν Φεβ Μαρ Απρ Μαϊ Ιουν Ιουλ Αυγ Σεπ Οκτ Νοε Δεκ",
    "es": "ene. feb. mar. abr. may. jun. jul. ago. sep. oct. nov. dic.",
    "fr": "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
    "hu": "jan. feb. márc. ápr. máj. jún. júl. aug. szept. okt. nov. dec.",
    "nb": "jan. feb. mars apr. mai juni juli aug. sep. okt. nov. des.",
    "nl": "jan. feb. mrt. apr. mei jun. jul. aug. sep. okt. nov. dec.",
    "pt": "jan fev mar abr mai jun jul ago set out nov dez",
    "ro": "ian. feb. mart. apr. mai iun. iul. aug. sept. oct. nov. dec.",
    "sv": "jan feb mar apr maj jun jul aug sep okt nov dec",
    "uk": "січ лют бер квіт трав черв лип серп вер жовт лист груд",
}
_SHORT_DAYS = {
    "da": "søn man tir ons tor fre lør",
    "de": "So. Mo. Di. Mi. Do. Fr. Sa.",
    "el": "Κυρ Δευ Τρι Τετ Πεμ Παρ Σαβ",
    "es": "dom. lun. mar. mié. jue. vie. sáb.",
    "hu": "vas hét kedd sze csüt pén szo",
    "nb": "sø. ma. ti. on. to. fr. lø.",
    "nl": "zo. ma. di. wo. do. vr. za.",
    "pl": "ndz pon wt śr czw pt sob",
    "pt": "Dom Seg Ter Qua Qui Sex Sáb",
    "pt-br": "dom seg ter qua qui sex sáb",
    "ro": "Dum Lun Mar Mie Joi Vin Sâm",
    "vi": "CN T2 T3 T4 T5 T6 T7",
}
_SHORTEST_DAYS = {
    "el": "Κυ Δε Τρ Τε Πε Πα Σα",
    "es": "do lu ma mi ju vi sá",
    "hu": "v h k sze cs p szo",
    "id": "Mg Sn Sl Rb Km Jm Sb",
    "it": "do lu ma me gi ve sa",
    "pl": "Nd Pn Wt Śr Cz Pt So",
    "pt": "Do 2ª 3ª 4ª 5ª 6ª Sá",
    "pt-br": "do 2ª 3ª 4ª 5ª 6ª sá",
    "ro": "Du Lu Ma Mi Jo Vi Sâ",
    "tr": "Pz Pt Sa Ça Pe Cu Ct",
    "zh": "日 一 二 三 四 五 六",
}


@cache
def find_locale(name: str) -> Locale | None:
    """The locale with a name such as `fr`, `pt-BR` or `en_GB`, if there is one."""
    name = name.strip().lower().replace("_", "-")
    name = _ALIASES.get(name, name)
    if not re.fullmatch(r"[a-z]{2,3}(-[a-z]{2,4}){0,2}", name):
        return None
    locale = replace(ENGLISH, name=name)
    if locale.language != "en":
        import babel

        try:
            locale = _corrected(_from_babel(name, babel.Locale.parse(name, sep="-")))
        except (babel.UnknownLocaleError, ValueError):
            return None
    week_start, year_start = _WEEKS.get(name) or _WEEKS.get(locale.language, (1, 4))
    return replace(locale, week_start=week_start, year_start=year_start)


def recognised_locales() -> Iterator[Locale]:
    """English, and then the other languages that notes' names are tried against."""
    yield ENGLISH
    yield from filter(None, map(find_locale, _RECOGNISED.split()))


def _from_babel(name: str, known: Any) -> Locale:
    def months(context: str, width: str) -> tuple[str, ...]:
        return tuple(known.months[context][width][number] for number in range(1, 13))

    def days(width: str) -> tuple[str, ...]:
        return tuple(known.days["stand-alone"][width][number % 7] for number in range(6, 13))

    inflects = name.partition("-")[0] in ("ru", "uk", "pl", "cs", "el", "ca", "hr", "lt", "be")
    after_day = "format" if inflects else "stand-alone"
    return Locale(
        name,
        months=months("stand-alone", "wide"),
        short_months=months("stand-alone", "abbreviated"),
        months_after_day=months(after_day, "wide"),
        short_months_after_day=months("stand-alone", "abbreviated"),
        days=days("wide"),
        short_days=days("abbreviated"),
        shortest_days=days("short"),
    )


def _corrected(locale: Locale) -> Locale:
    """Babel's names, changed to Moment's."""

    def listed(table: dict[str, str]) -> tuple[str, ...]:
        return tuple(table.get(locale.name, table.get(locale.language, "")).split())

    def without(pattern: str, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(re.sub(pattern, "", name) for name in names)

    if short := listed(_SHORT_MONTHS):
        locale = replace(locale, short_months=short, short_months_after_day=short)
    months, days = locale.months, without("^יום |^วัน", locale.days)
    if locale.name == "pt":
        days = tuple(map(str.capitalize, days))
    elif locale.language == "ru":
        short = (*locale.short_months[:2], "мар.", locale.short_months[3], "мая", "июня", "июля")
        locale = replace(locale, short_months_after_day=short + locale.short_months[7:])
    elif locale.language == "vi":
        short = tuple(f"Thg {number:02}" for number in range(1, 13))
        locale = replace(locale, short_months=short, short_months_after_day=short)
        months, days = tuple(map(str.lower, months)), tuple(map(str.lower, days))
    elif locale.language == "zh":
        months = tuple(f"{number}月" for number in (*"一二三四五六七八九十", "十一", "十二"))
    shortest = listed(_SHORTEST_DAYS) or locale.shortest_days
    return replace(
        locale,
        months=months,
        months_after_day=locale.months_after_day if months == locale.months else months,
        days=days,
        short_days=listed(_SHORT_DAYS) or without("^יום ", locale.short_days),
        shortest_days=shortest if locale.language == "th" else without("[.׳]$", shortest),
    )
