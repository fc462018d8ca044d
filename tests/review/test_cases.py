import json
from collections import Counter

from review import known_cases

from gpusleuth.records import to_json
from gpusleuth.review.entry import check_review, review, review_rules


def test_every_known_case_is_exact_and_passes_the_gate(tmp_path):
    folder = tmp_path / "cases"
    cases = known_cases.build(folder)
    assert len(cases) == 14
    for case in cases:
        pull = {"repo": folder / case["name"], "base": "develop", "profile": "rocmlir-triton"}
        answer = to_json(review(**pull, body_file=folder / f"{case['name']}.body.md").answer)
        assert known_cases.is_exact(case, json.loads(answer)), case["name"]
        (tmp_path / "answer.json").write_text(answer)
        assert check_review(tmp_path / "answer.json", **pull).status == "valid", case["name"]


def test_the_profile_has_the_whole_checklist():
    listed = review_rules("rocmlir-triton").rules
    assert Counter(r.kind for r in listed) == {"mechanical": 27, "heuristic": 22, "judgement": 12}
    assert all(rule.reported == "inline" for rule in listed if rule.kind == "mechanical")
