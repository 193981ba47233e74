// The search page. MiniSearch ranks the sections that website/search.py lists, and each page is
// shown once, by its best section.
import MiniSearch from "minisearch";

const [BEFORE, AFTER] = [12, 26]; // Words quoted around a match.

/** Just enough that "resume" finds "resuming", and "importance" does not find "import". */
const stem = (word) =>
  word
    .toLowerCase()
    .replace(/(?<=.{3})ies$/, "y")
    .replace(/(?<=.{4})(ing|ed|es|e)$|(?<=.{2}[^s])s$/, "");
const wordsOf = (text) => text.match(/[\p{L}\p{N}]+/gu) ?? [];
const phraseOf = (text) => ` ${wordsOf(text).map(stem).join(" ")} `;

/** How much more a section counts for having the query's words together, and in what place. */
function closeness({ heading, terms = [], text, code }, query) {
  const phrase = phraseOf(query);
  const named = [heading, heading.split(".").at(-1)].map(phraseOf);
  // A function is what its exact name asks for, and is otherwise less wanted than the prose.
  if (code && [heading, heading.split(".").at(-1)].includes(query) && /_|.[A-Z]/.test(query))
    return 100;
  const has = (each) => phraseOf(each).includes(phrase);
  if (has(heading) && terms.some(has)) return 60;
  if (terms.some((term) => phraseOf(term) === phrase)) return 30;
  const weight = code ? 0.3 : 1;
  if (named.includes(phrase)) return 12 * weight;
  if ([heading, ...terms].some(has)) return 6 * weight;
  return (has(text) ? 2 : 0.5) * weight;
}

function search(sections, query) {
  const fields = ["heading", "terms", "text", "code"];
  const index = new MiniSearch({ fields, tokenize: wordsOf, processTerm: stem });
  index.addAll(sections.map((section, id) => ({ ...section, id })));
  const options = {
    boost: { heading: 3, terms: 3, code: 0.3 },
    boostDocument: (id) => closeness(sections[id], query),
    combineWith: "AND",
  };
  let found = index.search(query, options);
  if (!found.length) found = index.search(query, { ...options, prefix: true, fuzzy: 0.2 });
  const ranked = found.map(({ id }) => sections[id]);
  return ranked.filter((one, at) => at === ranked.findIndex((other) => other.page === one.page));
}

/** The words around the query, or around the first of its words, or else the first few. */
function excerpt(text, query) {
  const places = [query.toLowerCase(), ...wordsOf(query).map(stem)].map((sought) =>
    text.toLowerCase().indexOf(sought),
  );
  const place = places.find((found) => found >= 0) ?? 0;
  const [words, at] = [text.split(" "), text.slice(0, place).split(" ").length - 1];
  const [start, end] = [Math.max(at - BEFORE, 0), at + AFTER];
  return `${start ? "… " : ""}${words.slice(start, end).join(" ")}${end < words.length ? " …" : ""}`;
}

const query = new URLSearchParams(location.search).get("q")?.trim() ?? "";
const results = search(window.SECTIONS, query);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
for (const { page, anchor, title, heading, text } of results) {
  const [href, textContent] = anchor
    ? [`${page}#${anchor}`, `${title} › ${heading}`]
    : [page, title];
  const item = document.querySelector("ul.search").appendChild(make("li"));
  item.append(make("a", { href, textContent }));
  item.append(make("p", { className: "context", textContent: excerpt(text, query) }));
}
document.querySelector(".sidebar-search").value = query;
document.querySelector(".found").textContent = query
  ? `Pages with “${query}”: ${results.length}`
  : "Type what you are looking for in the box.";
