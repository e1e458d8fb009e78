"""Score the rule-based reader on files of JSON lines that were written without sight of the lexicon.

    python benchmarks/score_reports.py sentences.jsonl reports.jsonl [--wrong]

A hard sentence has ``kind``, ``text`` and ``want``, which gives the acceptable states by finding. A whole report has
``text`` and its findings under ``present``, ``uncertain``, ``minor`` and ``absent``; the others are silent.
"""

import argparse
import json
import time
import timeit
from collections import defaultdict
from pathlib import Path
from statistics import mean

from sklearn.metrics import roc_auc_score

from kneekit.findings import FINDINGS
from kneekit.reports import read_report, read_reports

LISTED_STATES = ("present", "uncertain", "minor", "absent")


def score_sentences(cases, show_wrong):
    right = defaultdict(list)
    for case in cases:
        reading = read_report(case["text"])
        wrong = {
            name: str(reading[name].state) for name, want in case["want"].items() if reading[name].state not in want
        }
        right[case["kind"]].append(not wrong)
        if wrong and show_wrong:
            print(f"  {case['kind']}: {case['text']!r} gave {wrong}")
    for kind, results in sorted(right.items(), key=lambda pair: mean(pair[1])):
        print(f"  {kind:32} {sum(results)} of {len(results)}")
    total = sum(map(sum, right.values()))
    print(f"  right: {total} of {len(cases)} ({total / len(cases):.1%})")


def score_reports(reports, show_wrong):
    cells = []
    for report in reports:
        reading = read_report(report["text"], report.get("side", "unknown"))
        states = {name: state for state in LISTED_STATES for name in report.get(state, [])}
        for name in FINDINGS:
            want, got = states.get(name, "silent"), reading[name]
            cells.append((name, want, got.state, 0 if reading.unread else got.score))
            if show_wrong and (want == "present") != (got.state == "present"):
                print(f"  {report.get('id')}: {name} is {want}, and was read as {got.state} ({got.rule})")
    aucs = []
    for finding in FINDINGS:
        ranked = [
            (want == "present", score) for name, want, _, score in cells if name == finding and want != "uncertain"
        ]
        if len({is_present for is_present, _ in ranked}) == 2:
            aucs.append(roc_auc_score(*zip(*ranked, strict=True)))
    print(f"  macro AUC: {mean(aucs):.3f}")
    for title, results in (
        ("falsely asserted", [got == "present" for _, want, got, _ in cells if want in ("absent", "silent")]),
        ("present, but read as silent", [got == "silent" for _, want, got, _ in cells if want == "present"]),
    ):
        print(f"  {title}: {sum(results)} of {len(results)} ({mean(results):.1%})")
    texts = {str(at): report["text"] for at, report in enumerate(reports)}
    seconds = min(timeit.repeat(lambda: read_reports(texts), timer=time.process_time, number=1, repeat=5))
    seconds_a_character = seconds / sum(map(len, texts.values()))
    print(f"  CPU time for 1,000 characters, best of five: {seconds_a_character * 1e6:.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--wrong", action="store_true", help="list what was read wrongly")
    arguments = parser.parse_args()
    for path in arguments.files:
        rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
        print(path.name)
        (score_sentences if "want" in rows[0] else score_reports)(rows, arguments.wrong)


if __name__ == "__main__":
    main()
