// Sphinx's own weights for a search, except that a title with the whole phrase comes first, and
// the guides come before the reference.
var Scorer = {
  score([page, title, , , score]) {
    const phrase = new URLSearchParams(location.search).get("q").trim().toLowerCase();
    if (page.startsWith("reference/")) return score - 8;
    return title.toLowerCase().includes(phrase) ? score + 10 : score;
  },
  objNameMatch: 11,
  objPartialMatch: 6,
  objPrio: { 0: 15, 1: 5, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
};
