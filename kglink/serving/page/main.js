// Shows the view that the address names. A view is made once, and then told of each change of the state.

import { addressOf, currentState } from "./address.js";
import { entityView } from "./entity.js";
import { overviewView } from "./overview.js";
import { Panel, get } from "./requests.js";
import { searchView } from "./search.js";
import { textView } from "./text.js";

const VIEWS = new Map(Object.entries({ entity: entityView, text: textView, overview: overviewView }));
const TYPING_PAUSE = 150; // Milliseconds.
const words = document.getElementById("words");
const page = new Panel();
let view, typing, shownKey, searched;

async function render() {
  const state = currentState();
  const makeView = VIEWS.get(state.view) ?? searchView;
  const key = JSON.stringify(makeView === entityView ? [state.type, state.id] : VIEWS.has(state.view) && state.view);
  if (makeView !== searchView || document.activeElement !== words || !typing) words.value = state.q ?? "";
  if (key === shownKey) return (searched = view?.update?.(state));
  const isFirst = shownKey === undefined;
  [shownKey, view] = [key, null];
  const isShown = await page.show(key, async () => {
    const made = await makeView(await get("overview"), state);
    if (key === shownKey) {
      view = made;
      searched = view.update?.(currentState());
    }
    return made.content;
  });
  if (isShown && !isFirst && !(makeView === searchView && document.activeElement === words)) {
    page.element.querySelector("h1")?.focus();
    scrollTo(0, 0);
  }
}

// A search is one step of the history, however many letters it takes.
async function search() {
  clearTimeout(typing);
  const isSearching = "q" in currentState();
  history[isSearching ? "replaceState" : "pushState"](null, "", addressOf({ q: words.value }));
  await render();
  await searched;
  typing = null;
}

function results() {
  return [...page.element.querySelectorAll(".results a")];
}

words.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_PAUSE);
});

document.getElementById("search").addEventListener("submit", async (event) => {
  event.preventDefault();
  await search();
  if (words.value.trim()) results()[0]?.click();
});

document.addEventListener("keydown", (event) => {
  const stops = [words, ...results()];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const next = step && stops.includes(event.target) && stops[stops.indexOf(event.target) + step];
  const isTyping = event.target.matches("input, textarea, select");
  if (next || (event.key === "/" && !isTyping)) {
    event.preventDefault();
    (next || words).focus();
  }
});

addEventListener("hashchange", () => {
  clearTimeout(typing);
  typing = null;
  render();
});
document.getElementById("main").replaceChildren(page.element);
render();
