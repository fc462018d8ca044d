"""Spell a run's settings as the command that starts it."""

import shlex

from gpusleuth.bisect.option_table import Options, SearchOptions, declared_in
from gpusleuth.spaces.settings import COMMITS, Settings


def of(settings: Settings) -> str:
    """What flags cannot express is left to the file that `--recipe` names."""
    if settings.kind != COMMITS:
        words = [*settings.words, *option_words(settings)]
        return shlex.join(["gpusleuth", "bisect", *words])
    ends = ["--good", settings.good[:12], "--bad", settings.bad[:12]]
    words = ["--repo", settings.repository, *ends, *option_words(settings)]
    return shlex.join(["gpusleuth", "bisect", *words])


def option_words(settings: Settings) -> list[str]:
    """The flags that differ from their defaults. A run that began with commits has more."""
    words = []
    for row in declared_in(SearchOptions if settings.words else Options):
        option = row.option
        value = option.read(settings)
        if not value or value == option.default:
            continue
        if option.words:
            words += [option.flag, option.words[1]]
        elif row.kind is bool:
            words.append(option.flag)
        elif row.kind is tuple:
            for each in value:
                words += [option.flag, each]
        else:
            words += [option.flag, str(value)]
    return words
