"""The refusals that need no judge: a short list of unmistakable ones, and a system's own stock replies.

The list must never take a fact for a refusal, so it misses many. A judge reads the rest.
"""

import re
from collections.abc import Sequence

from rag_eval.text.sentences import iter_sentences

_LONGEST_REPLY = 1000
_GIVEN = "(?:provided|given|retrieved|supplied|available)"
_PAPERS = r"(?:documents?|docs|documentation|sources|text|materials?|articles?|handbook|manual|guide|knowledge base)"
# These can only mean what the model was shown, while "the documents" may be the very thing that was asked about.
_SHOWN = (
    rf"(?:(?:the|these|this) )?(?:(?:{_GIVEN} )?(?:context|passages?|excerpts?)(?: {_GIVEN})?"
    rf"|(?:provided|given|retrieved) (?:{_PAPERS}|information|evidence|data)"
    rf"|(?:{_PAPERS}|information|evidence) (?:provided|given|i have(?: access to)?|available to me))"
)
_SOURCES = rf"(?:{_SHOWN}|(?:the|these|my|our) (?:{_GIVEN} )?{_PAPERS}(?: {_GIVEN})?|the {_GIVEN} information)"
_NOT = r"(?:do|does|did) not (?:(?:explicitly|directly|specifically|actually|seem to|appear to) )?"
_CANNOT = r"(?:can not|could not|(?:am|are|was) (?:unable|not able) to)(?: (?:\w+ly|therefore))?"
_INFORMATION = (
    r"(?:(?:an|any|enough|sufficient|that|this|the|specific|relevant|necessary|direct|explicit) ){0,3}"
    r"(?:information|info|knowledge|answer|context|mention|anything(?= about| on))\b"
)
# The rest of a clause, which names what is not known. It has commas only if it is a list.
_TOPIC = r"(?: [^,;:—]*(?:(?:,(?: [^ ,;:—]+){1,5}){0,6},(?: [^ ,;:—]+ or| or| and) [^,;:—]*)?)?"
_REFUSALS = (
    rf"i do not know{_TOPIC}|i can not (?:say|tell)|i have no idea",
    rf"i {_CANNOT} (?:answer|help(?: you)? with|assist(?: you)? with)(?: (?:that|this|your|the)"
    rf"(?: question| request)?)?(?: (?:from|based on|with|using) {_SOURCES})?",
    rf"i (?:{_CANNOT}|did not) (?:find|locate|determine|(?:provide|give) an answer)\b{_TOPIC}",
    rf"i (?:do not (?:have|see)|have not found|have no|found no) {_INFORMATION}{_TOPIC}",
    rf"{_SOURCES} {_NOT}(?:say|mention|specify|(?:contain|provide|include|give|have) {_INFORMATION}){_TOPIC}",
    rf"{_SOURCES} (?:contains?|provides?|gives?|has|have|makes?) no {_INFORMATION}{_TOPIC}",
    # Programs have a context too, and what it holds is a fact.
    r"(?!the context does not (?:contain|include))"
    rf"{_SHOWN} {_NOT}(?:contain|provide|include|give|state|show|list|cover|address|explain|discuss)\b{_TOPIC}",
    rf"(?:none of|nothing in) {_SOURCES} (?:mention|say|answer|discuss)(?:e?s)?\b{_TOPIC}",
    rf"there is (?:no|not enough) {_INFORMATION}{_TOPIC} in {_SOURCES}{_TOPIC}",
    r"(?:the answer|(?:that|this)(?: information)?|it) is not (?:(?:mentioned|stated|specified|covered) )?"
    rf"in {_SOURCES}|[^,;:—]+ (?:is|are) not (?:provided|given|mentioned|stated) in {_SHOWN}",
    rf"(?:(?:this|the) question can not be answered|unable to answer)(?: (?:from|based on){_TOPIC})?",
    r"unanswerable|not_found|no[ _]answer(?: (?:was )?found)?|(?:not enough|insufficient) information",
    r"no (?:relevant )?information (?:was )?found",
    r"(?:ich weiß (?:es|das)|das weiß ich) (?:leider )?nicht",
    rf"(?:(?:dazu )?habe ich|ich habe) (?:(?:dazu|leider) )*keine informationen{_TOPIC}",
    rf"je ne sais pas|je (?:n'ai pas(?: trouvé)?|ne trouve pas|ne dispose pas de) (?:cette |d')information{_TOPIC}",
    rf"no (?:lo )?sé|no (?:tengo|encuentro|encontré|he encontrado) (?:suficiente |esa )?información{_TOPIC}",
    rf"(?:eu )?não sei|não (?:tenho|encontrei) (?:essa )?informaç(?:ão|ões){_TOPIC}",
    rf"non lo so|non ho (?:trovato )?informazioni{_TOPIC}",
    rf"ik weet het niet|ik heb (?:daar |hier )?geen informatie{_TOPIC}|nie wiem|nie mam? informacji{_TOPIC}",
    rf"bilmiyorum|saya tidak tahu|tôi không biết|(?:я )?не знаю|у меня нет информации{_TOPIC}",
    r"我不知道|我?无法回答(?:这个|该|您的)?(?:问题)?|我没有找到[^，]*信息|文档中没有提[到及][^，]*",
    r"[わ分]かりません|(?:잘 )?모르겠습니다|لا أعرف|मुझे नहीं पता",
)
_REFUSAL = re.compile(rf"(?:{'|'.join(_REFUSALS)})\W*")
# These may stand beside a refusal, but are none alone: what follows from it, what is missing, and offers of help.
_SEQUELS = (
    rf"(?:without [^,]+, )?(?:(?:i|we) {_CANNOT}|it is (?:not |im)possible to)"
    rf" (?:answer|assess|calculate|compute|confirm|determine|say|tell|work out)\b{_TOPIC}",
    rf"i {_CANNOT} (?:provide|give)(?: you)? (?:the answer|a response|(?:that|this) information)\b{_TOPIC}",
    rf"(?:to [^,]+, )?(?:i|we) would need\b{_TOPIC}|which (?:is|are) (?:necessary|needed|required) to\b{_TOPIC}",
    rf"(?:it|they|{_SOURCES}) only (?:cover|describe|discuss)(?:e?s)?\b[^\d,;:]*",
    rf"if you (?:can |could )?(?:provide|share|tell me)\b{_TOPIC}, i (?:can|could|will|would|may)\b[^\d,;:]*",
    r"(?:if you [^,\d]+, )?(?:please (?:contact|rephrase|try|ask|provide)|(?:please )?let me know|feel free to ask"
    r"|i (?:would )?(?:suggest|recommend) (?:contacting|asking)|you may want to (?:contact|ask))\b[^\d,;]*|.*\?",
)
_SEQUEL = re.compile(rf"(?:{'|'.join(_SEQUELS)})\W*")
_PREAMBLE = re.compile(
    r"\W*(?:(?:(?:i am )?(?:sorry|afraid)|i apologi[sz]e|unfortunately|hi|hello|(?:es )?tut mir leid|leider|désolée?"
    r"|lo siento|desculpe|mi dispiace|niestety|к сожалению|извините|therefore|however|thanks for asking"
    rf"|(?:based on|according to) {_SOURCES})\b\W*(?:but )?"
    r"|(?:很?抱歉|对不起|申し訳ありませんが?)\W*)*"
)
_JOINT = re.compile(r", (?:so|and therefore|(?=which ))|,? (?:because |and (?=i ))|; ")
# "I don't know but it may be Paris" goes on to answer.
_GOES_ON = re.compile(
    r"\b(?:but|however|though|although|so|and (?:it|they|you|there)|mais|pero|mas|aber|maar|ale|но)\b|\D [-–] "
    r"|(?<!nie) ma\b"  # It is "but" in Italian, while the Polish "nie ma" is "there is no".
    r"|\b(?:maybe|perhaps|probably|other than|except|beyond|apart from|(?:cover|describe|discuss)e?s? (?:that|how))\b"
    r"|, (?!it is (?:not |im)possible|i )[^,]*\b(?:is|are|was|were|will)\b"
)
_SPELLED_OUT = {"can't": "can not", "cannot": "can not", "n't": " not", "i'm": "i am", "i'd": "i would"}
_SPELLED_OUT |= {"there's": "there is", "that's": "that is", "it's": "it is"}
_WORD = re.compile(r"[a-z]+|\d+|[^\W_]")


def is_plain_refusal(reply: str) -> bool:
    """Tell whether the reply is an unmistakable refusal, with nothing beside it but courtesies and what is missing."""
    if len(reply) > _LONGEST_REPLY:
        return False
    refuses = False
    for start, end in iter_sentences(reply):
        for clause in filter(None, map(_without_preamble, _JOINT.split(_plain(reply[start:end])))):
            is_refusal = bool(_REFUSAL.fullmatch(clause))
            if not (is_refusal or _SEQUEL.fullmatch(clause)) or _GOES_ON.search(clause):
                return False
            refuses |= is_refusal
    return refuses


def opens_with_refusal(reply: str, refusals: Sequence[str]) -> bool:
    """Tell whether the reply opens with one of these, whatever its case and punctuation. An apology may come first."""
    opening = _plain(reply[: _LONGEST_REPLY + max(map(len, refusals), default=0)])
    openings = _WORD.findall(opening), _WORD.findall(_without_preamble(opening))
    stock = filter(None, (_WORD.findall(_plain(refusal)) for refusal in refusals))
    return any(words[: len(refusal)] == refusal for refusal in stock for words in openings)


def _plain(text: str) -> str:
    text = " ".join(text.lower().replace("’", "'").replace("*", "").split())
    for short, full in _SPELLED_OUT.items():
        text = text.replace(short, full)
    return text


def _without_preamble(text: str) -> str:
    return _PREAMBLE.sub("", text, count=1)
