import numpy as np
import pytest
from scipy.spatial.distance import pdist

import credo
from credo.lda.layout import circles
from tests.browser import opened
from tests.lda.corpora import five_topics, themed_texts

MARKUP = '<script>alert(1)</script><img src="x" onerror="alert(2)"> {{ 7 }} &amp;'


def test_the_report_works_in_a_browser_and_keeps_markup_as_text(tmp_path):
    texts = [f"{MARKUP} {text}" for text in themed_texts()]
    table = {"body": texts, "id": [f"<i>{row}</i>" for row in range(60)]}
    noise = ["script", "alert", "img", "src", "onerror"]
    model = credo.topics(table, 3, text="body", label="id", stop_words=noise, rng=0)
    model.report(tmp_path / "topics.html", model.stability(1))
    with opened(tmp_path / "topics.html") as page:
        for topic, control in ((2, "#topics tr.t2"), (1, "#map .t1"), (0, "#topics .t0 button")):
            page.click(control)
            shown = page.locator("#details section:visible")
            assert shown.get_attribute("id") == f"topic-{topic}"
            assert page.locator("#map .open").get_attribute("data-topic") == str(topic)
            words = model.top_words()[topic]
            assert shown.locator(".words td:first-child").all_inner_texts() == words
            rows = model.top_documents()[topic]
            assert shown.locator("article p").all_inner_texts() == [texts[row] for row in rows]
            assert shown.locator("article bdi").first.inner_text() == f"<i>{rows[0]}</i>"
            marked = shown.locator(f"mark.t{topic}").all_inner_texts()
            assert len(marked) == 36
            assert set(marked) <= set(words)
        colours = page.eval_on_selector_all(
            "mark", "marks => marks.map(mark => getComputedStyle(mark).backgroundColor)"
        )
        assert len(set(colours)) == 3
        assert page.locator("main img, main script, main i").count() == 0
        page.set_viewport_size({"width": 420, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 420


@pytest.mark.parametrize(
    ("source", "k"),
    [([["<b>", "$x$", "\x1b[2J"], []], 1), ([["<b>"]], 2), (five_topics()[0][:20], 40)],
)
def test_any_model_can_be_shown(source, k, tmp_path):
    model = credo.topics(source, k, rng=0)
    model.report(tmp_path / "topics.html")
    model.plot([0]).canvas.draw()
    page = (tmp_path / "topics.html").read_text(encoding="utf-8")
    assert page.count("<section") == k
    for shown in (page.partition("How to read")[0], model._repr_html_()):
        assert "<b>" not in shown
    assert "\x1b" not in page + str(model)


def test_words_rank_by_how_distinctive_they_are():
    texts = [f"{text} {'common ' * 2}" for text in themed_texts(60)]
    model = credo.topics(texts, 3, rng=0)
    assert {model.vocabulary[column] for column in model.topic_word.argmax(axis=1)} == {"common"}
    assert all("common" not in words[:5] for words in model.top_words())


def test_the_map_keeps_like_topics_close_and_circles_apart():
    rng = np.random.default_rng(0)
    families = np.repeat(np.arange(4), 5)
    topics = rng.dirichlet(np.full(500, 0.1), 4)[families] + rng.dirichlet(np.full(500, 0.1), 20)
    centres, radii = circles(topics / 2, np.full(20, 0.05))
    gaps, related = pdist(centres), pdist(families[:, None]) == 0
    assert gaps[related].mean() < gaps[~related].mean() / 2
    assert gaps.min() >= 2 * radii[0]
    assert np.abs(centres - 0.5).max() <= 0.5 - radii[0]
