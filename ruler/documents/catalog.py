"""The suites, by the name that a job gives each."""

from ruler.documents import longbench
from ruler.documents.cases import Suite
from ruler.documents.helmet import cite, icl, longqa, rag, recall, rerank, summ

HELMET: dict[str, Suite] = {
    "helmet_recall": recall.SUITE,
    "helmet_rag": rag.SUITE,
    "helmet_rerank": rerank.SUITE,
    "helmet_cite": cite.SUITE,
    "helmet_icl": icl.SUITE,
    "helmet_longqa": longqa.SUITE,
    "helmet_summ": summ.SUITE,
}
CATALOG: dict[str, Suite] = {"longbench_v2": longbench.V2, "longbench_pro": longbench.PRO, **HELMET}
