"""Reads a column whose name is none of the usual ones, but says as clearly what it holds."""

import re
from functools import lru_cache
from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading.columns import NAMES

_MADE = r"(?:(?:rag|llm|ai|model|system|agent|assistant|(?:chat)?bot|generated|gen|predicted|pred|actual|final)_)+"
_RIGHT = r"(?:(?:expected|reference|ref|gold|golden|ground_?truth|gt|true|correct|ideal|target|standard|human)_)+"
_SAID = r"(?:answer|response|reply|output)(?:_text)?"
_FOUND = r"(?:contexts?|chunks?|docs?|documents?|passages?|texts?|nodes|snippets|results|sources|contents?|evidence)"
_ANSWER = r"(?:respuesta|resposta|réponse|reponse|risposta|antwort|antwoord|odpowiedź|cevap|jawaban)"
# By the name that the column is given. `answer` stays open: what stands beside it tells a reply from a reference.
_WORDINGS = {
    "question": r"(?:test|eval|original|input|customer|user)_(?:question|query|prompt)|soru|pertanyaan|câu_hỏi|問題"
    r"|用户问题|запрос",
    "response": rf"{_MADE}{_SAID}|{_SAID}_(?:rag|llm|generated|predicted|pred)|(?:generated|output|response)_text"
    rf"|pred|predicted|generated|actual|{_ANSWER}_(?:generada|gerada|générée|generee|generata|rag)|generierte_antwort"
    r"|(?:模型|生成|系统|实际)的?(?:回答|答案|输出)|(?:생성된|모델)_?답변|ответ_(?:модели|системы)",
    "ground_truth": rf"{_RIGHT}{_SAID}|{_SAID}_(?:gt|gold|expected|reference|ref|true)|ground_truth_text|generation_gt"
    rf"|{_ANSWER}_(?:esperada|correcta|correta|attendue|attesa|corretta|ideal)|(?:erwartete|richtige)_antwort"
    r"|(?:标准|参考|正确|期望)(?:答案|回答)|正解|정답|(?:эталонный|правильный|ожидаемый)_ответ",
    "answer": rf"{_ANSWER}|ответ|回答|答案|답변|câu_trả_lời",
    # Only words of retrieval: a set of questions has a `source_text` too, and it is no sign of a run.
    "contexts": rf"(?:retrieved|retrieval|reranked|rag|top(?:_?k)?|used|search)_{_FOUND}(?:_texts?)?|retrieved|hits"
    rf"|{_FOUND}_(?:used|retrieved)|contextos?_recuperados?|检索(?:到的)?(?:上下文|内容|结果|文档)",
}
_BESIDE_A_REPLY = r"(?:contexts?|sources?|chunks?)_(?:texts?|str|chunks|passages|snippets|docs|list)|docs"
_INSTEAD_OF = {
    "question": NAMES["question"],
    "response": (*f.RESPONSE, *f.OTHER_RESPONSE),
    "ground_truth": f.REFERENCE,
    "answer": ("answer",),
    "contexts": NAMES["contexts"],
}
_SHORTEST_PASSAGE = 60


def with_usual_names(row: dict[str, Any], origins: dict[str, str]) -> dict[str, Any]:
    """Rename such columns, and note each in `origins` under its new name."""
    renamed = {key: name for key, name in _renamings(tuple(row)).items() if _may_be(name, row[key])}
    origins |= {name: key for key, name in renamed.items()}
    return {renamed.get(key, key): value for key, value in row.items()} if renamed else row


@lru_cache(maxsize=256)
def _renamings(keys: tuple[str, ...]) -> dict[str, str]:
    """Choose a column for each field that has none. Of two that fit, neither is taken."""
    names = {key: f.lifted_name(key) if "." in key else f.plain_name(key) for key in keys}
    taken = set(names.values())
    renamings: dict[str, str] = {}
    for field, wording in _WORDINGS.items():
        if field == "contexts" and not {*taken, *renamings.values()}.isdisjoint(_INSTEAD_OF["response"]):
            wording = f"{wording}|{_BESIDE_A_REPLY}"
        fitting = [key for key in keys if "." not in key and re.fullmatch(wording, names[key] or "")]
        if len(fitting) == 1 and taken.isdisjoint(_INSTEAD_OF[field]):
            renamings[fitting[0]] = field
    return renamings


def _may_be(field: str, value: Any) -> bool:
    """Rule out a count, a flag or a list of names under such a name."""
    if field != "contexts":
        return isinstance(value, str) or (field == "ground_truth" and isinstance(value, list))
    parsed = f.try_structure(value)
    return isinstance(parsed, list) or (isinstance(parsed, str) and len(parsed) >= _SHORTEST_PASSAGE)
