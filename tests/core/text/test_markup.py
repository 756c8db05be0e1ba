import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medroute_core.schemas.api import QueryRequest
from medroute_core.text.characters import clean_characters
from medroute_core.text.markup import to_plain_text
from support import MIGRAINE_QUERY

DATA_URI = f"data:image/png;base64,{'QUJD+/' * 5000}=="
FRAGMENTS = [
    *"<>[]/=\"'*_~`#\\&;!() \n",
    *"<s> </s> <r> </r> <sup> <img <a href= <!-- --> <![if <style> &#8203; \\ud83d".split(),
    *"[b] [/b] [quote= [/quote] [url= [/url] [*] [/*] [img] ~~ ** ``` ](/a)".split(),
]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (
            "<p>BP <120 and >80</p>\n<P class='x'>Is <b>that</b>&nbsp;OK?</P>",
            "BP <120 and >80\nIs that OK?",
        ),
        ("one<br />\r\ntwo<br><br>three", "one\ntwo\n\nthree"),
        (
            "<ul><li>5</li><li>10 mg</li></ul><table><tr><td>1</td><td>2</td></tr></table>",
            "5\n10 mg\n1 2",
        ),
        (
            "WBC 4×10<sup>9</sup>/L on the 2<sup>nd</sup>, B<sub>12</sub>",
            "WBC 4×10^9/L on the 2nd, B12",
        ),
        ("Take <del>50</del> 5 mg<script>if (a < b) go()</script><!-- x -->", "Take 5 mg"),
        ('Is it bad?<img src="a.jpg"><img class=emoji src=b.png>', "Is it bad? [image]"),
        ("TSH &lt;0.1 &amp; T4 &#62;20", "TSH <0.1 & T4 >20"),
        ("ＢＰ　＜１２０？", "BP <120?"),
        ("每天吃１．５ｍｇ，可以吗？", "每天吃1.5mg，可以吗？"),
        ('<span style="font:" arial","serif""="">Rest</span>', "Rest"),
        ('<a href="x>Rest</a> well', "Rest well"),
        ("<p>if a <b and <b>c</b> d</p><o:p></o:p><x-note>e</x-note>", "if a <b and c d\ne"),
        ("<div class>Rest</div><p>well</p", "Rest\nwell"),
        ("Take 5 mg, <del>or 50 mg", "Take 5 mg,"),
        ("每天~~三次~~两次，服用~~50mg~~5mg", "每天两次，服用5mg"),
        ("&lt;p&gt;TSH &amp;lt;1&lt;/p&gt;", "TSH <1"),
        (r'"\u003cp\u003eHi,\u003c/p\u003e\n\u003cp\u003eRest\u003c/p\u003e"', "Hi,\nRest"),
        (r"<p class=\"a\">Caf\u00e9<\/p>", "Café"),
        ("<t>TSH &lt;b&gt; 1<br/>\ntwo</t>", "TSH <b> 1\ntwo"),
        ("<r><B><s>[b]</s>Rest<e>[/b]</e></B> <E>:)</E></r>", "Rest"),
        ("[B]Ann[/b] [color=#f00]Lee[/color], [url=https://example.org]see[/url]", "Ann Lee, see"),
        ("[list:1a2b3c4d][*:1a2b3c4d]a[/*:m:1a2b3c4d][*:1a2b3c4d]b[/list:u:1a2b3c4d]", "a\nb"),
        ("[b]Rest, [size=9]then walk[/i]", "Rest, then walk"),
        ("[quote]Hb 9[/quote]Is it low?", "Hb 9\nIs it low?"),
        ("## Knee\n**Ann** _Lee_, `x` [see](https://example.org/a_b)", "Knee\n\nAnn Lee, x see"),
        ("请**注意**休息, 5*3*2 \\*", "请注意休息, 5*3*2 *"),
        ("> Is it safe?\n\nYes.", "Is it safe?\n\nYes."),
        ("415\u202f555\u20090187 A\u200bn\xadn\u2060 Le\u200de\ud83d ", "415 555 0187 Ann Lee "),
        ("Jose\u0301&#8203;&thinsp;x\x00", "José x"),
    ],
)
def test_markup_is_converted_to_its_rendered_text(markup, expected):
    assert to_plain_text(markup) == expected


@pytest.mark.parametrize(
    "text",
    [
        "BP <120 and >80",
        "if a <b and c> d",
        "<3 years, <normal>, <i think so>",
        "A&E, R&para  x",
        "10⁹/L ½",
        "HbA1c <7",
        "5*3*2",
        "0.5g*12片*2盒",
        "3~~5天，7天~~10天，2周~~3周",
        "三~~五天，七天~~十天，一周~~两周",
        "好的~~谢谢~~",
        "> 100 bpm",
        "+ test\n- test\n* test",
        "1. foo",
        "# of tablets",
        "tablet[s] for my knee [left], [a] or [b]",
        "[Na](mmol/L) [image] [video] [attachment]",
        "<jo@example.org> <https://example.org/a_b_c>",
        "I don`t know, it`s 138****1234 ^_^ ok ^_^",
        '"Is it flu?"',
        r"5 mg\night",
        "trailing space ",
        "می\u200cخواهم",
    ],
)
def test_text_that_only_resembles_markup_is_unchanged(text):
    assert to_plain_text(text) == text


@pytest.mark.parametrize(
    "struck_text",
    [
        "<s>5000 mg</s>",
        "<STRIKE><b>5000</b> <s>mg</s></STRIKE>",
        '<span style="color:red; TEXT-DECORATION-LINE: line-through"><span>5000</span> mg</span>',
        '<span class="bbcode-s">5000 mg</span>',
        '<style>.c1{color:red}.c2{text-decoration:line-through}</style><i class="c2">5000 mg</i>',
        "<r><S><s>[s]</s>5000 mg<e>[/s]</e></S></r>",
        "<t>[s]5000 mg[/s]</t>",
        "[strike]5000 mg[/strike]",
        "[s:1a2b3c4d]5000 mg[/s:1a2b3c4d]",
        "~~5000 mg~~",
        "**~~4000~5000 mg~~**",
        "".join(f"{character}\u0336" for character in "5000 mg"),
    ],
)
def test_struck_out_text_is_removed(struck_text):
    assert to_plain_text(f"Take {struck_text} 500 mg") == "Take 500 mg"


@pytest.mark.parametrize(
    "quote",
    [
        '[quote="ann, post:1, topic:2"]\nIs it [quote=bo]x[/quote] safe?\n[/quote]',
        "[quote=O'Brien]Is it safe?[/quote]",
        "[quote=&quot;Ann&quot;:1a2b3c4d]Is it safe?[/quote:1a2b3c4d]",
        '<r><QUOTE author="Ann"><s>[quote=Ann]</s>Is it safe?<e>[/quote]</e></QUOTE></r>',
        '<aside class="quote"><div><img class="avatar" src="a.png">ann:</div><p>Safe?</aside>',
        '<svg class="fa d-icon"><use href="#far-image"></use></svg>',
        '<img src="{SMILIES_PATH}/smile.gif">',
    ],
)
def test_quoted_posts_and_icons_are_removed(quote):
    assert to_plain_text(f"{quote}It's safe.") == "It's safe."


@pytest.mark.parametrize(
    ("media", "placeholder"),
    [
        ('<img src="https://example.org/my-smile.jpg">', "[image]"),
        ('<img src="https://example.org/trunc', "[image]"),
        ('<a href="a.jpg"><img src="thumbnail.jpg"></a>', "[image]"),
        ('<div class="lightbox-wrapper"><a><img src="a"><span>a.jpg</span></a></div>', "[image]"),
        ("[img]https://example.org/a.png[/img]", "[image]"),
        ('<r><IMG src="a"><s>[img]</s><URL url="a">a</URL><e>[/img]</e></IMG></r>', "[image]"),
        ("![rash|690x388](upload://a1.jpeg)", "[image]"),
        ("![rash][1]\n\n[1]: https://example.org/a.png", "[image]"),
        (f'<img src="{DATA_URI}">', "[image]"),
        (f"![]({DATA_URI})", "[image]"),
        (DATA_URI, "[image]"),
        ("data:image/png;base64," + f"{'QUJD' * 19}\r\n" * 3 + "QQ==", "[image]"),
        ('<iframe allowfullscreen src="https://example.org/embed/a"></iframe>', "[video]"),
        ('<video controls><source src="a.mp4">Unsupported</video>', "[video]"),
        ("[attachment=12]", "[attachment]"),
        ('<img data-lazy src="a">', "[image]"),
        ("[youtube]a1[/youtube]", "[video]"),
        ("![gait|video](upload://a1.mp4)", "[video]"),
        ("[attachment=0]ann-lee.pdf[/attachment]", "[attachment]"),
        ("[ann-lee.pdf|attachment](upload://a1.pdf)", "[attachment]"),
        ('<a href="/files/labs.PDF?v=1"></a>', "[attachment]"),
    ],
    ids=lambda value: value[:30],
)
def test_media_leaves_one_placeholder(media, placeholder):
    assert to_plain_text(f"Is it bad? {media}").split() == ["Is", "it", "bad?", placeholder]


def test_inline_data_and_half_an_emoji_do_not_invalidate_a_query():
    request = QueryRequest(query=f'Is it bad?\ud83d <img src="{DATA_URI}">')
    assert request.query == "Is it bad? [image]"


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2)).map("".join))
def test_any_markup_gives_text_without_invisible_characters(post):
    text = to_plain_text(post)
    assert clean_characters(text) == text
    assert text.encode().decode() == text


@given(st.lists(st.text("<>&;/=\"'abp1", min_size=1), min_size=1).map(" ".join))
def test_escaped_text_in_a_paragraph_round_trips(text):
    assert to_plain_text(f"<div><p>{html.escape(text)}</p></div>") == text


def test_an_html_query_gives_the_same_result_as_its_plain_text(engine):
    assert engine.similar(f"<p>{MIGRAINE_QUERY}</p>") == engine.similar(MIGRAINE_QUERY)
