"""Model-written product facts and rules, in the shapes that knowledge bases and answers have.

Each gives a true claim and a false one with the same words. The public sets hold almost no tables, lists of rules or
one-word answers, and none of the swaps that those invite.
"""

import json
import random
from collections.abc import Iterator

from benchmarks.judge.data import Case, answer

# A column, its unit, and ways to say it. Contexts use the first way, and answers any.
_KINDS = {
    "Starter, Team, Business": [
        ("Price", "$#", "costs # per month", "is priced at # monthly", "will set you back # a month"),
        ("Storage", "# GB", "includes # of storage", "gives you # of space", "comes with # storage"),
        ("Seats", "#", "has # seats", "covers # seats", "has room for # people"),
    ],
    "Veltrin, Oramax, Cidolan": [
        ("Dose", "# mg", "is given at a dose of #", "is dosed at #", "should be taken in doses of #"),
        ("Course", "# days", "is taken for # in all", "has a course lasting #", "is continued for #"),
    ],
    "Model K2, Model R5, Model T9": [
        ("Weight", "# kg", "weighs #", "has a weight of #", "tips the scales at #"),
        ("Range", "# km", "has a range of #", "can travel # on a charge", "goes as far as #"),
        ("Warranty", "# months", "is under warranty for #", "carries a warranty of #", "is guaranteed for #"),
    ],
    "Northgate, Eastfield, Lakeside": [
        ("Revenue", "$# million", "reported revenue of #", "brought in # in revenue", "had sales of #"),
        ("Margin", "#%", "had a margin of #", "achieved a # margin", "posted a margin of #"),
        ("Staff", "#", "employs # staff", "has a workforce of #", "has # employees"),
    ],
    "Pinewood, Harlow, Saltmarsh": [
        ("Manager", "Ana Reyes|Tom Birch|Li Wen", "is managed by #", "is run by #", "has # as its manager"),
        ("City", "Leeds|Porto|Tartu", "is located in #", "is based in #", "can be found in #"),
        ("Closed on", "Mondays|Fridays|Sundays", "is closed on #", "does not open on #", "stays shut on #"),
    ],
}
# A question, ways to say yes, ways to say no, and the items.
_RULES = [
    (
        "Can I take # into the stadium?",
        "Visitors may bring|Allowed items|You can take in|Permitted inside",
        "Visitors must not bring|Prohibited items|You cannot take in|Banned from the stadium",
        "umbrellas, glass bottles, cameras, drones, snacks, flags",
    ),
    (
        "Does the warranty cover #?",
        "The warranty covers|Covered|You are protected against|Included in the warranty",
        "The warranty does not cover|Exclusions|You are not protected against|Not covered",
        "water damage, battery failure, cracked screens, software faults, lost parts, normal wear",
    ),
    (
        "Does the app support #?",
        "The app supports|Supported formats|You can upload|It works with",
        "The app does not support|Unsupported formats|You cannot upload|It does not work with",
        "PDF files, spreadsheets, videos, ZIP archives, images, audio files",
    ),
    (
        "Will the company reimburse #?",
        "The company reimburses|Eligible expenses|You can claim|Staff are paid back for",
        "The company does not reimburse|Ineligible expenses|You cannot claim|Staff must pay themselves for",
        "taxi fares, alcohol, hotel stays, parking fines, train tickets, laundry",
    ),
]


def catalogue(pairs: int) -> Iterator[Case]:
    """Yield a faithful and an unfaithful answer for each pair. Each kind of product or rule is one source."""
    chance = random.Random(0)
    for _ in range(pairs):
        source = chance.randrange(len(_KINDS) + len(_RULES))
        context, asked = _product(source, chance) if source < len(_KINDS) else _rule(source - len(_KINDS), chance)
        for (question, text), faithful in zip(asked, (True, False), strict=True):
            yield Case(answer(text, [context], question), source, faithful, () if faithful else ((0, len(text)),))


def _product(kind: int, chance: random.Random) -> tuple[str, list[tuple[str, str]]]:
    listed, columns = list(_KINDS.items())[kind]
    names = listed.split(", ")
    values = {
        title: [unit.replace("#", str(n)) for n in chance.sample(range(2, 99), 3)] if "#" in unit else unit.split("|")
        for title, unit, *_ in columns
    }
    rows = [{"Name": name} | {title: each[at] for title, each in values.items()} for at, name in enumerate(names)]
    said = [[ways[0].replace("#", row[title]) for title, _, *ways in columns] for row in rows]
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    named = list(zip(names, said, strict=True))
    context = chance.choice(
        [
            " ".join(f"{name} {' and '.join(facts)}." for name, facts in named),
            " ".join(f"{name} {facts[0]}. It {' and '.join(facts[1:])}." for name, facts in named),
            "\n".join(f"## {name}\n" + "".join(f"- {fact}\n" for fact in facts) for name, facts in named),
            "\n".join(f"| {' | '.join(line)} |" for line in lines),
            json.dumps(rows),
        ]
    )
    (ours, other), (title, _, *ways) = chance.sample(rows, 2), chance.choice(columns)
    name, way = ours["Name"], chance.choice(ways)
    shape = chance.choice(
        [
            *[f"{name} {way}."] * 3,
            f"**{name}**\n- {way[0].upper()}{way[1:]}",
            f"{name}:\n- {title}: #",
            f"| Name | {title} |\n|---|---|\n| {name} | # |",
            "#",
        ]
    )
    question = f"{name} {ways[0].replace('#', 'what')}?" if shape == "#" else f"Tell me about {name}."
    return context, [(question, shape.replace("#", row[title])) for row in (ours, other)]


def _rule(kind: int, chance: random.Random) -> tuple[str, list[tuple[str, str]]]:
    question, *sides, listed = _RULES[kind]
    items, leads = chance.sample(listed.split(", "), 6), [side.split("|") for side in sides]
    groups = list(zip(leads, (items[:3], items[3:]), strict=True))
    context = chance.choice(
        [
            " ".join(f"{lead[0]} {a}, {b} or {c}." for lead, (a, b, c) in groups),
            "\n\n".join(f"{lead[1]}:\n" + "\n".join(f"- {item}" for item in group) for lead, group in groups),
        ]
    )
    side, way, shape = chance.randrange(2), chance.randrange(4), chance.choice(["list", "list", "bare", "line"])
    item = chance.choice(groups[side][1])
    if shape == "bare":
        return context, [(question.replace("#", item), ("Yes.", "No.")[each]) for each in (side, 1 - side)]
    joint = ":\n- " if shape == "list" else ": " if way % 2 else " "
    return context, [("What are the rules?", f"{leads[each][way]}{joint}{item}.") for each in (side, 1 - side)]
