// Element construction and formatting. Labels only ever become text nodes, never markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== null));
  return element;
}

/** An attribute whose value is a function is an event listener. Null children are omitted. */
export function createElement(tag, attributes = {}, ...children) {
  return initializeElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  return initializeElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

/** Decode a JSON number, in which null is NaN and the infinities are strings. */
export function decodeNumber(value) {
  return value === null ? Number.NaN : Number(value);
}

export function formatCount(count) {
  return count.toLocaleString("en-US");
}

export function formatNumber(value, isInteger = false) {
  const number = decodeNumber(value);
  if (Number.isNaN(number)) return "";
  if (isInteger || number === 0 || Math.abs(number) >= 1000) {
    return number.toLocaleString("en-US", { maximumFractionDigits: 0 });
  }
  return Math.abs(number) < 1e-4 ? number.toExponential(1) : number.toPrecision(3);
}

/** Return the nodes of an item cell, which is a list of events that are each a list of labels. */
export function renderItems(events, maxItems = Number.POSITIVE_INFINITY) {
  const nodes = [];
  let itemCount = 0;
  for (const event of events) {
    if (nodes.length > 0 && itemCount < maxItems) nodes.push("then ");
    for (const label of event) {
      if (itemCount++ < maxItems) nodes.push(createElement("bdi", { class: "item" }, label), " ");
    }
  }
  if (itemCount > maxItems) nodes.push(`+${formatCount(itemCount - maxItems)} more`);
  return nodes;
}

export function renderCell(column, cell, maxItems) {
  if (column.kind === "number") {
    const attributes = { class: "number", title: cell };
    return createElement("td", attributes, formatNumber(cell, column.isInteger));
  }
  return createElement("td", { class: column.kind }, renderItems(cell, maxItems));
}
