"""metrics.csv reads the same however a spreadsheet saved it, or the message names the cause."""

from pathlib import Path

import pytest

from dino_envs import UserError
from dino_envs.runs.metrics import read_metrics

CLEAN = "steps,time/seconds,train/loss,eval/random\n0,0.25,,0.5\n1024,1.125,-3e-05,\n2048,1234.5,0.75,0.625\n"
ROWS = [
    {"steps": 0, "time/seconds": 0.25, "eval/random": 0.5},
    {"steps": 1024, "time/seconds": 1.125, "train/loss": -3e-05},
    {"steps": 2048, "time/seconds": 1234.5, "train/loss": 0.75, "eval/random": 0.625},
]
HEADER, *LINES = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "it was written": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "quoted decimal commas": "\n".join('"' + line.replace(";", '","') + '"' for line in GERMAN.splitlines()),
    "thousands with points": GERMAN.replace("1024", "1.024").replace("1234", "1.234"),
    "thousands with commas": CLEAN.replace("2048", '"2,048"').replace("1234.5", '"1,234.5"'),
    "thousands with spaces": GERMAN.replace("1024", "1\u00a0024"),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows and columns": "\n,,,,\n" + CLEAN.replace("\n", ",\n\n,,,,\n"),
    "a title": "sep=;\nMy run;;\n" + GERMAN,
    "upper case": CLEAN.upper(),
    "title case and spaces": CLEAN.title().replace(",", " , "),
    "some decimal commas": GERMAN.replace("0,75", "0.75").replace("1,125", "1,1250"),
    "a column of remarks": "\n".join([f"{HEADER},remarks", *(f"{line},fine" for line in LINES)]),
    "percentages": CLEAN.replace("0.625", "62.5%"),
    "newest first": "\n".join([HEADER, *reversed(LINES)]),
}


def read(text, encoding="utf-8"):
    Path("metrics.csv").write_bytes(text.encode(encoding))
    return read_metrics("metrics.csv")


@pytest.mark.parametrize("way", SAVED_AS)
def test_it_reads_the_same_however_it_was_saved(way):
    assert read(SAVED_AS[way]) == read(SAVED_AS[way].lstrip("\ufeff"), "utf-16") == ROWS


def test_an_agents_name_keeps_its_capitals():
    assert read("steps,eval/mine:Agent\n0,1") == [{"steps": 0, "eval/mine:Agent": 1}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line has the heading 'steps'"),
        (CLEAN + ",,,0.56\n", "line 5 has no steps"),
        (CLEAN + "Average,,,0.56\n", "line 5 has 'Average' under steps"),
        (CLEAN + "1024.5,,,0.56\n", "should be a whole number"),
        (CLEAN + LINES[1], "line 5 gives step 1,024 a second time"),
        (CLEAN.replace("0.75", "#DIV/0!"), "line 4 has '#DIV/0!' under train/loss"),
        (CLEAN.replace("0.625", "0,625"), "line 4 has a value under no heading"),
        (CLEAN.replace("train/loss", "eval/random"), "two columns have the heading"),
        (GERMAN.replace("0,75", "0.75"), "line 3 has 1,125, whose mark may be"),
        ("steps;time/seconds\n0;1,125", "may be for decimals or for thousands"),
    ],
)
def test_what_cannot_be_read_names_its_cause(text, cause):
    with pytest.raises(UserError, match=f"metrics.csv is damaged: .*{cause}"):
        read(text)
