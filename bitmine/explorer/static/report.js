// The saved report's model, which evaluates queries in the browser as pattern_table.py does.

import { decodeNumber } from "./dom.js";
import { renderExplorer } from "./explorer.js";

function parseSearchTerms(text) {
  return [...text.toLowerCase().matchAll(/"([^"]*)"|([^,"]+)/g)]
    .map(([, quoted, plain]) => ({ term: quoted ?? plain.trim(), isExact: quoted !== undefined }))
    .filter(({ term }) => term !== "");
}

/** An itemset is a sequence of one event, so this is also the subset test. */
function isSubsequence(events, otherEvents) {
  let matchCount = 0;
  for (const other of otherEvents) {
    if (events[matchCount]?.every((item) => other.includes(item))) matchCount++;
  }
  return matchCount === events.length;
}

class ReportTable {
  constructor({ schema, rowCount, columns, contingency }) {
    Object.assign(this, { schema, columns, contingency });
    this.rows = Array.from({ length: rowCount }, (_, row) => row);
    this.sortKeys = columns.map(({ values, ranks }) =>
      Float64Array.from(values ?? ranks, decodeNumber),
    );
  }

  filterRows({ searches, ranges }) {
    let rows = this.rows;
    for (const [key, text] of Object.entries(searches)) {
      for (const { term, isExact } of parseSearchTerms(text)) {
        const predicates = (key === "any" ? this.schema.patternColumns : [key]).map((index) => {
          const { labels, cells } = this.columns[index];
          const matches = labels
            .map((label) => label.toLowerCase())
            .map((label) => (isExact ? label === term : label.includes(term)));
          return (row) => cells[row].some((event) => event.some((item) => matches[item]));
        });
        rows = rows.filter((row) => predicates.some((predicate) => predicate(row)));
      }
    }
    for (const [index, [minimum, maximum]] of Object.entries(ranges)) {
      const values = this.sortKeys[index];
      if (minimum !== null) rows = rows.filter((row) => values[row] >= minimum);
      if (maximum !== null) rows = rows.filter((row) => values[row] <= maximum);
    }
    return rows;
  }

  sortRows(rows, { sortColumn, isDescending }) {
    if (sortColumn === null) return rows;
    const keys = this.sortKeys[sortColumn];
    const sign = isDescending ? -1 : 1;
    return rows.toSorted(
      (a, b) => Number.isNaN(keys[a]) - Number.isNaN(keys[b]) || sign * (keys[a] - keys[b]) || 0,
    );
  }

  getRecord(row) {
    const cells = this.columns.map(({ values, labels, cells }) =>
      values ? values[row] : cells[row].map((event) => event.map((item) => labels[item])),
    );
    return { row, cells };
  }

  computeMarkers(rows, query) {
    if (query.x === null) return [];
    const { positionCount, gridSize } = this.schema;
    const [x, y] = [query.x, query.y].map((index) => this.columns[index].positions);
    const [cellWidth, cellHeight] = gridSize.map((size) => positionCount / size);
    const markers = [];
    for (const row of rows) {
      if (x[row] === positionCount || y[row] === positionCount) continue;
      const cell = Math.floor(x[row] / cellWidth) * gridSize[1] + Math.floor(y[row] / cellHeight);
      markers[cell] ??= [x[row], y[row], 0, row];
      markers[cell][2]++;
    }
    return markers.filter(Boolean);
  }

  computeView(query) {
    const { pageSize, binCount, positionCount } = this.schema;
    const rows = this.filterRows(query);
    const page = Math.max(0, Math.min(query.page, Math.floor((rows.length - 1) / pageSize)));
    const pageRows = this.sortRows(rows, query).slice(page * pageSize, (page + 1) * pageSize);
    const histograms = {};
    for (const [index, { positions }] of this.columns.entries()) {
      if (!positions) continue;
      const counts = new Array(binCount + 1).fill(0);
      for (const row of rows) counts[Math.floor((positions[row] * binCount) / positionCount)]++;
      histograms[index] = counts.slice(0, binCount);
    }
    return {
      query: { ...query, page },
      matchCount: rows.length,
      records: pageRows.map((row) => this.getRecord(row)),
      histograms,
      markers: this.computeMarkers(rows, query),
    };
  }

  computeDetails(row) {
    const { keyColumn, contextColumns, relatedCount } = this.schema;
    const isContained = (index, inner, outer) =>
      isSubsequence(this.columns[index].cells[inner], this.columns[index].cells[outer]);
    const getLength = (other) => new Set(this.columns[keyColumn].cells[other].flat()).size;
    const candidates = this.rows.filter((other) =>
      contextColumns.every((i) => isContained(i, row, other) && isContained(i, other, row)),
    );
    const findRelated = (isRelated) => {
      const rows = candidates.filter((other) => isRelated(other, row) && !isRelated(row, other));
      const distances = new Map(
        rows.map((other) => [other, Math.abs(getLength(other) - getLength(row))]),
      );
      const nearest = rows.toSorted((a, b) => distances.get(a) - distances.get(b));
      const records = nearest.slice(0, relatedCount).map((other) => this.getRecord(other));
      return { count: rows.length, records };
    };
    return {
      record: this.getRecord(row),
      contingency: this.contingency?.[row] ?? null,
      general: findRelated((a, b) => isContained(keyColumn, a, b)),
      specific: findRelated((a, b) => isContained(keyColumn, b, a)),
    };
  }
}

/** The part of anywidget's model interface that the explorer uses. */
class ReportModel extends EventTarget {
  constructor(table) {
    super();
    this.table = table;
    this.state = { schema: table.schema, details: {} };
    this.set("query", table.schema.initialQuery);
  }

  get(name) {
    return this.state[name];
  }

  set(name, value) {
    this.state[name] = value;
    this.dispatchEvent(new Event(`change:${name}`));
    if (name === "query") this.set("view", this.table.computeView(value));
    if (name === "selected_row") this.set("details", this.table.computeDetails(value));
  }

  on(event, listener) {
    this.addEventListener(event, listener);
  }

  save_changes() {
    // There is no kernel to synchronize with.
  }
}

const reportData = JSON.parse(document.getElementById("result").textContent);
const reportRoot = document.querySelector("main");
// The model is exposed for scripts, such as the test that compares it with pattern_table.py.
reportRoot.model = new ReportModel(new ReportTable(reportData));
renderExplorer({ model: reportRoot.model, el: reportRoot });
