"""A fix's id, title, author and links, from whatever its patch says."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import chain, count

from .._util.redaction import without_passwords
from ..diff import Message
from .incoming import public_link

UNKNOWN_AUTHOR = "Unknown <unknown@backpatch.invalid>"
_LONGEST_ID = 40
_LONGEST_TITLE = 100
_URL = re.compile(r"https?://[^\s<>\"'`\[\]()]+")


def fix_id_for(stem: str, subject: str) -> str:
    """The file's name without its number, if that says anything, else the subject's first words."""
    numbered = re.fullmatch(r"\d+[-_](.*)", stem)
    name = numbered[1] if numbered else stem
    if re.search("[A-Za-z]", name) and not re.match(r"v?\d+\.\d", name):
        cleaned = re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip("-._")
        # `git format-patch` names a file after the subject, and cuts it in mid-word.
        if cleaned and not (numbered and _slug(subject, 200).startswith(_slug(name, 200))):
            return cleaned
    return _slug(re.sub(r"^(\[[^\]]*\]\s*)+|\(#\d+\)$", "", subject)) or "fix"


def unused(name: str, taken: Container[str]) -> str:
    names = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(name for name in names if name not in taken)


def message_for(messages: Sequence[Message], fallback: str) -> Message:
    """One message for these commits, which credits every author."""
    first, *rest = (_completed(message, fallback) for message in messages)
    paragraphs = [first.body]
    for message in rest:
        paragraphs += ["" if message.subject == fallback else message.subject, message.body]
    authors = dict.fromkeys(
        m.author for m in rest if m.author not in (first.author, UNKNOWN_AUTHOR)
    )
    paragraphs.append("\n".join(f"Co-authored-by: {author}" for author in authors))
    return replace(first, body="\n\n".join(filter(None, paragraphs)))


def links_in(text: str) -> list[str]:
    urls = (url.rstrip(".,;:!?") for url in _URL.findall(text))
    return list(dict.fromkeys(map(public_link, urls)))


def _completed(message: Message, fallback: str) -> Message:
    """A bare diff has only prose, or Debian's DEP-3 fields, to take a subject and author from."""
    body, author = without_passwords(message.body), message.author
    if not author and (field := re.search(r"(?m)^(?:Author|From): *(.+ <.+>) *\n?", body)):
        body, author = body.replace(field[0], "", 1), field[1]
    subject = without_passwords(message.subject)
    if not subject:
        if field := re.search(r"(?m)^(?:Description|Subject): *(.+)\n?", body):
            body, subject = body.replace(field[0], "", 1), field[1]
        else:
            subject, body = _first_sentence(body)
    return Message(subject or fallback, body.strip("\n"), author or UNKNOWN_AUTHOR, message.date)


def _first_sentence(prose: str) -> tuple[str, str]:
    """A subject, and the prose without it if it was a paragraph by itself."""
    first, _, rest = prose.strip().partition("\n\n")
    paragraph = " ".join(re.sub(r"(?m)^#+ ", "", first).split())
    sentence = re.split(r"(?<=[^.\s]{2})\.(?: |$)", paragraph)[0]
    if len(sentence) > _LONGEST_TITLE:
        ends = [m.start() for m in re.finditer(r"[,:;] | \(| -- ", sentence[:_LONGEST_TITLE])]
        whole = [at for at in ends if sentence.count("(", 0, at) == sentence.count(")", 0, at)]
        if whole and whole[-1] >= _LONGEST_TITLE // 4:
            sentence = sentence[: whole[-1]]
    subject = textwrap.shorten(sentence, _LONGEST_TITLE, placeholder="...")
    return subject, rest if subject == paragraph.removesuffix(".") else prose


def _slug(text: str, longest: int = _LONGEST_ID) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    words = " ".join(re.findall("[a-z0-9]+", plain))
    return next(iter(textwrap.wrap(words, longest)), "").replace(" ", "-")
