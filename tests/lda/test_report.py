import json
import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from scipy.spatial.distance import pdist

import credo
from credo.lda import quoting
from credo.lda.layout import circles
from credo.lda.report import PALETTE
from tests.browser import illegible, opened
from tests.lda.corpora import five_topics, themed_texts

MARKUP = '<script>alert(1)</script><img src="x" onerror="alert(2)"> {{ 7 }} &amp;'


def data_of(path):
    return json.loads(
        re.search('type="application/json">(.*?)</script>', path.read_text("utf-8"))[1]
    )


def test_a_reader_finds_words_and_whole_documents_and_the_way_back(tmp_path):
    texts = [f"{MARKUP} 🚀 {text}\n{'so and so ' * 90}end" for text in themed_texts()]
    texts[7] += " Drought"
    table = {"body": texts, "id": [f"<i>{row}</i>" for row in range(60)]}
    rules = {"keep_words": ["drought"], "stop_words": ["alert", "img", "src", "onerror", "end"]}
    model = credo.topics(table, 3, text="body", label="id", rng=0, **rules)
    model.report(tmp_path / "topics.html", model.stability(1))
    with opened(tmp_path / "topics.html") as page:
        shown = page.locator("section:visible")
        for topic, control in ((1, "#map .t1"), (2, "#topics .t2 a"), (0, "#topics .t0 a")):
            page.click(control)
            assert page.url.endswith(f"#topic-{topic}")
            words, rows = model.top_words(12)[topic], model.top_documents(20)[topic]
            assert shown.locator(".words a").all_inner_texts() == words
            assert len(rows) > 15
            assert shown.locator("article bdi").all_inner_texts() == [f"<i>{r}</i>" for r in rows]
            marked = shown.locator(f"article:first-of-type .text .t{topic}").all_inner_texts()
            assert marked == re.findall("(?<=he )[a-z]+", texts[rows[0]])

        last = shown.locator("article .about a").nth(-2)
        last.scroll_into_view_if_needed()
        place = page.evaluate("scrollY")
        last.click()
        assert shown.locator(".text").inner_text() == texts[rows[-1]]
        assert page.locator("main img, main script:not([type]), main i").count() == 0
        word = shown.locator(".text a").first.inner_text()
        shown.locator(".text a").first.click()
        assert shown.locator("h2").inner_text() == word
        page.go_back()
        page.go_back()
        page.wait_for_function(f"() => scrollY === {place} && scrollY > 1000")
        assert page.locator(":focus").inner_text() == f"<i>{rows[-1]}</i>"

        page.locator("#search").press_sequentially("DROU")
        assert shown.locator(".others a").all_inner_texts() == ["drought"]
        page.locator("#search").press_sequentially("GHT")
        page.reload()
        assert "use it 1 time." in shown.inner_text()
        assert shown.locator(".chip").first.inner_text() == str(model.doc_topic[7].argmax())
        assert shown.locator("article bdi, article b").all_inner_texts() == ["<i>7</i>", "Drought"]
        page.go_back()
        assert page.url.endswith("#topic-0")
        page.fill("#search", "<img src=")
        assert "not a word of the vocabulary" in shown.inner_text()
        assert shown.locator("article").count() == 40

        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(page.url.partition("#")[0] + "#word-%")
        page.click("#home")
        page.focus("#search")
        for key in ("Tab", "Tab", "Enter", "Tab"):
            page.keyboard.press(key)
        assert page.locator(":focus").inner_text() == model.top_words()[1][0]
        page.keyboard.press("End")
        expect(page.locator("#home")).to_be_in_viewport()


def test_awkward_words_and_many_topics_stay_legible(tmp_path):
    rng = np.random.default_rng(0)
    stems = [
        "Donaudampfschifffahrtsgesellschaftskapitänswitwenrente",
        "气候变化",
        "الاستثمارات",
        "w",
    ]
    themes = [[f"{stems[t % 4]}{t}x{w}" for w in range(6)] for t in range(24)]
    table = {
        "body": [rng.choice(themes[row % 24] + themes[row % 4], 20).tolist() for row in range(96)],
        "id": [f"folder/{'a_long_name_' * 9}{row}.txt" for row in range(96)],
        "تاريخ_the_day_on_which_it_was_published": [f"2025-{1 + r % 12:02}-15" for r in range(96)],
    }
    model = credo.topics(table, 24, text="body", label="id", rng=0)
    model.report(tmp_path / "topics.html", np.ones(24), documents=2)
    with opened(tmp_path / "topics.html") as page:
        assert not illegible(page)
        row = model.top_documents()[0][0]
        for view in ("topic-0", f"word-{themes[0][0]}", f"document-{row}"):
            page.goto(f"{page.url.partition('#')[0]}#{view}")
            assert page.locator("section:visible").count() == 1
            assert not illegible(page)
        page.add_style_tag(
            content="h2 { font-size: 9px; color: #999 } .text { line-height: 0.3 } "
            ".words { min-width: 900px }"
        )
        found = " ".join(illegible(page))
        assert all(fault in found for fault in ("9.0 px", "faint", "overlaps", "cut off"))


def test_the_colours_of_topics_are_far_apart():
    rgb = np.array([list(bytes.fromhex(colour[1:])) for colour in PALETTE])
    assert pdist(rgb).min() > 30


def test_shares_over_time_come_with_a_date(tmp_path, cli):
    texts = themed_texts()
    months = ["2025-01-20", "2025-02-03", "2025-06-30"] * 20
    frame = pl.DataFrame({"body": texts, "kind": ["a", "b"] * 30, "sent": months})
    model, path = credo.topics(frame, 3, text="body", rng=0), tmp_path / "topics.html"
    model.report(path, period="month")
    pages = path.read_text("utf-8").split("<section")[1:]
    shares = model.shares_by("sent", period="month")
    for row, topic in enumerate(model.doc_topic[:3].argmax(axis=1)):
        day, share = shares[row, "sent"], shares[row, f"topic_{topic}"]
        assert f"highest at {day} ({share:.1%}, over 20 documents)" in pages[topic]
        assert re.search(r'<path d="M0.0 [\d.]+L20.5 [\d.]+M100.0 ', pages[topic])
    frame.write_csv(table := tmp_path / "t.csv")
    options = ["--text", "body", "-k", "3", "--by", "kind", "--documents", "0"]
    assert cli("topics", table, *options, "--report", path).status == 0
    assert "by <bdi>kind</bdi>" in path.read_text("utf-8")
    assert not data_of(path)["documents"]


def test_documents_are_whole_within_the_stated_size(tmp_path, monkeypatch):
    texts = [text * repeats for text, repeats in zip(themed_texts(1), (1, 50, 200), strict=True)]
    model, path = credo.topics(texts, 3, min_documents=1, rng=0), tmp_path / "topics.html"
    for budget, longest in ((quoting.MOST_QUOTED, 20_000), (12_000, 5_000)):
        monkeypatch.setattr(quoting, "MOST_QUOTED", budget)
        model.report(path)
        assert f"whole up to {longest:,} characters" in path.read_text("utf-8")
        data = data_of(path)
        for row, text in enumerate(texts):
            quoted = data["documents"][str(row)]
            assert (quoted["text"], quoted["cut"]) == (text[:longest], len(text) > longest)
    assert data["uses"] == [" ".join(texts).count(word) for word in model.vocabulary]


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
    assert "<b>" not in re.sub(r"<b>[\w ]+</b>", "", page) + model._repr_html_()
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
