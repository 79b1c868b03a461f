"""Prints how many tests in a JUnit report passed, failed and were skipped."""

import sys
from collections import Counter
from xml.etree import ElementTree


def verdict(case: ElementTree.Element) -> str:
    marks = {child.tag for child in case}
    if marks & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in marks else "passed"


def main() -> None:
    counts = Counter(verdict(case) for case in ElementTree.parse(sys.argv[1]).iter("testcase"))
    print(counts["passed"], counts["failed"], counts["skipped"])


if __name__ == "__main__":
    main()
