// The entities that a search finds. Before anything is typed, those with the most links.

import { entityLink } from "./address.js";
import { element, heading, muted } from "./elements.js";
import { Panel, get } from "./requests.js";

const LISTED = 30;

export async function searchView(overview) {
  const results = new Panel();
  const update = ({ q = "" }) => results.show(q, () => found(q, overview));
  const about = muted("Choose an entity to see its known links, and those that the model predicts.");
  return { content: [heading("Find an entity"), about, element("section", {}, results.element)], update };
}

async function found(q, overview) {
  const entities = await get("entities", { q, top_k: LISTED });
  if (!entities.length) {
    const nameless = Object.keys(overview.entities).filter((type) => !overview.entities[type].has_names);
    const hint = `The model's config names no column of names for ${nameless.join(", ")}, so only their ids are searched.`;
    return [element("p", { role: "status" }, `No entity has “${q}” in its name or id.`), nameless.length > 0 && muted(hint)];
  }
  const item = (entity) => element("li", {}, entityLink(entity), element("span", { class: "tag" }, entity.type));
  return [
    element("h2", { role: "status" }, q.trim() ? `Matches for “${q}”` : "Entities with the most links"),
    element("ul", { class: "rows results" }, entities.map(item)),
    entities.length === LISTED && muted(`These are the first ${LISTED}. Type more to narrow them down.`),
  ];
}
