"""What a browser and MathJax would make of some HTML."""

from html.parser import HTMLParser

AWKWARD = ["<b>cost_$", "$x^2$", r"\(a\) & \begin{b}"]


class Reading(HTMLParser):
    """`text` is all that shows, and `typeset` holds the parts that MathJax would look at."""

    def __init__(self, html):
        super().__init__()
        self.text, self.typeset, self.tags, self._ignored = "", [], set(), []
        self.feed(html)
        assert not self._ignored, "a tag was left open"

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag != "br":
            self._ignored.append(
                tag == "pre" or "mathjax_ignore" in dict(attributes).get("class", "")
            )

    def handle_endtag(self, tag):
        self._ignored.pop()

    def handle_data(self, data):
        self.text += data
        if not any(self._ignored) and ("$" in data or "\\" in data):
            self.typeset.append(data)


def assert_stays_text(html, names):
    reading = Reading(html)
    assert "b" not in reading.tags
    assert all(name in reading.text for name in names)
    assert not any(name in part for name in AWKWARD for part in reading.typeset)
    assert all(part.count("$") == 2 for part in reading.typeset)
