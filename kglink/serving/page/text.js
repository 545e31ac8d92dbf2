// Predictions for a new entity, of which only a text is known. The server forgets it afterwards.

import { changed, goTo } from "./address.js";
import { choice, element, field, heading, muted } from "./elements.js";
import { predictionList } from "./predictions.js";
import { optionsOf, showControls } from "./question.js";
import { Panel, post } from "./requests.js";

export async function textView(overview) {
  const title = heading("Try a new text");
  const types = Object.keys(overview.entities).filter((type) => overview.entities[type].takes_text && queriesOf(overview, type).length);
  if (!types.length) return { content: [title, muted("This model reads no text, so it knows only the entities of its graph.")] };

  const text = element("textarea", { rows: 3, required: true, dir: "auto", maxlength: overview.limits.text_characters });
  const toType = (type) => goTo({ view: "text", type, text: text.value });
  const typeChoice = choice(types.map((type) => [type, type]), null, toType);
  const onsubmit = (event) => {
    event.preventDefault();
    goTo(changed({ text: text.value }));
  };
  const [controls, predicted] = [element("div", { class: "controls" }), new Panel()];
  let shownText;

  function update(state) {
    const type = (typeChoice.value = types.includes(state.type) ? state.type : types[0]);
    if (state.text !== shownText) text.value = (shownText = state.text) ?? "";
    const query = showControls(controls, overview, queriesOf(overview, type), state, `this ${type}`);
    const body = { ...optionsOf(query, state), side: query.side, text: state.text };
    predicted.show(body, async () => {
      if (!state.text) return muted("Write a text, and choose Predict.");
      return predictionList(overview, query, await post("predict", body));
    });
  }

  const content = [
    title,
    muted("Describe an entity that is not in the graph. Nothing is stored."),
    element("form", { class: "controls", onsubmit }, field("Type", typeChoice), field("Text", text), element("button", { class: "main" }, "Predict")),
    controls,
    element("section", { "aria-label": "Predicted links" }, element("h2", {}, "Predicted links"), predicted.element),
  ];
  return { content, update };
}

function queriesOf(overview, type) {
  return Object.entries(overview.pairs).flatMap(([name, pair]) =>
    pair.predicts
      .filter((side) => pair[side === "tail" ? "head" : "tail"] === type)
      .flatMap((side) => pair.relations.map((relation) => ({ pair: name, relation, side }))),
  );
}
