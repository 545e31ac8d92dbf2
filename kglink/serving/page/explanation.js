// Why a link is predicted: the paths between its two entities, drawn and in words, and the other evidence.

import { addressOfEntity } from "./address.js";
import { drawPaths } from "./drawing.js";
import { element, muted, percent, table } from "./elements.js";
import { post } from "./requests.js";

const PATHS = 5;

export async function explanation(overview, triple) {
  const found = await post("explain", { ...triple, paths: PATHS });
  const end = (side) => ({ type: overview.pairs[found.pair][side], id: found[side], name: found[`${side}_name`] || found[side] });
  const [head, tail] = [end("head"), end("tail")];
  const list = (title, items) => items.length > 0 && [element("h3", {}, title), element("ul", { class: "reasons" }, items)];
  const item = (chain, remark) => element("li", {}, linksOf(chain).map(inWords), element("small", {}, remark));
  const terms = Object.entries(found.terms).map(([name, value]) => [name.replaceAll("_", " "), value.toFixed(3)]);
  return [
    drawPaths(head, found.relation, tail, found.paths.map((path) => stepsOf(head, linksOf(path)))),
    !found.paths.length && muted("No short path joins the two, so the prediction rests on what the model has learned of each."),
    list("Paths", found.paths.map((path) => item(path, `Such a path comes with the link in ${percent(path.confidence)} of cases.`))),
    list("Known answers that resemble it", found.similar_answers.map((own) => item(own, `Similarity ${own.similarity.toFixed(2)}`))),
    list("Other evidence", found.reasons.map((reason) => item(reason, reason.text))),
    element("details", {}, element("summary", {}, `What makes up its score of ${found.score.toFixed(3)}`), table("Terms", ["part", "adds"], terms)),
  ];
}

function linksOf({ links, names, types }) {
  return links.map(([head, relation, tail], n) => ({
    head: { type: types[n][0], id: head, name: names[n][0] },
    relation,
    tail: { type: types[n][1], id: tail, name: names[n][2] },
  }));
}

// Links are in their stored direction, so a path may follow one backwards.
function stepsOf(start, links) {
  let at = start;
  return links.map(({ head, relation, tail }) => {
    const isForward = head.id === at.id && head.type === at.type;
    at = isForward ? tail : head;
    return { relation, isForward, to: at };
  });
}

function inWords({ head, relation, tail }) {
  const link = (entity) => element("a", { href: addressOfEntity(entity), dir: "auto" }, entity.name);
  return element("div", {}, link(head), " ", element("em", { dir: "auto" }, relation), " ", link(tail));
}
