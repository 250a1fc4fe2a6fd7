// The histograms and the scatter plot. A fraction is a position from 0 to 1 on a column's scale.

import { createSvgElement, decodeNumber, formatCount, formatNumber } from "./dom.js";

const PLOT_AREA = { left: 62, top: 12, width: 400, height: 250 };
const MIN_DRAG_FRACTION = 0.01;

function toFraction({ low, high, isLog }, value) {
  const transform = isLog ? Math.log : Number;
  const offset = transform(Math.min(Math.max(value, low), high)) - transform(low);
  return high > low ? offset / (transform(high) - transform(low)) : 0.5;
}

function fromFraction({ low, high, isLog }, fraction) {
  return isLog ? low * (high / low) ** fraction : low + (high - low) * fraction;
}

/** Return the [minimum, maximum] between two fractions. An end of the scale is no bound. */
function toRange(column, ...fractions) {
  return fractions
    .toSorted((a, b) => a - b)
    .map((fraction, index) => {
      if (index === 0 ? fraction <= 0 : fraction >= 1) return null;
      const value = fromFraction(column, fraction);
      return column.isInteger ? Math.round(value) : Number(value.toPrecision(4));
    });
}

function computeTicks(column) {
  const { low, high, isLog } = column;
  if (!(high > low)) return [low];
  const ticks = [];
  if (isLog) {
    const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
    const multiples = last - first > 3 ? [1] : [1, 3];
    for (let exponent = first; exponent <= last; exponent += Math.ceil((last - first) / 6)) {
      ticks.push(...multiples.map((multiple) => multiple * 10 ** exponent));
    }
  } else {
    const minStep = Math.max((high - low) / 6, column.isInteger ? 1 : 0);
    const magnitude = 10 ** Math.floor(Math.log10(minStep));
    const step = magnitude * [1, 2, 5, 10].find((multiple) => multiple * magnitude >= minStep);
    for (let index = 0; index <= 6; index++) ticks.push((Math.ceil(low / step) + index) * step);
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

function formatTick(value) {
  const isSmall = value !== 0 && Math.abs(value) < 1e-4;
  return isSmall
    ? formatNumber(value)
    : value.toLocaleString("en-US", { maximumFractionDigits: 6 });
}

/** Call onBrush(start, end) after a drag on `svg`, with [x, y] fractions of `area`. */
function addBrush(svg, area, isHorizontal, onBrush) {
  const rectangle = createSvgElement("rect", { class: "brush" });
  let start = null;
  const locatePointer = (event) => {
    const inverse = svg.getScreenCTM().inverse();
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(inverse);
    const fractions = [(x - area.left) / area.width, 1 - (y - area.top) / area.height];
    return fractions.map((fraction) => Math.min(Math.max(fraction, 0), 1));
  };
  svg.addEventListener("pointerdown", (event) => {
    start = locatePointer(event);
  });
  svg.addEventListener("pointermove", (event) => {
    if (start === null || event.buttons !== 1) return;
    const end = locatePointer(event);
    if (Math.abs(end[0] - start[0]) < MIN_DRAG_FRACTION) return;
    const [bottom, top] = isHorizontal ? [0, 1] : [start[1], end[1]].toSorted((a, b) => a - b);
    rectangle.setAttribute("x", area.left + area.width * Math.min(start[0], end[0]));
    rectangle.setAttribute("width", area.width * Math.abs(end[0] - start[0]));
    rectangle.setAttribute("y", area.top + area.height * (1 - top));
    rectangle.setAttribute("height", area.height * (top - bottom));
    svg.append(rectangle);
    svg.setPointerCapture(event.pointerId);
  });
  svg.addEventListener("pointerup", (event) => {
    if (rectangle.isConnected) onBrush(start, locatePointer(event));
    rectangle.remove();
    start = null;
  });
}

/** Bar heights are square roots of the counts, so that small bins remain visible. */
export function renderHistogram(column, counts, onRange) {
  const area = { left: 0, top: 0, width: counts.length, height: 1 };
  const maxCount = Math.max(1, ...counts);
  const bars = counts.map((count, x) => {
    const height = count === 0 ? 0 : Math.max(Math.sqrt(count / maxCount), 0.05);
    return createSvgElement("rect", { class: "bar", x, y: 1 - height, width: 0.88, height });
  });
  const svg = createSvgElement(
    "svg",
    {
      viewBox: `0 0 ${area.width} 1`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `Histogram of ${column.name}`,
    },
    bars,
  );
  addBrush(svg, area, true, (start, end) => onRange(toRange(column, start[0], end[0])));
  return svg;
}

/** Draw a marker per grid cell, and a ring for each row of the page and for the selected row. */
export function renderScatterPlot(schema, view, selectedRecord, { onSelect, onRanges }) {
  const { x, y } = view.query;
  const [xColumn, yColumn] = [schema.columns[x], schema.columns[y]];
  const { left, top, width, height } = PLOT_AREA;
  const toX = (fraction) => left + width * fraction;
  const toY = (fraction) => top + height * (1 - fraction);
  const grid = [
    ...computeTicks(xColumn).flatMap((tick) => {
      const position = toX(toFraction(xColumn, tick));
      const textAttributes = { x: position, y: top + height + 20, "text-anchor": "middle" };
      return [
        createSvgElement("line", { x1: position, x2: position, y1: top, y2: top + height }),
        createSvgElement("text", textAttributes, formatTick(tick)),
      ];
    }),
    ...computeTicks(yColumn).flatMap((tick) => {
      const position = toY(toFraction(yColumn, tick));
      const textAttributes = { x: left - 10, y: position + 4, "text-anchor": "end" };
      return [
        createSvgElement("line", { x1: left, x2: left + width, y1: position, y2: position }),
        createSvgElement("text", textAttributes, formatTick(tick)),
      ];
    }),
  ];
  const markers = view.markers.map(([xPosition, yPosition, count, row]) =>
    createSvgElement(
      "circle",
      {
        class: "marker",
        cx: toX(xPosition / schema.positionCount),
        cy: toY(yPosition / schema.positionCount),
        r: 3.2,
        opacity: Math.min(1, 0.45 + 0.2 * Math.log10(count)),
        "data-row": row,
        click: () => onSelect(row),
      },
      createSvgElement("title", {}, count === 1 ? "1 row" : `${formatCount(count)} rows`),
    ),
  );
  const rings = [...view.records, selectedRecord]
    .filter((record) => record && [x, y].every((i) => Number.isFinite(record.cells[i])))
    .map((record) =>
      createSvgElement("circle", {
        class: record === selectedRecord ? "ring selected" : "ring",
        cx: toX(toFraction(xColumn, decodeNumber(record.cells[x]))),
        cy: toY(toFraction(yColumn, decodeNumber(record.cells[y]))),
        r: record === selectedRecord ? 7 : 4.5,
        "data-row": record.row,
        click: () => onSelect(record.row),
      }),
    );
  const svg = createSvgElement(
    "svg",
    {
      viewBox: `0 0 ${left + width + 24} ${top + height + 28}`,
      role: "img",
      "aria-label": `Scatter plot of ${yColumn.name} against ${xColumn.name}`,
    },
    grid,
    markers,
    rings,
  );
  addBrush(svg, PLOT_AREA, false, (start, end) =>
    onRanges({ [y]: toRange(yColumn, start[1], end[1]), [x]: toRange(xColumn, start[0], end[0]) }),
  );
  return svg;
}
