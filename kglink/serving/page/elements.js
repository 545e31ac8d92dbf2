// Everything on the page is made here. A string becomes a text node, so users' text is never read as markup.

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) made.setAttribute(name, value === true ? "" : value);
  }
  made.append(...present(children));
  return made;
}

export function present(children) {
  return [children].flat(Infinity).filter((child) => child !== false && child != null);
}

export function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function muted(...text) {
  return element("p", { class: "muted" }, text);
}

export function heading(text) {
  document.title = `${text} · kglink`;
  return element("h1", { tabindex: -1, dir: "auto" }, text);
}

export function field(label, control) {
  control.setAttribute("aria-label", label);
  return element("label", {}, element("span", {}, label), control);
}

// `options` are [value, text].
export function choice(options, chosen, onChoice) {
  const listed = options.map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  return element("select", { onchange: (event) => onChoice(event.target.value) }, listed);
}

export function table(label, columns, rows) {
  const head = element("tr", {}, columns.map((name) => element("th", { scope: "col" }, name)));
  const body = rows.map((cells) => element("tr", {}, cells.map((cell) => element("td", {}, cell))));
  const whole = element("table", { "aria-label": label }, element("thead", {}, head), element("tbody", {}, body));
  return element("div", { class: "scrolls", tabindex: 0 }, whole);
}

export function count(number) {
  return number.toLocaleString("en");
}

export function percent(share) {
  if (share > 0 && share < 0.001) return "< 0.1%";
  return share < 1 && share > 0.999 ? "> 99.9%" : `${(100 * share).toFixed(1)}%`;
}
