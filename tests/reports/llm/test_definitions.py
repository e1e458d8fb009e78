"""Findings from a TOML file, for both readers."""

import json

import pytest

from kneekit.findings import SILENT_CONFIDENCE
from kneekit.vocabulary import Side
from tests.reports.llm.scans import asked_about
from tests.reports.llm.stub import completion

OWN = """
[findings.ACL]

[findings.PCL]
stands_for = "posterior cruciate ligament"
definition = "any tear, for $5."
prior = 0.02
grades.fibres = ["intact", "torn"]

[findings.Segond]
definition = "an avulsion of the tibial rim."
sided = true
"""
SILENT = {"quote": "", "state": "silent", "percent": 0}


@pytest.fixture
def own(tmp_path):
    (tmp_path / "mine.toml").write_text(OWN)
    return tmp_path / "mine.toml"


@pytest.fixture
def read(cli, stub, scans, own):
    def read(*more, status=0):
        server = ["--reader=llm", "--endpoint", stub.url, "--model=m"]
        return cli("labels", scans.table, "--out", scans.out, "--definitions", own, *server, *more, status=status)

    return read


def pcl(claim):
    return completion(json.dumps({"ACL": SILENT, "PCL": claim, "Segond": SILENT}))


def test_the_text_reader_labels_own_findings_and_keeps_their_quotations(stub, scans, read):
    scans.list("a", "Effusion. The PCL is\ntorn.")
    scans.list("b", "Effusion.")
    torn = {"quote": "the pcl is torn", "state": "present", "percent": 93}
    stub.respond = lambda call: pcl(torn if "PCL" in call.report else SILENT)
    read()
    read()
    first, _ = stub.calls
    system = first.body["messages"][0]["content"]
    assert "\nPCL (posterior cruciate ligament): any tear, for $5.\n" in system and "ACL: over half" in system
    assert "twelve" not in system and list(asked_about(first.body)) == ["ACL", "PCL", "Segond"]
    assert scans.labels.scores.to_dict("list") == {"ACL": [0.08, 0.08], "PCL": [0.93, 0.02], "Segond": [0.1, 0.1]}
    assert scans.labels.confidence.loc["b", "PCL"] == SILENT_CONFIDENCE
    assert [list(row.values()) for row in scans.evidence] == [
        ["a", "PCL", "present", "0.93", "The PCL is torn", "10", "25"]
    ]
    assert "is none of the findings in" in read("--finding=MCL", status=2).stderr


def test_an_own_finding_in_one_of_two_knees_is_uncertain(stub, scans, read):
    scans.list("a", "Left knee: The PCL is torn. Effusion.\nRight knee: The PCL is intact. No effusion.")
    left = {"quote": "PCL is torn", "state": "present", "percent": 90}
    right = {"quote": "PCL is intact", "state": "absent", "percent": 2}
    stub.respond = lambda call: pcl(left if "the left knee" in call.body["messages"][0]["content"] else right)
    read()
    assert (scans.labels.states.loc["a", "PCL"], scans.labels.scores.loc["a", "PCL"]) == ("uncertain", 0.46)


def test_the_image_reader_labels_own_findings(stub, scans, look, own):
    scans.add("a")
    scans.add("unsided", side=Side.UNKNOWN)
    look("--definitions", own)
    assert scans.labels.scores.notna().to_dict("list") == {"ACL": [1, 1], "PCL": [1, 1], "Segond": [1, 0]}
    assert [row["grades"] for row in scans.evidence[1:3]] == ["fibres: torn", "severity: severe"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "findings: Field required"),
        ("[findings.PCL]", "findings.PCL.definition: Field required"),
        ('[findings.PCL]\ndefinition = "torn"\nsign = "x"', "findings.PCL.sign: Extra inputs"),
        ('[findings.PCL]\ndefinition = "torn"\ngrades.size = ["one"]', "at least 2 items"),
        ('[findings.ACL]\n[findings.acl]\ndefinition = "torn"', "acl: is given twice"),
        ('[findings.PCL__conf]\ndefinition = "torn"', "belongs to a finding"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_place(own, read, text, said):
    own.write_text(text)
    assert said in read(status=1).stderr
