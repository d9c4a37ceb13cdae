"""Each rate over time, from sums kept for every hundred answers."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial

from sqlmodel import Session, col, select

from leadline.core import stats
from leadline.errors import InputError
from leadline.monitors.shapes import TrendPoint
from leadline.monitors.spec import settings_of
from leadline.monitors.tables import Monitor, MonitorAnswer, TrendBlock, in_stratum

BLOCK_ANSWERS = 100
_STRATUM_ANSWERS = 50
_STRETCH = 7500
Entry = tuple[int, datetime, Mapping[str, Sequence[float]]]
"""An answer's position and time, and its hits and total for each rate."""


def add_to_trend(session: Session, monitor_id: str, entries: Iterable[Entry], *, new: bool) -> None:
    """Add answers to their blocks. `new` is false for more scores of answers that were counted already."""
    groups: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[(entry[0] - 1) // BLOCK_ANSWERS].append(entry)
    stored = select(TrendBlock).where(TrendBlock.monitor_id == monitor_id, col(TrendBlock.number).in_(groups))
    blocks = {block.number: block for block in session.exec(stored)}
    for number, members in groups.items():
        at = members[0][1]
        block = blocks.get(number) or TrendBlock(monitor_id=monitor_id, number=number, start=at, end=at)
        session.add(_add(block, members))
        block.answers += len(members) if new else 0


def read_trend(
    session: Session,
    monitor: Monitor,
    *,
    answers: int = 20_000,
    points: int = 60,
    until: datetime | None = None,
    stratum: str | None = None,
    up_to: int | None = None,
) -> list[TrendPoint]:
    """Return each rate with its interval, oldest first, over about the latest `answers` before `until`.

    `up_to` ends it at an answer's position in place of a time, which many answers may share.
    """
    if until and not 1970 <= until.year < 9999:
        raise InputError("until: give a time such as 2025-01-31T14:05:00Z, from 1970 on")
    query = select(TrendBlock).where(TrendBlock.monitor_id == monitor.id)
    query = query.where(TrendBlock.start < until) if until else query
    query = query.where(TrendBlock.number <= (up_to - 1) // BLOCK_ANSWERS) if up_to else query
    newest_first = query.order_by(col(TrendBlock.number).desc()).limit(math.ceil(answers / BLOCK_ANSWERS))
    blocks = session.exec(newest_first).all()
    if stratum and blocks:
        blocks = _blocks_within(session, blocks, stratum)
    step, metrics = math.ceil(len(blocks) / points) or 1, settings_of(monitor).metrics
    groups = [list(blocks[first : first + step]) for first in range(0, len(blocks), step)]
    return [_point(group, metrics) for group in reversed(_without_slivers(groups))]


def read_incident(
    session: Session, monitor: Monitor, fired: int | None, until: datetime | None, stratum: str | None
) -> list[list[TrendPoint]]:
    """Return the trend of an alert that fired at this position. A long one comes as two stretches: its rise and end."""
    read = partial(read_trend, session, monitor, stratum=stratum)
    whole = read(until=until)
    if not (fired and whole) or whole[-1].positions[1] - fired < 2 * _STRETCH:
        return [whole]
    return [
        read(answers=_STRETCH, points=25, up_to=fired + _STRETCH // 3),
        read(answers=_STRETCH, points=25, until=until),
    ]


def _without_slivers(groups: list[list[TrendBlock]]) -> list[list[TrendBlock]]:
    """Join a step of few answers at either end to its neighbour, or its wide interval would look like a change."""
    for end in (0, -1):
        sizes = [sum(block.answers for block in group) for group in groups]
        if len(groups) > 1 and 2 * sizes[end] < max(sizes):
            sliver = groups.pop(end)
            groups[end] += sliver
    return groups


def _blocks_within(session: Session, whole: Sequence[TrendBlock], stratum: str) -> list[TrendBlock]:
    """Sum a stratum's own answers over the stretch of these blocks, newest first."""
    row, monitor_id = MonitorAnswer, whole[0].monitor_id
    stretch = col(row.position).between(whole[-1].number * BLOCK_ANSWERS + 1, (whole[0].number + 1) * BLOCK_ANSWERS)
    query = select(row.position, row.at, row.counts, row.scores).order_by(col(row.position).desc())
    entries: list[Entry] = [
        (position, at, {**counts, **{name: (score, 1) for name, score in (scores or {}).items()}})
        for position, at, counts, scores in session.exec(
            query.where(row.monitor_id == monitor_id, stretch, in_stratum(stratum))
        )
    ]
    runs = [entries[first : first + _STRATUM_ANSWERS] for first in range(0, len(entries), _STRATUM_ANSWERS)]
    blocks = []
    for run in runs:
        number, at = (run[0][0] - 1) // BLOCK_ANSWERS, run[0][1]
        blocks.append(_add(TrendBlock(monitor_id=monitor_id, number=number, start=at, end=at, answers=len(run)), run))
    return blocks


def _add(block: TrendBlock, entries: Sequence[Entry]) -> TrendBlock:
    tallies = {metric: dict(tally) for metric, tally in block.tallies.items()}
    added = Counter((name, hits, total) for _, _, counts in entries for name, (hits, total) in counts.items())
    for (metric, hits, total), times in added.items():
        tally, key = tallies.setdefault(metric, {}), f"{hits}/{total}"
        tally[key] = tally.get(key, 0) + times
    moments = [at for _, at, _ in entries]
    block.tallies, block.start, block.end = tallies, min(block.start, *moments), max(block.end, *moments)
    return block


def _point(blocks: Sequence[TrendBlock], metrics: Iterable[str]) -> TrendPoint:
    numbers = [block.number for block in blocks]
    return TrendPoint(
        positions=(min(numbers) * BLOCK_ANSWERS + 1, (max(numbers) + 1) * BLOCK_ANSWERS),
        start=min(block.start for block in blocks),
        end=max(block.end for block in blocks),
        answers=sum(block.answers for block in blocks),
        rates={metric: stats.stratified([_clusters(blocks, metric)]) for metric in metrics},
    )


def _clusters(blocks: Sequence[TrendBlock], metric: str) -> list[stats.Cluster]:
    clusters: list[stats.Cluster] = []
    for block in blocks:
        for pair, times in block.tallies.get(metric, {}).items():
            hits, total = pair.split("/")
            clusters += [(float(hits), int(total))] * times
    return clusters
