// A small chart over time, with a legend that gives its figures as text.

import { element, fill, swatch } from "./dom.js";
import { clock } from "./format.js";

const TICK_SECONDS = [30, 60, 120, 300, 3600, 10800, 21600, 43200];
const darkMode = matchMedia("(prefers-color-scheme: dark)");

const css = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function hatching(colour) {
  const size = Math.round(6 * devicePixelRatio);
  const context = element("canvas", { width: size, height: size }).getContext("2d");
  Object.assign(context, { fillStyle: colour, strokeStyle: colour, lineWidth: size / 4 });
  for (const shift of [-size, 0, size]) {
    context.moveTo(shift - size, 2 * size);
    context.lineTo(shift + 2 * size, -size);
  }
  context.stroke();
  context.globalAlpha = 0.25;
  context.fillRect(0, 0, size, size);
  return context.createPattern(context.canvas, "repeat");
}

export class Chart {
  #frame = element("div", { className: "plot", ariaHidden: "true" });
  #legend = element("ul", { className: "legend" });
  #options;
  #plot;
  #layout;
  #drawn;

  /** `top` is the least that the y axis reaches, and `emptyText` the legend of an empty chart. */
  constructor(caption, options) {
    this.#options = options;
    this.node = element(
      "figure",
      {},
      element("figcaption", {}, caption),
      this.#frame,
      this.#legend,
    );
  }

  /** Each series has a `label`, a `colour`, `values` and `figure(index)`, and may be `hatched`. */
  draw(times, series) {
    this.#drawn = { times, series };
    const layout = JSON.stringify([
      series.map((each) => each.label),
      this.#frame.clientWidth,
      darkMode.matches,
    ]);
    const data = [
      times,
      ...(this.#options.stacked ? stack(series) : series.map((each) => each.values)),
    ];
    if (!series.length) data.push(times.map(() => null));
    if (layout === this.#layout) {
      this.#plot.setData(data);
    } else {
      this.destroy();
      this.#plot = new uPlot(this.#settings(series), data, this.#frame);
      this.#layout = layout;
    }
    this.#describe(this.#plot.cursor.idx);
  }

  destroy() {
    this.#plot?.destroy();
  }

  /** The figures of the period under the pointer, or else of the whole chart. */
  #describe(index) {
    const { times, series } = this.#drawn;
    const note = (text) => element("li", { className: "note" }, text);
    const entries = series.map(({ label, colour, hatched, figure }) =>
      element("li", {}, swatch(colour, hatched), `${label} `, element("b", {}, figure(index))),
    );
    if (!entries.length) entries.push(note(this.#options.emptyText));
    else if (index != null) entries.push(note(`at ${clock(times[index])}`));
    fill(this.#legend, ...entries);
  }

  #settings(series) {
    const { stacked, top, format } = this.#options;
    const font = `11px ${getComputedStyle(document.body).fontFamily}`;
    const axis = { stroke: css("muted"), font, ticks: { show: false } };
    const bar = ({ colour, hatched }) => ({
      paths: uPlot.paths.bars({ size: [0.85, Infinity], align: 1 }),
      fill: hatched ? hatching(css(colour)) : css(colour),
      width: 0,
      points: { show: false },
    });
    const line = ({ colour }) => ({ stroke: css(colour), width: 2, points: { show: false } });
    const drawn = stacked ? series.map(bar).reverse() : series.map(line);
    return {
      width: this.#frame.clientWidth,
      height: this.#frame.clientHeight,
      padding: [10, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      hooks: { setCursor: [(plot) => this.#describe(plot.cursor.idx)] },
      series: [{}, ...(drawn.length ? drawn : [{}])],
      // Each bar is cut off where the one beneath it ends.
      bands: stacked ? drawn.slice(1).map((_, place) => ({ series: [place + 1, place + 2] })) : [],
      scales: {
        x: { range: ({ data: [times] }) => [times[0], times.at(-1) + times[1] - times[0]] },
        y: { range: (_, __, most) => [0, roundUp(Math.max(most ?? 0, top))] },
      },
      axes: [
        {
          ...axis,
          size: 24,
          space: 70,
          incrs: TICK_SECONDS,
          grid: { show: false },
          values: (_, ticks, __, ___, step) =>
            ticks.map((at) => clock(at, step < 60 ? "medium" : "short")),
        },
        {
          ...axis,
          size: 48,
          grid: { stroke: css("line"), width: 1 },
          splits: (_, __, ___, most) => [0, most / 2, most],
          values: (_, ticks) => ticks.map((tick) => format(tick)),
        },
      ],
    };
  }
}

/** Running sums, the tallest first. */
function stack(series) {
  let below = [];
  return series
    .map(({ values }) => (below = values.map((value, at) => (below[at] ?? 0) + value)))
    .reverse();
}

function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 4, 6, 10].find((step) => step * magnitude >= value * 0.999);
}
