// Asking the server, and the parts of the page that wait for it.

import { element, field, present } from "./elements.js";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function send(address, body) {
  const token = sessionStorage.getItem("token");
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  return fetch(address, { method: body === undefined ? "GET" : "POST", headers, body }).catch(() => {
    throw new Refusal(0, "The server cannot be reached.");
  });
}

async function answerOf(sent) {
  const response = await sent;
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new Refusal(response.status, answer?.detail ?? `The server answered with status ${response.status}.`);
}

export function get(route, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return answerOf(send(`${route}?${new URLSearchParams(given)}`));
}

export function post(route, body) {
  return answerOf(send(route, JSON.stringify(body)));
}

export function tokenForm(afterwards) {
  const input = element("input", { type: "password", required: true, pattern: "[!-~]+", autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value);
    afterwards();
  };
  return element("form", { class: "controls", onsubmit }, field("Token", input), element("button", {}, "Use the token"));
}

// A part of the page that is loading, has failed, or shows its content. A late answer to an old request is dropped.
export class Panel {
  element = element("div");
  #key;
  #turn = 0;

  // It does nothing while `key` stays the same. It resolves to true once the content is there.
  async show(key, load) {
    if (JSON.stringify(key) === this.#key) return false;
    this.#key = JSON.stringify(key);
    const turn = ++this.#turn;
    this.element.setAttribute("aria-busy", "true");
    this.element.replaceChildren(element("p", { class: "muted loading", role: "status" }, "Loading…"));
    const content = await load().catch((error) => this.#failure(error, key, load));
    if (turn !== this.#turn) return false;
    this.element.removeAttribute("aria-busy");
    this.element.replaceChildren(...present(content));
    return true;
  }

  #failure(error, key, load) {
    const again = () => {
      this.#key = undefined;
      this.show(key, load);
    };
    if (!(error instanceof Refusal)) console.error(error);
    if (error.status === 401) {
      const text = sessionStorage.getItem("token") ? "That token is not the server's." : "This server needs its token.";
      return [element("p", { role: "alert" }, text), tokenForm(again)];
    }
    const mayPass = !(error.status >= 400 && error.status < 500);
    const retry = mayPass && element("button", { onclick: again }, "Try again");
    return element("div", { class: "error", role: "alert" }, element("p", {}, error.message), retry);
  }
}
