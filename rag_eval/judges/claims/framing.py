"""Phrases that only say where a claim comes from, or how it joins the one before."""

import re
from functools import lru_cache

from rag_eval.citations.markers.prose import ACCORDING_TO

_NOUN = r"(?:passage|context|document|source|excerpt|snippet|text|article|search result)s?"
_GIVEN = r"(?:given|provided|retrieved|above|available|supplied)"
_NUMBERED = (
    rf"(?:the |both )?(?:passage|context|document|source)s? \d\d?\b(?:(?:,? and|,| &| or) (?:{_NOUN} )?\d\d?\b){{0,9}}"
)
_SOURCE = (
    rf"(?:{_NUMBERED}"
    rf"|(?:the )?(?:information|details) (?:{_GIVEN} )?(?:in|from) (?:the|these) (?:{_GIVEN} )?{_NOUN}"
    rf"|the (?:{_GIVEN} information|information {_GIVEN})"
    rf"|(?:the|these|this|both|all|some|one|another) (?:(?:{_GIVEN}|first|second|third|two"
    rf"|three) ){{0,2}}{_NOUN}\b(?! of)"
    rf"(?: (?:you )?{_GIVEN})?)"
)
_SAYS = (
    r"(?:state|say|mention|suggest|note|explain|indicate|describe|discuss|highlight|clarif(?:y|ie)|confirm|add|show"
    r"|recommend|advise|impl(?:y|ie)|outline|identif(?:y|ie)|cite|reference|point(?:s)? out"
    r"|emphasi[sz]e|report|specif(?:y|ie)|provide|detail|list)(?:e?s)?"
)
_TOLD = r"(?:stated|mentioned|described|noted|suggested|explained|indicated|outlined|shown|provided)"
_CONNECTIVE = (
    r"(?:additionally|also|however|therefore|furthermore|moreover|overall|finally|thus|so|in (?:summary|conclusion"
    r"|short|addition|contrast)|on the other hand|for (?:example|instance)|alternatively|similarly|sure|certainly)"
)
_FOREIGN_SOURCE = (
    r"(?:(?:do[ck]ument|[ck]ontext|te(?:x|ks)t|quell|unterlag|sourc|fuent|font|information)(?:[eiou][ns]?|s|ów)?"
    r"|(?:con)?test[oi]|bron(?:nen)?|informaci[oó]n|(?:документ|текст|контекст|источник)(?:у|ам))"
)
_FOREIGN = (
    rf"^(?:{ACCORDING_TO}) (?:\w+[ '’]){{0,2}}{_FOREIGN_SOURCE}\b(?: \w+[,:])?"
    rf"|^de[mnr] (?:\w+ )?{_FOREIGN_SOURCE} zufolge(?: gilt:)?"
    r"|^(?:根据|依据|根據)[^，：]{0,8}(?:文档|文件|资料|資料|信息|上下文|文本|材料)(?:内容)?[，：,]"
    r"|^[^、]{0,8}(?:資料|文書|ドキュメント)によ(?:ると|れば)、?|^(?:제공된 )?(?:문서|자료)에 따르면"
)
_FRAMING = re.compile(
    rf"\(\s*(?:see |from )?{_NOUN} \d(?![^()]{{0,40}} {_SAYS} )[^()]{{0,40}}\)"
    rf"|,? ?(?:\b(?:(?<!are )(?<!is )based (?:solely )?on|according to|as per|as {_TOLD} (?:in|by))) {_SOURCE},?"
    rf"|\b(?:{_TOLD} )?(?:in|from) {_NUMBERED},?|\b{_NUMBERED}(?: also)? {_SAYS}\b(?: that\b|[,:])?"
    rf"|^(?:in|from) {_SOURCE},(?: it (?:{_SAYS}|is {_TOLD}) that)?"
    rf"|^{_SOURCE}(?: (?:also|further|\w+ly))? {_SAYS}\b(?: that\b|[,:]|(?: \w+)? (?:information|instructions) \w+)?"
    rf"|(?<=[,;] ){_SOURCE}(?: also)? {_SAYS} that\b|^(?:while|although) {_SOURCE} {_SAYS}\b(?: that\b)?"
    rf"|\b(?:{_TOLD}|listed|discussed|given) in {_SOURCE}"
    rf"|^{_NUMBERED}:|^{_CONNECTIVE}[,!]|^(?:step \d+|note|answer|summary) ?[:.]"
    r"|^(?:it(?: is|['’]s) (?:also )?(?:important to note|worth noting)|please note|note|keep in mind) that\b"
    r"|^the answer(?: to (?:the|your) question)? is\b(?: that\b|:)?"
    rf"|{_FOREIGN}",
    re.IGNORECASE,
)
SOURCES = re.compile(_SOURCE, re.IGNORECASE)
"""Finds where a sentence speaks of the passages that the model was shown."""


# A heading is read again for each statement under it.
@lru_cache(maxsize=64)
def unframed(text: str) -> str:
    """Return a plain sentence without phrases such as "according to passage 2"."""
    # Openers stack: "However, according to passage 2, note that ...".
    for _ in range(4):
        text, found = _FRAMING.subn(" ", text)
        text = " ".join(text.split()).lstrip(",;: ").replace(" .", ".").replace(" :", ":")
        if not found:
            break
    text = text.replace(" ( )", "")
    return text[:1].upper() + text[1:]
