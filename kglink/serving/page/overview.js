// The schema, and the metrics of training beside those of the baselines.

import { count, element, heading, muted, table } from "./elements.js";

const METRICS = { mrr: "MRR", "hits@1": "Hits@1", "hits@10": "Hits@10" };
const SPLITS = { test: "test", valid: "validation" };
const LISTED_RELATIONS = 12;
const MEANING =
  "These links were held out from training. Hits@10 is the share of them that come among the first ten answers, and MRR is " +
  "the mean of 1 / rank. Higher is better. A baseline is a simple rule that the model should beat.";

export async function overviewView({ entities, pairs, metrics }) {
  const section = (title, ...content) => element("section", { "aria-label": title }, element("h2", {}, title), content);
  const types = Object.entries(entities).map(([type, own]) => [type, count(own.count), own.takes_text ? "yes" : "no"]);
  const links = Object.entries(pairs).map(([name, { head, tail, relations, triples }]) => [
    name,
    `${head} → ${tail}`,
    listed(relations),
    ...["train", "valid", "test", "added"].map((part) => count(triples[part])),
  ]);
  const measured = Object.entries(SPLITS).filter(([split]) => metrics[split]);
  const results = measured.map(([split, name]) => [
    element("h3", {}, `On ${count(metrics[split].queries)} ${name} questions`),
    table(`Metrics on ${name}`, ["", ...Object.values(METRICS)], metricRows(metrics[split])),
  ]);
  const content = [
    heading("Overview"),
    section("How good the model is", measured.length ? [muted(MEANING), results] : muted("No links were held out, so nothing was measured.")),
    section("Entity types", table("Entity types", ["type", "entities", "reads new text"], types)),
    section("Pairs", table("Pairs", ["pair", "from → to", "relations", "training", "validation", "test", "added"], links)),
  ];
  return { content };
}

function listed(relations) {
  if (relations.length <= LISTED_RELATIONS) return relations.join(", ");
  return element("details", {}, element("summary", {}, `${count(relations.length)} relations`), relations.join(", "));
}

function metricRows(own) {
  const baselines = Object.entries(own.baselines ?? { popularity: own.popularity });
  const byPair = Object.entries(own.by_pair ?? {});
  const parts = [
    [element("strong", {}, "the model"), own],
    ...(own.first_stage ? [["its first stage alone", own.first_stage]] : []),
    ...baselines.map(([name, values]) => [`${name.replaceAll("_", " ")} baseline`, values]),
    ...(byPair.length > 1 ? byPair.map(([name, values]) => [`the model on ${name}`, values]) : []),
  ];
  return parts.map(([name, values]) => [name, ...Object.keys(METRICS).map((key) => values?.[key]?.toFixed(3))]);
}
