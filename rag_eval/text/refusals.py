"""The refusals that need no judge: a short list of unmistakable ones, and a system's own stock replies.

The list must never take a fact for a refusal, so it misses many. A judge reads the rest.
"""

import re
from collections.abc import Sequence

from rag_eval.text.sentences import iter_sentences

_LONGEST_REPLY = 1000
_GIVEN = "(?:provided|given|retrieved|supplied|available)"
_SOURCES = (
    rf"(?:the|these) (?:(?:{_GIVEN} )?(?:context|documents|docs|passages?|sources|excerpts?|text)(?: {_GIVEN})?"
    rf"|{_GIVEN} (?:information|document|evidence)|(?:information|document|evidence) {_GIVEN})"
)
_INFORMATION = (
    r"(?:(?:an|any|enough|sufficient|that|this|the|specific|relevant) ){0,2}(?:information|info|knowledge|answer)\b"
)
# The rest of a clause, which names what is not known.
_TOPIC = r"(?: [^,;:—]*)?"
_REFUSALS = (
    rf"i do not know{_TOPIC}|i can not (?:say|tell)",
    r"i (?:can not|am unable to|am not able to) (?:answer|help with|assist with)(?: (?:that|this|your|the)"
    rf"(?: question| request)?)?(?: (?:from|based on|with|using) {_SOURCES})?",
    rf"i (?:can not|could not|did not|was not able to|was unable to|am unable to) (?:find|determine)\b{_TOPIC}",
    rf"i do not have {_INFORMATION}{_TOPIC}",
    rf"{_SOURCES} do(?:es)? not (?:say|mention|specify|(?:contain|provide|include) {_INFORMATION}){_TOPIC}",
    rf"there is (?:no|not enough) (?:information|mention)\b{_TOPIC} in {_SOURCES}",
    rf"(?:the answer|that|this|it) is not (?:(?:mentioned|stated|specified|covered) )?in {_SOURCES}",
    rf"(?:(?:this|the) question can not be answered|unable to answer)(?: (?:from|based on){_TOPIC})?",
    r"unanswerable|no[ _]answer(?: (?:was )?found)?|(?:not enough|insufficient) information",
    r"no (?:relevant )?information (?:was )?found",
    r"(?:ich weiß (?:es|das)|das weiß ich) (?:leider )?nicht|dazu habe ich (?:leider )?keine informationen",
    rf"je ne sais pas|je n'ai pas trouvé (?:cette |d')information{_TOPIC}",
    rf"no (?:lo )?sé|no tengo (?:suficiente |esa )?información{_TOPIC}",
    rf"(?:eu )?não sei|não (?:tenho|encontrei) (?:essa )?informaç(?:ão|ões){_TOPIC}",
    rf"non lo so|non ho (?:trovato )?informazioni{_TOPIC}",
    r"ik weet het niet|nie wiem|bilmiyorum|saya tidak tahu|tôi không biết|(?:я )?не знаю",
    r"我不知道|我?无法回答(?:这个|该|您的)?(?:问题)?|文档中没有提到|[わ分]かりません|(?:잘 )?모르겠습니다",
    r"لا أعرف|मुझे नहीं पता",
)
_REFUSAL = re.compile(rf"(?:{'|'.join(_REFUSALS)})\W*")
_PREAMBLE = re.compile(
    r"\W*(?:(?:(?:i am )?(?:sorry|afraid)|i apologi[sz]e|unfortunately|hi|hello|(?:es )?tut mir leid|leider|désolée?"
    rf"|lo siento|desculpe|mi dispiace|niestety|к сожалению|извините|based on {_SOURCES})\b\W*(?:but )?"
    r"|(?:很?抱歉|对不起|申し訳ありませんが?)\W*)*"
)
# "I don't know but it may be Paris" goes on to answer.
_GOES_ON = re.compile(r"\b(?:but|however|though|although|so|and (?:it|they|you)|mais|pero|mas|ma)\b| [-–] ")
_OFFER = re.compile(r"(?:please (?:contact|rephrase|try|ask)|let me know|feel free to ask)\b[^\d,;]*|.*\?")
_SPELLED_OUT = {"can't": "can not", "cannot": "can not", "n't": " not", "i'm": "i am", "there's": "there is"}
_WORD = re.compile(r"[a-z]+|\d+|[^\W_]")


def is_plain_refusal(reply: str) -> bool:
    """Tell whether the reply is an unmistakable refusal, with nothing beside it but an apology or an offer of help."""
    if len(reply) > _LONGEST_REPLY:
        return False
    refuses = False
    for start, end in iter_sentences(reply):
        sentence = _without_preamble(_plain(reply[start:end]))
        if _REFUSAL.fullmatch(sentence) and not _GOES_ON.search(sentence):
            refuses = True
        elif sentence and not _OFFER.fullmatch(sentence):
            return False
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
