// The page's whole state is in the address after the #, so links, reloading and the back button all work.

import { element } from "./elements.js";

export function currentState() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function addressOf(state) {
  return `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value != null && value !== ""))}`;
}

export function goTo(state) {
  location.hash = addressOf(state);
}

// Any change but that of `why` asks another question, to which the explained answer does not belong.
export function changed(changes) {
  return { ...currentState(), why: null, ...changes };
}

export function addressOfEntity({ type, id }) {
  return addressOf({ view: "entity", type, id });
}

export function entityLink(entity) {
  const name = entity.name || entity.id;
  const link = element("a", { href: addressOfEntity(entity), dir: "auto" }, name);
  return element("span", { class: "entity" }, link, name !== entity.id && element("small", { dir: "auto" }, entity.id));
}
