import pytest

from rag_eval.text.gold_facts import Literals
from rag_eval.text.literals import Known

DOCS = """\
Remove a folder with `brack uninstall <folder>`. `brack push` replaces the remote; pass `--merge-all` to keep files.
Set BRACK\\_CLIENT\\_CERT, or `BRACK_<NAME>_TOKEN` for one remote. Since 1.4.2 the cache is in `~/.cache/brack`.
`--conflict` is `ask` or `newest-wins`, and `--[no-]color` is on. See https://help.brack.test/sync/ or ops@brack.test.

```console
$ brack push --jobs N -v
$ brack add notes
```

```python
client = brack.Client(max_retries=3)
client.iter_files()
```
"""


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("Pass --merge.", ["--merge"]),
        ("Pass `--merge-all`, or `--no-color`.", []),
        ("Set `BRACK_CLIENT_CERT` or `$BRACK_WORK_TOKEN`.", []),
        ("Set BRACK_CLIENT or `BRACK_WORK_KEY`.", ["BRACK_CLIENT", "BRACK_WORK_KEY"]),
        ("Use `--conflict newest-wins` or `--conflict=oldest-wins`.", ["oldest-wins"]),
        ("It is in $HOME/.cache/brack/, not ~/.local/brack.", ["~/.local/brack"]),
        ("It came in v1.4.2, not version 1.4 or 1.4.20.", ["1.4", "1.4.20"]),
        (
            "See [this](https://help.brack.test/sync#top) and [that](https://brack.test/faq).",
            ["https://brack.test/faq"],
        ),
        ("Write to Ops@brack.test or devops@brack.test.", ["devops@brack.test"]),
        ("Run `brack remove`.", ["remove"]),
        ("Run `brack uninstall holiday` and `brack push --jobs 8 -v`.", []),
        ("Run `brack push -V`.", ["-V"]),
        ("Run `brack add photos`, `brack add <folder>` or `brack add my-folder`.", []),
        ("Run `brack add --conflict ask drafts`.", ["drafts"]),
        ("For example, run `brack add drafts --force`.", ["--force"]),
        ("Run:\n```sh\n# Start afresh\nrm -rf ~/.cache/brack\nbrack push \\\n  --merge-all\n```", ["rm", "-rf"]),
        ("Run:\n```console\n$ export BRACK_CLIENT_CERT=/path/to/cert.pem\nDone in 3s\n```", []),
        ("```python\nmy = brack.Client(max_retries=5)\nfor f in my.iter_files():\n    print(f.name)\n```", []),
        ("```python\nc = brack.Session(\n    retries=5,\n)\nc.list_files()\n```", ["Session", "retries", "list_files"]),
        ("On 4.3.2027 it cost 1.000.000 euros--and/or more--at 30 km/h, e.g. in the U.S.", []),
    ],
)
def test_a_literal_must_stand_in_the_passages_or_the_question(text, missing):
    assert Known([DOCS, "How do I sync my photos?", None]).missing(text) == missing


@pytest.mark.parametrize(
    ("answer", "gold", "replaced"),
    [
        ("Use `brack push --keep`.", "Use `brack push --merge`.", True),
        ("Set `BRACK_CERT_FILE`.", "BRACK_CLIENT_CERT", True),
        ("Write to lostcards@bank.test.", "cards@bank.test", True),
        ("Run:\n```sh\nbrack push --merge --verbose\n```", "brack push --merge", False),
        ("Five minutes; see https://brack.test.", "Five minutes, or BRACK_LOCK_WAIT.", False),
    ],
)
def test_a_literal_given_in_place_of_the_gold_answers_is_found(answer, gold, replaced):
    assert Literals("", gold, answer, []).replace(gold, is_needed=True) is replaced
