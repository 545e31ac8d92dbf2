// One entity: its known links beside the predicted ones, why one is predicted, and similar entities.

import { addressOf, changed, entityLink } from "./address.js";
import { count, element, heading, muted } from "./elements.js";
import { explanation } from "./explanation.js";
import { predictionList } from "./predictions.js";
import { optionsOf, showControls } from "./question.js";
import { Panel, get, post } from "./requests.js";

export async function entityView(overview, { type, id = "" }) {
  const entity = await get("entity", { type, id });
  const isPredicted = (query) => overview.pairs[query.pair].predicts.includes(query.side);
  const queries = entity.queries.toSorted((a, b) => isPredicted(b) - isPredicted(a) || b.known - a.known);
  const [known, predicted, why, similar] = [new Panel(), new Panel(), new Panel(), new Panel()];
  const form = element("div", { class: "controls" });
  const section = (title, panel) => element("section", { "aria-label": title }, element("h2", { tabindex: -1 }, title), panel.element);
  const whySection = section("Why the model predicts it", why);

  async function update(state) {
    similar.show(null, () => similarList(entity));
    if (!queries.length) return;
    const query = showControls(form, overview, queries, state, `this ${entity.type}`);
    const asked = { pair: query.pair, relation: query.relation, [opposite(query.side)]: entity.id };
    const body = { ...optionsOf(query, state), ...asked };
    const whyOf = (answer) => addressOf(changed({ pair: query.pair, relation: query.relation, side: query.side, why: answer }));
    known.show(asked, () => knownList(asked));
    const listing = predicted.show(body, async () => {
      if (!isPredicted(query)) return muted("The model was not trained to predict this side.");
      return predictionList(overview, query, await post("predict", body), whyOf);
    });
    whySection.hidden = !state.why;
    const triple = { ...asked, [query.side]: state.why, side: query.side };
    const explaining = why.show(triple, async () => state.why && explanation(overview, triple));
    await listing;
    for (const row of predicted.element.querySelectorAll("li")) row.classList.toggle("chosen", row.dataset.id === state.why);
    if ((await explaining) && state.why) {
      whySection.querySelector("h2").focus({ preventScroll: true });
      whySection.scrollIntoView({ block: "nearest" });
    }
  }

  const cells = Object.entries(entity.cells).filter(([, text]) => text);
  const links = [form, element("div", { class: "beside" }, section("Known links", known), section("Predicted links", predicted)), whySection];
  const content = [
    heading(entity.name || entity.id),
    muted(element("span", { class: "tag" }, entity.type), entity.name && element("bdi", {}, ` ${entity.id}`)),
    element("dl", {}, cells.map(([name, text]) => element("div", {}, element("dt", {}, name), element("dd", { dir: "auto" }, text)))),
    queries.length ? links : muted("No pair has entities of this type."),
    section("Similar entities", similar),
  ];
  return { content, update };
}

function opposite(side) {
  return side === "tail" ? "head" : "tail";
}

async function knownList(asked) {
  const { count: total, entities } = await get("known", { ...asked, top_k: 1000 });
  if (!total) return muted("It has no such link.");
  const list = element("ul", { class: "rows long" }, entities.map((own) => element("li", {}, entityLink(own))));
  return [list, total > entities.length && muted(`These are the first ${count(entities.length)} of ${count(total)}.`)];
}

async function similarList({ type, id }) {
  const entities = await post("similar", { entity: id, type });
  if (!entities.length) return muted("There is no other entity of this type.");
  const item = (own) => element("li", {}, entityLink(own), element("span", { class: "figure" }, own.similarity.toFixed(2)));
  return [element("ol", { class: "rows" }, entities.map(item)), muted("The cosine of their vectors, where 1 is the same direction.")];
}
