"""What fuzzed texts are put together from. Random characters would seldom form any syntax."""

WORD = "Quokka"  # its first letter is in no other piece of Markdown
TEA = (
    "---\nn: 2\ns: green\nday: 2027-01-31\nl: [1, b, '[[Tea]]']\ntags: [drink]\n---\n# Tea\n[[Tea]]"
)


def _split(text):
    """At white space. A dot above stands for a space, and a pilcrow for a line end."""
    return tuple(word.replace("˙", " ").replace("¶", "\n") for word in text.split())


ODD = (WORD, *" \n\r\t\0\x0c\x85\xa0\u2028\ufeff\u0301\u200d\\é茶😀²٣İſ")

MARKDOWN = _split(r"""
    ¶ ¶ ¶¶ ˙ ˙ ˙˙˙˙ a 1 # #˙ ##˙ #tag [[ ]] [[Tea]] ![[ [ ] ]( ( ) ![ [a]:˙ [^1] | |-|-|¶ ^ ^id
    ` `` ``` ```py¶ ¶```¶ ~~~ ~~ * ** _ == %% $ $$ < > >˙ <!-- --> <div> <script> <b> & &#10; : " '
    -˙ 1.˙ -˙[˙]˙ [x]˙ --- ---¶ === - = ! @ https://a.example/ a.md %20 a:˙ [!note]-
""")
YAML = _split(r"""
    ¶ ¶ ˙ ˙˙ a:˙ ¶a:˙ ¶A:˙ ¶b:˙ ¶tags:˙ a :˙ : ¶˙˙-˙ ¶-˙ - ?˙ [ ] { } , " ' "a" ˙#˙ # &x˙ *x !!str˙
    ! | |-¶˙˙ >¶˙˙ % @ ` --- ... {{date}} [[Tea]] "[[Tea]]" 1 0x1F 1e99 .5 007 true null ~ <<:˙
    2027-01-31 \u \ud800 \x41 \U00110000 "\ud83d"
""")
TRANSCRIPT = (
    *_split(r"""
        ¶ ¶ ¶##˙You¶ ¶##˙Assistant¶ ##˙You˙·˙ ¶>˙[!example]-˙Call¶ >˙ >˙```¶ > <!--˙vaultos˙ ˙-->
        { } [ ] &#10; &#0; &#9999; ¶<<<<<<<˙HEAD¶ ¶=======¶ ¶>>>>>>>˙theirs¶
    """),
    *(
        f'<!-- vaultos {{"kind":{details}}} -->\n'
        for details in _split(r"""
            "user" "user","at":1 "user","before":"\ud800" "assistant" "assistant","turn":"t"
            "assistant","usage":[1,2,3,4,null] "assistant","usage":["1"] "assistant","stop":[]
            "assistant","usage":[1e999] "text" "text","data":{"a":1} "reasoning" "call","id":"a"
            "call","id":"b" "result","id":"a" "result","sources":[1] "image","path":"a.png"
            "context" "summary" "rewind" "prefix" "prefix","same":true,"kept":1,"whole":-1
            "prefix","tools":[1] "prefix","tools":[{"name":1,"description":2,"parameters":3}] null
        """)
    ),
)
QUERY = _split(r"""
    ˙ ˙ ˙OR˙ - ( ) " “ ” [ ] : / [a] [a: [[ ]] #a a * + ? {9} {99999} | . ^ $ (?i) (?P<a> \1
    tag: path: file: content: line: block: section: task: task-todo: match-case: ignore-case:
    last˙ week days˙ago 9999 0000 31˙ february˙ 2027-02-30 in˙ since˙ yesterday monday
""")
FORMULA = _split(r"""
    ( ) ) [ ] { } , : ! - + * / % == < && || 0 1 -1 0.5 1e308 1e999 "" "a" "1d" "9999y" "\ud800"
    "2027-01-31" "YYYY" /a/ /(a)|/g n s day l value index acc null true this file formula.f
    now() today() date( duration( number( list( link( file( if( min( max( escapeHTML( .name .links
    .tags .mtime .length .year .round( .toFixed( .floor() .abs() .repeat( .slice( .split( .replace(
    .join( .map( .filter( .reduce( .sort() .unique() .flat() .reverse() .contains( .format( .date()
    .relative() .toString() .isEmpty() .isType( .asFile() .asLink( .hasTag( .hasLink( .matches(
    .keys() .values() .title() .mean() .round(1e308) .round(-1) .repeat(1e308) .slice(0.5) [0] [-1]
    +1e308 *1e308 /0 %0 +"9999y" -"9999y" +day -day +l +s
""")
BASE = _split(r"""
    views:¶˙˙-˙type:˙table views:¶˙˙-˙type:˙table ¶views:˙ ¶filters:˙ ¶formulas:˙ ¶properties:˙
    ¶summaries:˙ ¶˙˙˙˙name:˙ ¶˙˙˙˙order:˙ ¶˙˙˙˙sort:˙ ¶˙˙˙˙groupBy:˙ ¶˙˙˙˙limit:˙ ¶˙˙˙˙filters:˙
    ¶˙˙˙˙summaries:˙ ¶˙˙˙˙groupOrder:˙ ¶˙˙-˙ [ ] { } , {and:˙ {not:˙ {property:˙ {n:˙ {n:˙Sum}
    {day:˙Range} {l:˙Median} {f:˙n} {n:˙{displayName:˙[]}} n l file.name formula.f [n] [[]] {} 1 -1
    1e99 0.5 null true "" &x˙ *x
""")
TASK = _split(r"""
    ˙ ˙ ¶-˙[x]˙ ¶˙˙-˙[/]˙ ¶#˙ 📅 ⏳ 🛫 ✅ ❌ ➕ ⏫ 🔽 🔁 2027-01-31 2027-02-30 0000-00-00 9999-12-31
    2027-W01-1 ٢٠٢٧-٠١-٣١ [ ] ( ) [[ ]] [due:: (priority:: [ſtart:: [repeat:: high every˙week ` %%
    #a ˙^id {{date}} , ::
""")
MOMENT = _split(r"""
    YYYY YY Y MMMM MMM MM M Mo DD D Do DDDD dddd ddd d E ww gggg WW GGGG Q HH h k mm ss SSS X x A
    Z LT LLLL l [ ] - / . ( ) * + ? 1 YYYY-MM-DD
""")
BOARD = _split(r"""
    ¶ ¶ ¶##˙To˙do¶ ¶##˙Done¶ ¶##˙Mine¶ #˙ -˙[˙]˙ ¶-˙[x]˙ ¶-˙ - *˙ ¶1.˙ ¶10)˙ ˙˙ ˙˙˙ >˙ ˙^id ¶***¶
    ¶---¶ === **Complete** ¶%%˙kanban:settings¶ %% ``` $$ <div> |a|¶|-|¶
""")
SCHEDULE = _split(r"""
    ˙ ˙ every˙ every˙ at˙ in˙ on˙ next˙ ˙and˙ ˙to˙ , - / * *˙ *˙*˙*˙ 0˙ 0 1 7 31 99 9999 0.01 .5 :30
    m h d w s am pm noon day weekdays mon fri tomorrow feb˙ 2027-03-28 9999-12-31 0001-01-01 T01:30
    +23:59 Z L # W @daily 1st [[
""")
ROUTE = _split(r"""
    todo todo˙->˙ #todo:˙ -> => → : # | [[ ]] / .. ../ . .md .png daily Tea Inbox Agent/ agent/
    Settings AGENTS .obsidian/ C: ~ CON ? *
""")
