// The user interface. It sets the model's `query` and `selected_row`, and renders its `view` and
// `details`. pattern_table.py describes the query.

import { renderHistogram, renderScatterPlot } from "./charts.js";
import { renderDetails } from "./details.js";
import { createElement, formatCount, formatNumber, renderCell } from "./dom.js";

const INPUT_DELAY_MILLISECONDS = 150;
const MAX_TABLE_ITEMS = 8;

class ExplorerView {
  #inputTimer = null;
  #searchInputs = new Map();
  #rangeFilters = new Map();
  #axisSelects = new Map();

  constructor(model) {
    this.model = model;
    this.schema = model.get("schema");
    this.columnEntries = [...this.schema.columns.entries()];
    this.numericEntries = this.columnEntries.filter(([, column]) => column.kind === "number");
    this.status = createElement("span", { role: "status" });
    this.headerCells = this.columnEntries.map((entry) => this.createHeaderCell(...entry));
    this.tableBody = createElement("tbody", { keydown: (event) => this.handleTableKey(event) });
    this.pageButtons = [-1, 1].map((step) =>
      createElement("button", { click: () => this.turnPage(step) }, step < 0 ? "Previous" : "Next"),
    );
    this.plot = createElement("div");
    this.details = createElement("section", {
      class: "details",
      tabindex: -1,
      "aria-label": "Selected row",
    });
    const table = createElement(
      "table",
      { class: "results", role: "grid", "aria-label": this.schema.title },
      createElement("thead", {}, createElement("tr", {}, this.headerCells)),
      this.tableBody,
    );
    const rangeFilters = this.numericEntries.map((entry) => this.createRangeFilter(...entry));
    this.root = createElement(
      "div",
      // The attributes keep JupyterLab's shortcuts and MathJax out of this subtree.
      { class: "bitmine-explorer mathjax_ignore tex2jax_ignore", "data-lm-suppress-shortcuts": "" },
      this.createToolbar(),
      createElement("div", { class: "filters" }, rangeFilters),
      createElement("div", { class: "scroll" }, table),
      createElement("div", { class: "pager" }, this.status, this.pageButtons),
      createElement("div", { class: "panels" }, this.createPlotPanel(), this.details),
    );
  }

  createToolbar() {
    const { patternColumns } = this.schema;
    const fields = this.columnEntries
      .filter(([, column]) => column.kind !== "number")
      .map(([index, { name }]) => [String(index), `Search ${name}`]);
    if (patternColumns.length > 1) fields.unshift(["any", "Search all items"]);
    const labels = fields.map(([key, text]) => {
      const input = createElement("input", {
        type: "search",
        placeholder: 'part, "exact label"',
        input: () => this.scheduleFilterUpdate(),
      });
      this.#searchInputs.set(key, input);
      return createElement("label", {}, text, input);
    });
    const resetQuery = () => {
      clearTimeout(this.#inputTimer);
      this.#inputTimer = null;
      this.updateQuery(this.schema.initialQuery);
      this.syncInputs();
    };
    const resetButton = createElement("button", { click: resetQuery }, "Reset");
    return createElement("div", { class: "toolbar" }, labels, resetButton);
  }

  createRangeFilter(index, column) {
    const inputs = Object.entries({ Minimum: column.low, Maximum: column.high }).map(
      ([bound, value]) =>
        createElement("input", {
          type: "number",
          step: "any",
          placeholder: formatNumber(value, column.isInteger),
          "aria-label": `${bound} ${column.name}`,
          input: () => this.scheduleFilterUpdate(),
        }),
    );
    const histogram = createElement("div", { class: "histogram" });
    this.#rangeFilters.set(index, { inputs, histogram });
    const scaleNote = column.isLog ? createElement("small", {}, " log") : null;
    const caption = createElement("div", { class: "caption" }, column.name, scaleNote);
    return createElement("div", { class: "filter" }, caption, histogram, inputs);
  }

  createHeaderCell(index, column) {
    const sortByColumn = () => {
      const { sortColumn, isDescending } = this.model.get("query");
      this.updateQuery({
        sortColumn: index,
        isDescending: sortColumn === index ? !isDescending : column.kind === "number",
      });
    };
    const words = column.name.split(/(?<=_)/).flatMap((word) => [word, createElement("wbr")]);
    const attributes = { class: "link", "aria-label": column.name, click: sortByColumn };
    const button = createElement("button", attributes, words);
    return createElement("th", { scope: "col", class: column.kind }, button);
  }

  createPlotPanel() {
    if (this.numericEntries.length === 0) return null;
    const labels = ["x", "y"].map((axis) => {
      const select = createElement(
        "select",
        {
          "aria-label": `${axis} axis`,
          change: () => this.updateQuery({ [axis]: Number(select.value) }, this.getPage()),
        },
        this.numericEntries.map(([value, { name }]) => createElement("option", { value }, name)),
      );
      this.#axisSelects.set(axis, select);
      return createElement("label", {}, `${axis} `, select);
    });
    const hint = "Rings are the rows in the table. Drag here or on a histogram to filter.";
    return createElement(
      "section",
      { class: "plot" },
      createElement("div", { class: "axes" }, labels),
      this.plot,
      createElement("p", { class: "hint" }, hint),
    );
  }

  getPage() {
    return this.model.get("view").query.page;
  }

  updateQuery(changes, page = 0) {
    this.model.set("query", { ...this.model.get("query"), ...changes, page });
    this.model.save_changes();
  }

  updateRanges(ranges) {
    this.updateQuery({ ranges: { ...this.model.get("query").ranges, ...ranges } });
  }

  turnPage(step) {
    const page = this.getPage() + step;
    if (this.hasPage(page)) this.updateQuery({}, page);
  }

  hasPage(page) {
    return page >= 0 && page * this.schema.pageSize < this.model.get("view").matchCount;
  }

  selectRow(row) {
    this.model.set("selected_row", row);
    this.model.save_changes();
  }

  scheduleFilterUpdate() {
    clearTimeout(this.#inputTimer);
    this.#inputTimer = setTimeout(() => {
      const searches = [...this.#searchInputs].map(([key, input]) => [key, input.value]);
      const ranges = [...this.#rangeFilters].map(([index, { inputs }]) => [
        index,
        inputs.map((input) => (input.value === "" ? null : input.valueAsNumber)),
      ]);
      this.updateQuery({
        searches: Object.fromEntries(searches),
        ranges: Object.fromEntries(ranges),
      });
      this.#inputTimer = null;
    }, INPUT_DELAY_MILLISECONDS);
  }

  /** Copy the query to the inputs, unless that would overwrite what is being typed. */
  syncInputs() {
    if (this.#inputTimer !== null) return;
    const query = this.model.get("query");
    for (const [key, input] of this.#searchInputs) input.value = query.searches[key] ?? "";
    for (const [index, { inputs }] of this.#rangeFilters) {
      for (const [side, input] of inputs.entries()) {
        input.value = query.ranges[index]?.[side] ?? "";
      }
    }
    for (const [axis, select] of this.#axisSelects) select.value = query[axis];
  }

  handleTableKey(event) {
    const row = event.target.closest("tr");
    const actions = {
      ArrowDown: () => row.nextElementSibling?.focus(),
      ArrowUp: () => row.previousElementSibling?.focus(),
      Home: () => this.tableBody.firstElementChild.focus(),
      End: () => this.tableBody.lastElementChild.focus(),
      PageDown: () => this.turnPage(1),
      PageUp: () => this.turnPage(-1),
      Enter: () => row.click(),
      " ": () => row.click(),
    };
    if (Object.hasOwn(actions, event.key)) {
      event.preventDefault();
      event.stopPropagation();
      actions[event.key]();
    }
  }

  createTableRow({ row, cells }, index) {
    const highlightRing = (isHighlighted) => () =>
      this.plot
        .querySelector(`.ring[data-row="${row}"]`)
        ?.classList.toggle("active", isHighlighted);
    return createElement(
      "tr",
      {
        "data-row": row,
        tabindex: index === 0 ? 0 : -1,
        click: () => this.selectRow(row),
        pointerenter: highlightRing(true),
        pointerleave: highlightRing(false),
        focus: highlightRing(true),
        blur: highlightRing(false),
      },
      this.columnEntries.map(([i, column]) => renderCell(column, cells[i], MAX_TABLE_ITEMS)),
    );
  }

  renderView() {
    const { query, matchCount, records, histograms } = this.model.get("view");
    const hadFocus = this.tableBody.matches(":focus-within");
    this.tableBody.replaceChildren(...records.map((...entry) => this.createTableRow(...entry)));
    if (hadFocus) this.tableBody.firstElementChild?.focus();
    for (const [index, cell] of this.headerCells.entries()) {
      const direction = query.isDescending ? "descending" : "ascending";
      cell.ariaSort = index === query.sortColumn ? direction : null;
    }
    for (const [index, { histogram }] of this.#rangeFilters) {
      const onRange = (range) => this.updateRanges({ [index]: range });
      histogram.replaceChildren(
        renderHistogram(this.schema.columns[index], histograms[index], onRange),
      );
    }
    const start = query.page * this.schema.pageSize;
    const range = `; showing ${formatCount(start + 1)}–${formatCount(start + records.length)}`;
    const summary = `${formatCount(matchCount)} of ${this.schema.title}`;
    this.status.textContent = matchCount > 0 ? summary + range : summary;
    // A `disabled` button would lose the keyboard focus.
    this.pageButtons[0].ariaDisabled = !this.hasPage(query.page - 1);
    this.pageButtons[1].ariaDisabled = !this.hasPage(query.page + 1);
    this.renderSelectionMarks();
  }

  renderSelectionMarks() {
    const { record } = this.model.get("details");
    for (const row of this.tableBody.rows) {
      row.ariaSelected = Number(row.dataset.row) === record?.row;
    }
    if (this.numericEntries.length === 0) return;
    const handlers = {
      onSelect: (row) => this.selectRow(row),
      onRanges: (ranges) => this.updateRanges(ranges),
    };
    const view = this.model.get("view");
    this.plot.replaceChildren(renderScatterPlot(this.schema, view, record, handlers));
  }

  renderSelection() {
    const hadFocus = this.details.matches(":focus-within");
    const onSelect = (row) => this.selectRow(row);
    this.details.replaceChildren(
      ...renderDetails(this.schema, this.model.get("details"), onSelect),
    );
    if (hadFocus) this.details.focus();
    this.renderSelectionMarks();
  }
}

export function renderExplorer({ model, el }) {
  const view = new ExplorerView(model);
  const listeners = {
    "change:query": () => view.syncInputs(),
    "change:view": () => view.renderView(),
    "change:details": () => view.renderSelection(),
  };
  for (const [event, listener] of Object.entries(listeners)) {
    model.on(event, listener);
    listener();
  }
  el.append(view.root);
}

export default { render: renderExplorer };
