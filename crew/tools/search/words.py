"""From the words of a question to the ways in which code spells them."""

import re

MAX_WORDS = 10
_STOP_WORDS = (
    "a about all an and any are as at be by can code codebase defined do does done file files find for from function "
    "get gets handled happen happens has have how i if implemented in into is it its logic me of on or our repo show "
    "that the their there this to used we what when where which who why will with"
)
_SYNONYMS = (
    "config setting option|authen auth login signin|author auth permis|databa db sql|delet remov|error except fail"
    "|creat make|initia init setup|retry backoff attemp|timeou deadli|valid verif check|direct folder dir|messag msg"
    "|enviro env|argume args param|passwo passwd|sav stor persis|limit max|start launch spawn|stop shutdo termin"
)


def stems(query: str) -> dict[str, tuple[str, float]]:
    """Each beginning of a word to look for, with the query's word that it stands for, and how surely."""
    parts = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", query[:500]).lower())
    words = [word for word in dict.fromkeys(parts) if len(word) > 1 and word not in _STOP_WORDS.split()][:MAX_WORDS]
    own: dict[str, tuple[str, float]] = {}
    synonyms: dict[str, tuple[str, float]] = {}
    for stem in map(_stem, words):
        own[stem] = (stem, 1.0)
        if stem.endswith("y"):
            own |= dict.fromkeys([stem[:-1] + "ies", stem[:-1] + "ied"], (stem, 1.0))
        for group in map(str.split, _SYNONYMS.split("|")):
            if any(stem == other or (len(other) > 4 and stem.startswith(other)) for other in group):
                synonyms |= dict.fromkeys(group, (stem, 0.4))
    return synonyms | own


def _stem(word: str) -> str:
    """Rough, and at most six letters: `configured` has to find `config`."""
    word = re.sub(r"(?<=..)ie[sd]$", "y", word)
    word = re.sub(r"(?<=.{3})(?:(?<=([bgmnpt]))\1(?:ing|ed)|ing|ed|es|(?<!s)s|e)$|(?<=.{4})(?:ions?|ers?)$", "", word)
    return word[:6]
