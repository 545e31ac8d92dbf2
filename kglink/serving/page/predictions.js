// A list of predicted links, and the same list as a CSV file.

import { entityLink } from "./address.js";
import { element, muted, percent } from "./elements.js";

const OF_AN_ANSWER = "The probability that this is a missing link, if the question is as likely to have one as not.";
const OF_A_MATCH = "The probability that the two are partners, given that each has at most one.";
const OF_A_SCORE = "This pair had too few validation links for probabilities, so these are scores. Higher is likelier.";

// `whyOf(id)` gives the address of an answer's explanation, if there can be one.
export function predictionList(overview, query, rows, whyOf) {
  if (!rows.length) return muted("No candidate is left.");
  const pair = overview.pairs[query.pair];
  const item = (row) => {
    const answer = { type: pair[query.side], id: row[query.side], name: row[`${query.side}_name`] };
    const label = `Why ${answer.name || answer.id}?`;
    const why = whyOf && element("a", { class: "why", href: whyOf(answer.id), "aria-label": label }, "Why?");
    const onclick = (event) => !event.target.closest("a") && why?.click();
    return element("li", { "data-id": answer.id, class: why && "clickable", onclick }, entityLink(answer), likelihood(row), why);
  };
  const meaning = rows[0].probability === null ? OF_A_SCORE : pair.matches ? OF_A_MATCH : OF_AN_ANSWER;
  const download = element("button", { onclick: () => save(rows) }, "Download CSV");
  return [element("ol", { class: "rows predictions" }, rows.map(item)), muted(meaning), download];
}

function likelihood({ probability, score }) {
  if (probability === null) return element("span", { class: "figure" }, score.toFixed(2));
  const bar = element("meter", { value: probability, "aria-hidden": "true" });
  return [bar, element("span", { class: "figure" }, percent(probability))];
}

// A spreadsheet runs text that begins like a formula, unless an apostrophe leads it.
function cell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
}

function save(rows) {
  const columns = Object.keys(rows[0]).filter((name) => name !== "query");
  const lines = [columns, ...rows.map((row) => columns.map((name) => cell(row[name])))];
  // Excel reads UTF-8 only after a byte order mark.
  const file = new Blob(["\ufeff", ...lines.map((line) => `${line.join(",")}\n`)], { type: "text/csv" });
  const link = element("a", { href: URL.createObjectURL(file), download: "predictions.csv" });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
