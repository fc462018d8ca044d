"""What a file is for, by its path."""

import re

_DOCUMENT = re.compile(
    r"\.(?:md|rst|adoc|rdoc|dox|texi|pdf)$"
    r"|(?:^|/)(?:docs?|documentation|man)/.*\.(?:txt|html?|xml|css|svg|png|jpe?g|gif|[1-9])$"
    r"|(?:^|/)(?:readme|changes|changelog|news|history|licen[cs]e|copying|notice|authors"
    r"|contributors|thanks|todo|faq|codeowners|(?:release.?)?notes)(?:[-_][\w-]+)?(?:\.txt)?$",
    re.IGNORECASE,
)
_TEST = re.compile(
    r"(?:^|/)(?:[\w-]*[_-]|unit)?test(?:s|ing|suite)?/|(?:^|/)test_|[_-](?:unit)?tests?\.\w+$",
    re.IGNORECASE,
)


def is_document(path: str) -> bool:
    return _DOCUMENT.search(path) is not None


def is_test(path: str) -> bool:
    return _TEST.search(path) is not None
