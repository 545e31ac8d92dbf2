// The controls that choose a relation, a side and the candidates, and the request that they stand for.

import { changed, goTo } from "./address.js";
import { choice, element, field } from "./elements.js";

const LENGTHS = ["10", "25", "100", "1000"];

// `queries` are {pair, relation, side}, the most useful first. A state may name a part of one, or none.
export function chosenQuery(queries, state) {
  const fitting = ["pair", "relation", "side"].reduce((left, key) => {
    const narrowed = left.filter((query) => query[key] === state[key]);
    return narrowed.length ? narrowed : left;
  }, queries);
  return fitting[0];
}

export function optionsOf(query, state) {
  const candidates = state.only?.split("\n").filter((line) => line.trim());
  const top_k = Number(LENGTHS.includes(state.top) ? state.top : LENGTHS[0]);
  return { pair: query.pair, relation: query.relation, top_k, candidates: candidates?.length ? candidates : undefined };
}

export function answerType(overview, query) {
  return overview.pairs[query.pair][query.side];
}

// Fills `form` anew, and keeps the keyboard on the control that it was on.
export function showControls(form, overview, queries, state, subject) {
  const query = chosenQuery(queries, state);
  const set = (changes) => goTo(changed({ pair: query.pair, relation: query.relation, side: query.side, ...changes }));
  const keyOf = (own) => JSON.stringify([own.pair, own.relation]);
  const relations = [...new Map(queries.map((own) => [keyOf(own), own])).values()];
  const label = (own) => {
    const isShared = relations.some((other) => other.relation === own.relation && other.pair !== own.pair);
    return isShared ? `${own.relation} (${own.pair})` : own.relation;
  };
  const sides = queries.filter((own) => keyOf(own) === keyOf(query));
  const sideText = (own) => (own.side === "tail" ? `${subject} → which ${answerType(overview, own)}?` : `which ${answerType(overview, own)}? → ${subject}`);

  // A list of candidates is of one type, so it goes when the answers are of another.
  const ask = (next) => {
    const only = answerType(overview, next) === answerType(overview, query) ? state.only : null;
    set({ pair: next.pair, relation: next.relation, side: next.side, only });
  };
  const toRelation = (key) => ask(queries.find((own) => keyOf(own) === key));
  const toSide = (side) => ask(sides.find((own) => own.side === side));
  const only = element("textarea", { rows: 4, dir: "auto" }, state.only ?? "");
  const restricting = element(
    "details",
    { open: Boolean(state.only) },
    element("summary", {}, "Restrict the candidates"),
    field("Candidates, one name or id on each line", only),
    element("button", { type: "button", onclick: () => set({ only: only.value.trim() }) }, "Apply"),
    element("button", { type: "button", onclick: () => set({ only: null }) }, "Allow all"),
  );

  const focusable = () => [...form.querySelectorAll("select, summary, textarea, button")];
  const focused = focusable().indexOf(document.activeElement);
  form.replaceChildren(
    field("Relation", choice(relations.map((own) => [keyOf(own), label(own)]), keyOf(query), toRelation)),
    field("Side", choice(sides.map((own) => [own.side, sideText(own)]), query.side, toSide)),
    field("Answers", choice(LENGTHS.map((length) => [length, length]), state.top, (top) => set({ top }))),
    restricting,
  );
  (restricting.open || focused < 4 ? focusable()[focused] : restricting.firstChild)?.focus();
  return query;
}
