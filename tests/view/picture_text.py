"""Labels that try to be markup, and ways to read what a picture says."""

import re
from xml.etree import ElementTree

AWKWARD = [
    "a<b & c", 'w{1}|"q"', "back\\N", "σ₁", "$x_1$", "</script>", "&lt;b&gt;", "end\\", "]]>",
    "<!--", "50% #1 ^~",
]  # fmt: skip
SVG = "{http://www.w3.org/2000/svg}"


def texts(element):
    return [text.text.strip() for text in element.iter(SVG + "text")]


def parts(picture, kind):
    """The lines of text in each "node", "edge" or "cluster" of a picture's SVG."""
    groups = ElementTree.fromstring(picture.svg).iter(SVG + "g")
    chosen = [g for g in groups if kind in g.get("class", "").split()]
    return [texts(g) for g in sorted(chosen, key=lambda g: (len(g.get("id")), g.get("id")))]


def cards(picture):
    """Each card's text, on one line."""
    return [" ".join(filter(None, lines)) for lines in parts(picture, "node")]


def card(picture, name):
    (found,) = [text for text in cards(picture) if text.startswith(name + " ")]
    return found


def words(picture):
    return " ".join(texts(ElementTree.fromstring(picture.svg)))


def arrows(picture):
    return re.findall(r"(\w+) -> (\w+)", picture.source)
