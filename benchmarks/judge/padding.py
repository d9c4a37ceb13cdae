"""Whether verdicts hold among 128K tokens of other passages: python -m benchmarks.judge.padding DATA

Each topic of manuals.txt is one answer, which is judged alone and padded, with citations and without. Where it cites,
the padding also states each of its false claims word for word, which is the worst that a look-alike passage can do.
"""

from collections import Counter
from itertools import groupby, islice

from benchmarks.judge import data
from benchmarks.judge.cache import CachedEncoder, arguments
from rag_eval.judges.local.fitted import SHIPPED
from rag_eval.judges.local.judge import Encoder, judge_claims
from rag_eval.records import Answer

_PASSAGE = 1500


def _verdicts(answer: Answer, encoder: Encoder) -> dict[str, bool]:
    claims = judge_claims(answer, data.claims_of(answer), ["faithfulness"], SHIPPED, encoder=encoder).claims
    return {claim.text: claim.supported for claim in claims}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--characters", type=int, default=512_000, help="how much padding")
    parser.add_argument("--topics", type=int, default=4)
    options = parser.parse_args()
    encoder, counts = CachedEncoder(options.cache), Counter[str]()
    corpora = options.data / "chroma" / "corpora"
    text = "".join((corpora / name).read_text("utf-8") for name in ("wikitexts.md", "finance.md"))
    padding = [text[at : at + _PASSAGE] for at in range(0, options.characters, _PASSAGE)]
    for _, topic in islice(groupby(data.written("manuals.txt"), lambda case: case.source), options.topics):
        cases = [case for case in topic if "\n" not in case.answer.answer]
        source, question = cases[0].answer.contexts[0].text or "", cases[0].answer.question
        look_alikes = [case.answer.answer for case in cases if not case.faithful]
        for way, marker, others in (("uncited", "", padding), ("cited", " [1]", padding + look_alikes)):
            said = "\n\n".join(case.answer.answer + marker for case in cases)
            alone, padded = (_verdicts(data.answer(said, [source, *each], question), encoder) for each in ([], others))
            for claim, supported in alone.items():
                kind = f"{way}, {'supported' if supported else 'unsupported'} alone"
                counts.update([kind, f"{kind}, changed"] if padded[claim] != supported else [kind])
    print(*sorted(counts.items()), sep="\n")


if __name__ == "__main__":
    main()
