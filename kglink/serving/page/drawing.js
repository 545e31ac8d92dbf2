// Paths as a small graph. The two ends are tall boxes, and each path is a row between them, so no labels collide.

import { addressOfEntity } from "./address.js";
import { element, shape } from "./elements.js";

const [BOX, GAP, ROW, HEIGHT, LINE] = [150, 120, 58, 42, 15];
const [BOX_LETTERS, LETTER_WIDTH] = [20, 6.5];

// A path is a list of {relation, isForward, to}. The predicted link is the dashed first row.
export function drawPaths(head, relation, tail, paths) {
  const rows = [[{ relation, isForward: true, to: tail }], ...paths];
  const longest = Math.max(2, ...rows.map((steps) => steps.length));
  const [width, height] = [longest * (BOX + GAP) + BOX, rows.length * ROW];
  const parts = rows.map((steps, row) => {
    const [y, stride] = [(row + 0.5) * ROW, (width - BOX) / steps.length];
    return steps.map((step, n) => [
      arrow(n * stride + BOX, (n + 1) * stride, y, step, row === 0),
      n < steps.length - 1 && box(step.to, (n + 1) * stride, y, HEIGHT, "node"),
    ]);
  });
  const ends = [box(head, 0, height / 2, height - 12, "node end"), box(tail, width - BOX, height / 2, height - 12, "node end")];
  const label = `Paths from ${head.name} to ${tail.name}`;
  const drawing = shape("svg", { viewBox: `-2 0 ${width + 4} ${height}`, width, role: "group", "aria-label": label }, parts, ends);
  drawing.style.minWidth = `${0.8 * width}px`; // Any smaller it could not be read, so it then scrolls.
  return element("div", { class: "scrolls" }, drawing);
}

function arrow(left, right, y, { relation, isForward }, isPredicted) {
  const [tip, back] = isForward ? [right - 2, right - 11] : [left + 2, left + 11];
  const text = shortened(isPredicted ? `${relation} (predicted)` : relation, (right - left - 12) / LETTER_WIDTH);
  return shape(
    "g",
    { class: isPredicted ? "link predicted" : "link" },
    shape("title", {}, relation),
    shape("line", { x1: left + 3, x2: right - 3, y1: y, y2: y }),
    shape("polygon", { points: `${tip},${y} ${back},${y - 5} ${back},${y + 5}` }),
    shape("text", { x: (left + right) / 2, y: y - 8 }, text),
  );
}

function box(entity, x, middle, height, kind) {
  const lines = wrapped(entity.name, Math.min(Math.floor((height - 8) / LINE), 4));
  const top = middle - ((lines.length - 1) * LINE) / 2 + 4;
  return shape(
    "a",
    { class: kind, href: addressOfEntity(entity), "aria-label": entity.name },
    shape("title", {}, entity.name),
    shape("rect", { x, y: middle - height / 2, width: BOX, height, rx: 8 }),
    lines.map((line, n) => shape("text", { x: x + BOX / 2, y: top + n * LINE }, line)),
  );
}

function shortened(text, most) {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

// A line ends after a space or a sign if it can.
function wrapped(text, mostLines) {
  const lines = text.match(new RegExp(`.{1,${BOX_LETTERS}}$|.{5,${BOX_LETTERS - 1}}[ ._/-]|.{1,${BOX_LETTERS}}`, "gsu"));
  return [...lines.slice(0, mostLines - 1), shortened(lines.slice(mostLines - 1).join(""), BOX_LETTERS)].filter(Boolean);
}
