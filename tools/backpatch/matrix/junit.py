"""A report as JUnit XML: a suite for each fix, and a test case for each cell."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .results import Cell, FixNote, MatrixReport, ProbeVerdict, Tier

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def format_junit(report: MatrixReport, *, strict: bool = False) -> bytes:
    root = Element("testsuites", name="backpatch")
    for fix in report.fixes:
        name = f"{fix.project}.{fix.id}" + (".gpu" if fix.tier is Tier.GPU else "")
        suite = SubElement(root, "testsuite", name=name)
        cells = report.cells_of(fix)
        properties = SubElement(suite, "properties")
        for key, value in _properties(fix, cells):
            SubElement(properties, "property", name=key, value=value)
        for cell in cells:
            seconds = sum(run.seconds for run in cell.runs.values())
            case = SubElement(suite, "testcase", classname=name, name=cell.release)
            case.set("time", f"{seconds:.2f}")
            if tag := _tag(cell, strict):
                problem = SubElement(case, tag, message=cell.reason)
                problem.text = "\n".join(run.log_tail for run in cell.runs.values())
            SubElement(case, "system-out").text = _account(report, cell)
    for element in (root, *root):
        counted = {"tests": "testcase", "failures": "failure", "errors": "error"}
        for attribute, tag in {**counted, "skipped": "skipped"}.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    indent(root)
    text = _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()


def _properties(fix: FixNote, cells: Sequence[Cell]) -> list[tuple[str, str]]:
    found = [("scope", fix.scope_of(cells)), ("tier", fix.tier.value)]
    for machine in filter(None, (cell.machine for cell in cells)):
        found += [("card", machine.card), ("driver", machine.driver)]
        found += [("library", library) for library in machine.libraries]
    return list(dict.fromkeys(found))


def _tag(cell: Cell, strict: bool) -> str | None:
    if cell.is_finding(strict):
        return "error" if cell.verdict is ProbeVerdict.ERROR else "failure"
    return "skipped" if cell.is_finding(strict=True) else None


def _account(report: MatrixReport, cell: Cell) -> str:
    runs = [f"{side}: {r.summary} {r.origin} {r.sha256}".strip() for side, r in cell.runs.items()]
    measured = [text for run in cell.runs.values() for text in run.measured]
    scope = report.note(cell).scope_of([cell])
    return "\n".join([f"{report.label(cell)}: {cell.reason}", *runs, *measured, scope])
