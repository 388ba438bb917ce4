"""The ids of security advisories."""

from __future__ import annotations

import re

from ..errors import BackpatchError

# Each kind's form, the case that its issuer writes it in, and its page.
_KINDS = {
    r"CVE-\d{4}-\d{4,}": "https://www.cve.org/CVERecord?id={}",
    r"GHSA(-[a-z0-9]{4}){3}": "https://github.com/advisories/{}",
    r"PYSEC-\d{4}-\d+": "https://osv.dev/vulnerability/{}",
}


def parse_advisory(text: str) -> str:
    """The id as its issuer writes it, since scanners compare ids letter by letter."""
    kind, _, rest = text.strip().partition("-")
    advisory = f"{kind.upper()}-{rest.lower()}"
    if not any(re.fullmatch(pattern, advisory, re.ASCII) for pattern in _KINDS):
        raise BackpatchError(
            f"{text!r} is not an advisory's id, such as CVE-2024-35195, GHSA-9wx4-h78v-vm56 or "
            "PYSEC-2023-74."
        )
    return advisory


def advisory_link(advisory: str) -> str:
    return next(page for kind, page in _KINDS.items() if re.match(kind, advisory)).format(advisory)
