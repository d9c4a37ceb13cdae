"""What the terminal prints unless it is asked for more."""

import json

import pytest
from rich.cells import cell_len

from leadline.core.stats import Figure
from leadline.engine.jobs.shapes import JobView
from leadline.reports.terminal import short_report
from leadline.variants.shapes import Recommendation, VariantView
from tests.api.web.visiting import local_job
from tests.driving import command


def test_a_run_says_what_failed_and_what_to_do_in_25_lines(service, model, tmp_path):
    model.blind = lambda length, depth: True
    (path := tmp_path / "job.json").write_text(json.dumps(local_job(model, tmp_path) | {"context_length": "2K"}))
    ran = command("run", path)
    lines, job_id = ran.out.splitlines(), ran.err.split()[1].rstrip(".")
    said = [line for line in ran.err.splitlines() if not line.startswith(("RULER", "Scoring"))]
    assert len([*lines, *said]) <= 25 and lines[1] == "Verdict: fix"
    assert lines[2] == "Not ready to ship: it falls short on the use of long contexts and citations."
    assert lines[3].startswith("What to do: ") and "What blocks the release" in ran.out and "\n  fails " in ran.out
    examples = lines[lines.index("Examples") + 1 :][:7]
    assert examples[0].startswith("  ruler:") and examples[1].startswith('    Expected "')
    assert 'This quote is in no context: "Returns are accepted within 90 days"' in examples[3]
    assert examples[6].startswith("What else to do") and f"leadline status {job_id} --full" in lines[-1]
    assert not [line for line in said if line.startswith("Warning: ") and line[9:60] in ran.out]

    full = command("status", job_id, "--full").out
    assert len(full.splitlines()) > 40 and "Citations:" in full and "alarming" in full and "Verdict: fix" in full


@pytest.mark.parametrize("width", [40, 80, 120])
def test_any_result_fits_and_keeps_its_recommended_variant(width):
    long, figure = "水深\x1b[2J\n word" * 80, Figure(value=0.5, low=0.4, high=0.6, n=9)
    job = JobView(
        **{"id": "job_1", "name": long, "status": "finished", "verdict": "ship", "summary": long},
        **{"created_at": "2026-01-01T00:00Z", "started_at": None, "finished_at": None},
        **dict.fromkeys(("advice", "warnings", "not_tested"), (long,) * 30),
        variants=[VariantView(name=f"k{n}", quality=figure, against_best=figure, cost=figure) for n in range(32)],
        recommendation=Recommendation(variant="k31", decided=True, reason=long, best="k0"),
    )
    lines = [line.plain for line in short_report(job, [], "More", width)]
    assert len(lines) <= 25 and max(map(cell_len, lines)) <= width and all(line.isprintable() for line in lines)
    assert any(line.startswith("  k31 *") for line in lines) and any("of 32)" in line for line in lines)
