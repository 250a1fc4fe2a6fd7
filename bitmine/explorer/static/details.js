// The panel of the selected row.

import { createElement, formatCount, renderCell, renderItems } from "./dom.js";

const MAX_RELATED_ITEMS = 12;

function renderPattern(schema, { cells }) {
  const parts = schema.columns.flatMap(({ name, kind }, index) => {
    if (index !== schema.keyColumn && !schema.contextColumns.includes(index)) return [];
    if (kind === "label") return [`${name} `, ...renderItems(cells[index]), ": "];
    return [name === "consequents" ? "→ " : "", ...renderItems(cells[index])];
  });
  return createElement("h2", {}, parts);
}

function renderContingencyTable(headers, counts) {
  const total = counts.reduce((sum, count) => sum + count);
  const renderRow = (header, first, second) =>
    createElement(
      "tr",
      {},
      createElement("th", { scope: "row" }, header),
      [first, second, first + second].map((count) => {
        const title = `${((100 * count) / total).toFixed(1)}% of all rows`;
        return createElement("td", { class: "number", title }, formatCount(count));
      }),
    );
  const columnHeaders = [headers[2], headers[3], "total"].map((header) =>
    createElement("th", { scope: "col", class: "number" }, header),
  );
  return createElement(
    "table",
    { class: "contingency", "aria-label": "Contingency table" },
    createElement("tr", {}, createElement("td"), columnHeaders),
    renderRow(headers[0], counts[0], counts[1]),
    renderRow(headers[1], counts[2], counts[3]),
    renderRow("total", counts[0] + counts[2], counts[1] + counts[3]),
  );
}

function renderSection(title, count, headers, rows) {
  const note = count > rows.length ? `${rows.length} of ${formatCount(count)}` : count || "none";
  const heading = createElement("h3", {}, `${title} `, createElement("small", {}, `(${note})`));
  const table = createElement("table", {}, createElement("tr", {}, headers), rows);
  return createElement("section", { "aria-label": title }, heading, count > 0 ? table : null);
}

function renderRelatedPatterns(schema, title, { count, records }, onSelect) {
  const { x, y } = schema.initialQuery;
  const measures = [...new Set([x, y])].filter((index) => index !== null);
  const headers = [schema.keyColumn, ...measures].map((index) => {
    const { name, kind } = schema.columns[index];
    return createElement("th", { scope: "col", class: kind }, name);
  });
  const rows = records.map(({ row, cells }) => {
    const items = renderItems(cells[schema.keyColumn], MAX_RELATED_ITEMS);
    const button = createElement("button", { class: "link", click: () => onSelect(row) }, items);
    const numbers = measures.map((index) => renderCell(schema.columns[index], cells[index]));
    return createElement("tr", {}, createElement("td", {}, button), numbers);
  });
  return renderSection(title, count, headers, rows);
}

function renderExamples({ title, count, records }) {
  const headers = ["row", "contents"].map((name) => createElement("th", { scope: "col" }, name));
  const rows = records.map(({ key, events, omittedCount }) =>
    createElement(
      "tr",
      {},
      createElement("td", {}, key),
      createElement("td", {}, renderItems(events), omittedCount ? `+${omittedCount} more` : null),
    ),
  );
  return renderSection(title, count, headers, rows);
}

export function renderDetails(schema, details, onSelect) {
  if (!details.record) {
    return [createElement("p", { class: "hint" }, "Select a row or a point to see its details.")];
  }
  return [
    renderPattern(schema, details.record),
    details.contingency && renderContingencyTable(schema.contingencyHeaders, details.contingency),
    renderRelatedPatterns(schema, "More general", details.general, onSelect),
    renderRelatedPatterns(schema, "More specific", details.specific, onSelect),
    ...(details.examples ?? []).map(renderExamples),
  ].filter(Boolean);
}
