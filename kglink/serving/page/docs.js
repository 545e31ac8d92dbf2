// The OpenAPI description as a page, on which each route can be tried.

import { element, field, heading, muted, table } from "./elements.js";
import { Panel, Refusal, get, send } from "./requests.js";

const page = new Panel();
document.getElementById("main").replaceChildren(page.element);
page.show(null, async () => {
  const description = await get("openapi.json");
  const named = (schema) => (schema.$ref ? description.components.schemas[schema.$ref.split("/").pop()] : schema);
  const routes = Object.entries(description.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => route(method.toUpperCase(), path, operation, named)),
  );
  return [heading("API"), muted(description.info.description), routes];
});

function route(method, path, operation, named) {
  const body = operation.requestBody && named(operation.requestBody.content["application/json"].schema);
  const inputs = body
    ? Object.entries(body.properties).map(([name, schema]) => ({ name, schema, required: body.required?.includes(name) }))
    : (operation.parameters ?? []);
  const rows = inputs.map(({ name, schema, required }) => [
    element("code", {}, name),
    kindOf(schema, named),
    required ? "required" : schema.default == null ? "" : JSON.stringify(schema.default),
    schema.description,
  ]);
  return element(
    "section",
    { "aria-label": `${method} ${path}` },
    element("h2", {}, element("code", {}, `${method} ${path}`)),
    element("p", {}, `${operation.summary}. `, body?.description),
    rows.length > 0 && table("Inputs", ["name", "type", "default", "meaning"], rows),
    muted(`It returns ${kindOf(operation.responses[200].content["application/json"].schema, named)}.`),
    trial(path.slice(1), Boolean(body), inputs),
  );
}

function kindOf(given, named) {
  const schema = named(given);
  const inner = (own) => kindOf(own, named);
  if (schema.anyOf) return schema.anyOf.filter((own) => own.type !== "null").map(inner).join(" or ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" or ");
  if (schema.items) return `a list of ${schema.maxItems ? `up to ${schema.maxItems} ` : ""}${inner(schema.items)}`;
  if (schema.properties) return `{${Object.keys(schema.properties).join(", ")}}`;
  return schema.maximum ? `${schema.type} from ${schema.minimum} to ${schema.maximum}` : schema.type;
}

function trial(route, hasBody, inputs) {
  const needed = inputs.filter(({ name, required }) => required || name === "head" || name === "q").map(({ name }) => name);
  const blanks = Object.fromEntries(needed.map((name) => [name, name === "triples" ? [["", "", ""]] : ""]));
  const input = element("textarea", { rows: 2, spellcheck: "false" }, hasBody ? JSON.stringify(blanks) : `${new URLSearchParams(blanks)}`);
  const reply = new Panel();
  const ask = async () => {
    const response = await (hasBody ? send(route, input.value) : send(`${route}?${input.value}`));
    if (response.status === 401) throw new Refusal(401, "");
    return element("pre", { tabindex: 0 }, `Status ${response.status}\n${JSON.stringify(await response.json(), null, 2)}`);
  };
  const button = element("button", { onclick: (event) => reply.show(event.timeStamp, ask) }, "Send");
  return element("details", {}, element("summary", {}, "Try it"), field(hasBody ? "Body" : "Parameters", input), button, reply.element);
}
