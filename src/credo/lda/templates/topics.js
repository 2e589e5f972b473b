"use strict";
// The address names the view: #topic-3, #word-drought or #document-17. So links and Back work.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const topicLinks = [...document.querySelectorAll("#topics a")];
const topicViews = [...document.querySelectorAll("section")];
const OPENING = 320, MOST_LISTED = 40;

function make(tag, attributes, ...children) {
  const element = Object.assign(document.createElement(tag), attributes);
  for (const child of children.flat()) element.append(child);
  return element;
}
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const note = (...parts) => make("p", { className: "muted" }, parts);
const heading = (text) => make("h2", { tabIndex: -1 }, make("bdi", {}, text));
const wordAddress = (word) => `#word-${encodeURIComponent(word)}`;
const topicName = (topic) => `Topic ${topicLinks[topic].textContent.replace(" ", ": ")}`;
const largestFirst = (percents) => Object.entries(percents).sort((a, b) => b[1] - a[1]);

function topicTable(percents) {
  const rows = largestFirst(percents).map(([topic, percent]) => {
    const link = make("a", { className: "topic", href: `#topic-${topic}` });
    link.append(...topicLinks[topic].cloneNode(true).childNodes);
    return make("tr", { className: `t${topic}` },
      make("td", { style: "width: 70%" }, link),
      make("td", { className: "number" }, `${percent}%`),
      make("td", { className: "bar" }, make("div", { style: `width: ${percent}%` })));
  });
  return make("table", { className: "words" }, rows);
}

function* marksOf({ marks = [] }) {
  for (let i = 0, end = 0; i < marks.length; i += 4) {
    const start = end + marks[i];
    end = start + marks[i + 1];
    yield { start, end, word: marks[i + 2], topic: marks[i + 3] };
  }
}

// Colours repeat among many topics, but never within a document.
function colouredTopics({ mix }) {
  const byColour = largestFirst(mix).reverse().map(([topic]) => [topic % data.colours, +topic]);
  return new Set(new Map(byColour).values());
}

// A stretch of a document. Its words are links, which the keyboard reaches through the search.
function passage(source, from, to, found) {
  const coloured = colouredTopics(source), parts = from ? ["…"] : [];
  let at = from;
  for (const { start, end, word, topic } of marksOf(source)) {
    if (start < from) continue;
    if (start >= to) break;
    const text = source.text.slice(start, end);
    const link = make("a", { href: wordAddress(data.vocabulary[word]), tabIndex: -1, title: topicName(topic) },
      start === found ? make("b", {}, text) : text);
    if (coloured.has(topic)) link.className = `t${topic}`;
    parts.push(source.text.slice(at, start), link);
    at = end;
  }
  parts.push(source.text.slice(at, to), Math.max(at, to) < source.text.length ? "…" : "");
  return make("p", { className: "text", dir: "auto" }, parts);
}

function card(row, found = -1) {
  const source = data.documents[row], href = `#document-${row}`, coloured = colouredTopics(source);
  const shares = largestFirst(source.mix).map(([topic, percent]) => make("a",
    { className: `share ${coloured.has(+topic) ? `t${topic}` : ""}`, href: `#topic-${topic}`, tabIndex: -1, title: topicName(topic) },
    `topic ${topic}: ${percent}%`));
  const article = make("article", {},
    make("div", { className: "about" }, make("a", { href }, make("bdi", {}, source.name)), shares));
  if (!source.text) return article;
  const breakAfter = (at) => at + Math.max(source.text.slice(at, at + 30).search(/\s/), 0);
  const from = found > OPENING / 2 ? breakAfter(found - OPENING / 2) : 0, to = breakAfter(from + OPENING);
  article.append(passage(source, from, to, found));
  if (from || to < source.text.length) article.lastChild.append(" ", make("a", { href, tabIndex: -1, className: "more" }, "Read on"));
  return article;
}

function topicView(topic, most = Infinity) {
  const rows = data.examples[topic] ?? [];
  topicViews[topic].querySelector(".documents").replaceChildren(
    rows.length ? make("h3", {}, "Best examples") : note(data.examples.length ? "No document uses this topic. Fewer topics would do." : ""),
    ...rows.slice(0, most).map((row) => card(row)));
  return topicViews[topic];
}

function documentView(row) {
  const source = data.documents[row];
  return make("section", {}, heading(source.name), topicTable(source.mix),
    source.text ? passage(source, 0, source.text.length) : note("This page does not have its text."),
    source.cut ? note(`The document goes on. This page has its first ${count([...source.text].length, "character")}.`) : []);
}

const plain = (word) => word.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "")
  .replaceAll("ı", "i").replaceAll("ß", "ss").replaceAll("’", "'");
const plainWords = data.vocabulary.map(plain);

// Where a document first has a word. Outside the vocabulary, and in scripts without spaces, it is sought as text.
function placeIn(source, word, query) {
  for (const mark of marksOf(source)) if (mark.word === word) return mark.start;
  if (word !== undefined && !/\p{sc=Han}/u.test(query)) return -1;
  return (source.lower ??= source.text.toLowerCase()).indexOf(query.toLowerCase());
}

function wordView(query) {
  const key = plain(query), is = (word) => 2 * (data.vocabulary[word] === query) + (data.vocabulary[word] === query.toLowerCase());
  const alike = [...plainWords.keys()].filter((word) => plainWords[word].includes(key))
    .sort((a, b) => is(b) - is(a) || plainWords[b].startsWith(key) - plainWords[a].startsWith(key) || data.uses[b] - data.uses[a]);
  const word = alike.find((each) => plainWords[each] === key), others = alike.filter((each) => each !== word);
  const view = make("section", {}, heading(word === undefined ? query : data.vocabulary[word]));
  if (word === undefined) view.append(note("This is not a word of the vocabulary, which leaves out stop words and the rarest and commonest words."));
  else if (!data.uses[word]) view.append(note("It is in the vocabulary, but no document uses it."));
  else view.append(note(`The documents use it ${count(data.uses[word], "time")}. These topics account for most of its uses.`), topicTable(data.wordTopics[word]));
  if (others.length) {
    const link = (each) => make("a", { href: wordAddress(data.vocabulary[each]) }, make("bdi", {}, data.vocabulary[each]));
    view.append(make("h3", {}, "Words that contain it"), make("p", { className: "others" }, others.slice(0, MOST_LISTED).map(link)));
    if (others.length > MOST_LISTED) view.append(note(`Type more to narrow down the other ${count(others.length - MOST_LISTED, "word")}.`));
  }
  const quoted = Object.entries(data.documents).filter(([, source]) => source.text);
  const hits = quoted.map(([row, source]) => [row, placeIn(source, word, query)]).filter(([, place]) => place >= 0);
  if (quoted.length) {
    const more = hits.length > MOST_LISTED ? ` Here are the first ${MOST_LISTED}.` : "";
    view.append(make("h3", {}, "Documents"), note(`It is in ${hits.length} of the ${count(quoted.length, "document")} that this page quotes.${more}`),
      ...hits.slice(0, MOST_LISTED).map((hit) => card(...hit)));
  }
  return view;
}

const lastFollowed = new Map(); // The link by which each view was left, where Back puts the focus.

function show() {
  const address = new URLSearchParams(`a=${location.hash.replace(/[+&]/g, encodeURIComponent)}`).get("a");
  const [, kind, name] = address.match(/^#(topic|word|document)-(.+)/s) ?? [];
  document.querySelector("section:not([data-view])")?.remove();
  let view;
  if (kind === "topic" && topicViews[+name]) view = topicView(+name);
  if (kind === "word") view = byId("views").appendChild(wordView(name));
  if (kind === "document" && data.documents[+name]) view = byId("views").appendChild(documentView(+name));
  for (const section of byId("views").children) section.classList.toggle("open", section === view);
  topicLinks.forEach((link, topic) => (link.ariaCurrent = topicViews[topic] === view ? "true" : null));
  document.body.classList.toggle("home", !view);
  if (!view) fitMap();
  return view;
}

function arrive() {
  const view = show(), isNew = !history.state;
  byId("search").value = history.state?.query ?? "";
  if (isNew) history.replaceState({}, "");
  if (isNew) scrollTo(0, Math.min(scrollY, document.querySelector("main").offsetTop));
  const links = [...(view ?? byId("topics")).querySelectorAll("a")];
  const left = !isNew && links.find((link) => link.hash === lastFollowed.get(location.hash));
  (left || view?.querySelector("h2"))?.focus({ preventScroll: true });
}

// A circle has a label only where that fits.
function fitMap() {
  const labels = [...document.querySelectorAll("#map a > *")];
  for (const label of labels) label.hidden = false;
  const fits = labels.map((label) => Math.hypot(label.offsetWidth, label.tagName === "B" ? 12 : 30) <= label.parentNode.offsetWidth);
  labels.forEach((label, i) => (label.hidden = !fits[i]));
}

function search() {
  const query = byId("search").value, word = query.trim().replace(/\s+/g, " ");
  // All the keystrokes of one search are one step of the history.
  history[history.state?.query === undefined ? "pushState" : "replaceState"]({ query }, "", word ? wordAddress(word) : "#");
  show();
  scrollTo(0, Math.min(scrollY, document.querySelector("main").offsetTop));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  lastFollowed.set(location.hash, link.hash);
  if (link.hash !== location.hash) history.pushState(null, "", link.hash || "#");
  arrive();
});
byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && document.querySelector(".open h2")?.focus());
addEventListener("popstate", arrive);
addEventListener("resize", fitMap);
addEventListener("beforeprint", () => topicViews.forEach((view, topic) => view.matches(".open") || topicView(topic, 3)));
arrive();
