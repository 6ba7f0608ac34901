"""The files, output and verdicts that these tests share."""

CALC = "def add(a, b):\n    return a - b\n\n\ndef twice(a):\n    return add(a, a)\n"
FIXED = CALC.replace("a - b", "a + b")
REPORT = "checking the sum\nthe sum is wrong by 6\nchecking the double\n1 failed, 1 passed\n"
VERIFIED, INCONCLUSIVE = ("verified", []), ("inconclusive", [])


def violated(*rules):
    return "violated", sorted(rules)


def outcome(result):
    return result.verdict, sorted({f.rule for f in result.findings if f.severity == "high"})
