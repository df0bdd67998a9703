// A line chart of the last two minutes. Its legend gives the newest values, or those under the pointer.

import { h, svg, update } from "./dom.js";
import { duration } from "./format.js";

export const SPAN_MS = 120_000;
/** Samples further apart than this are not joined: the tab was hidden, or the server gone. */
export const MAX_GAP_MS = 15_000;

/**
 * @typedef {import("./metrics.js").Scrape} Scrape
 * @typedef {import("./metrics.js").Rates} Rates
 * @typedef {{time: number, seconds: number, rates: Rates}} Sample The `seconds` that ended at `time`.
 * @typedef {object} Spec
 * @property {string} title
 * @property {string} about
 * @property {(value: number) => string} unit
 * @property {Record<string, string>} lines The label of each measure that is drawn.
 * @property {(samples: Sample[], newest?: Scrape) => Rates} [figures] More for the legend, by label.
 */

/** The next number that is 1, 2, 4, 6 or 8 times a power of ten. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** @param {Spec} spec */
export function chart({ title, about, unit, lines, figures }) {
  const [legend, plot] = [h("dl", { class: "legend" }), h("div", { class: "plot" })];
  /** @type {Sample[]} */
  let samples = [];
  /** @type {Scrape | undefined} */
  let newest;
  /** How far across the pointer is, from 0 to 1. @type {number | undefined} */
  let pointer;

  function draw() {
    const end = samples.at(-1)?.time ?? 0;
    // It starts with a shorter span, so that the first samples can be made out.
    const age = end - (samples[0]?.time ?? 0);
    const span = [SPAN_MS / 4, SPAN_MS / 2].find((it) => it >= age) ?? SPAN_MS;
    const x = (/** @type {Sample} */ { time }) => 100 - (100 * (end - time)) / span;
    const values = samples.flatMap(({ rates }) => Object.keys(lines).map((it) => rates[it] ?? 0));
    const top = roundUp(Math.max(0, ...values) || 1);
    const path = (/** @type {string} */ measure) =>
      samples.map((sample, index) => {
        const [value, last] = [sample.rates[measure], samples[index - 1]];
        if (value === undefined) return "";
        const isJoined = last?.rates[measure] !== undefined && sample.time - last.time < MAX_GAP_MS;
        // The stroke of no length makes a lone sample a dot.
        return `${isJoined ? "L" : "M"}${x(sample)} ${100 - (100 * value) / top}h0`;
      });
    const pointed = samples.find((it) => pointer !== undefined && x(it) >= 100 * pointer);
    const shown = pointed ?? samples.at(-1);

    /** @param {string} label @param {number | undefined} value @param {string} [line] */
    const entry = (label, value, line) =>
      h(
        "div",
        { class: line },
        h("dt", {}, label),
        h("dd", {}, value === undefined ? "–" : unit(value)),
      );
    update(
      legend,
      Object.entries(lines).map(([it, label], index) =>
        entry(label, shown?.rates[it], `line-${index}`),
      ),
      Object.entries(figures?.(samples, newest) ?? {}).map(([label, value]) => entry(label, value)),
    );
    update(
      plot,
      svg(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
        svg("path", {
          class: "grid",
          d: `M0 0H100M0 50H100M0 100H100${pointed ? `M${x(pointed)} 0V100` : ""}`,
        }),
        Object.keys(lines).map((it, index) =>
          svg("path", { class: `line-${index}`, d: path(it).join("") }),
        ),
      ),
      h(
        "div",
        { class: "y" },
        [top, top / 2, 0].map((it) => h("small", {}, it ? unit(it) : "0")),
      ),
      h(
        "div",
        { class: "x" },
        [`${duration(span)} ago`, "now"].map((it) => h("small", {}, it)),
      ),
    );
  }

  plot.onpointermove = plot.onpointerleave = (event) => {
    const { left = 0, width = 1 } = plot.firstElementChild?.getBoundingClientRect() ?? {};
    pointer = event.type === "pointermove" ? (event.clientX - left) / width : undefined;
    draw();
  };
  const caption = h("figcaption", {}, h("h3", {}, title), h("p", { class: "hint" }, about));
  return {
    element: h(
      "figure",
      { class: "card", "aria-label": title },
      h("header", {}, caption, legend),
      plot,
    ),
    /** @param {Sample[]} next @param {Scrape} [scrape] */
    show(next, scrape) {
      [samples, newest] = [next, scrape];
      draw();
    },
  };
}
