// The series behind the overview's charts.
//
// The server keeps no series, so the page scrapes it each second. That starts when the overview is
// first opened, and goes on behind the other screens. A token that may not read the metrics still
// gets what `/healthz` tells anyone.

import * as api from "./api.js";
import { MAX_GAP_MS, SPAN_MS } from "./chart.js";
import { mayMonitor } from "./grants.js";
import { token } from "./http.js";
import { Scope, poll } from "./live.js";
import { changeRate, parse, rates } from "./metrics.js";

/**
 * @typedef {import("./metrics.js").Scrape} Scrape
 * @typedef {{scrape: Scrape, status: api.Status} | {scrape: Scrape, health: api.Health}} Reading
 * @typedef {object} Viewer
 * @property {(reading: Reading | undefined, samples: import("./chart.js").Sample[]) => void} show
 * @property {import("./live.js").Report} report
 */

class Recorder {
  /** @type {Viewer | undefined} */
  viewer;
  token = token.get();
  restart;
  /** @type {import("./chart.js").Sample[]} */
  #samples = [];
  /** @type {{time: number, scrape: Scrape} | undefined} */
  #last;
  isPublic = !mayMonitor();

  /** @param {AbortSignal} signal */
  constructor(signal) {
    const report = (/** @type {unknown} */ error) => this.viewer?.report(error);
    this.restart = poll(1000, signal, report, async (signal) => {
      try {
        this.#record(await this.#read(signal));
      } catch (error) {
        if (!signal.aborted) this.#record(undefined);
        throw error;
      }
    });
  }

  /** @param {AbortSignal} signal @returns {Promise<Reading>} */
  async #read(signal) {
    if (!this.isPublic) {
      const [status, text] = await Promise.all([api.status(signal), api.metrics(signal)]);
      return { status, scrape: parse(text) };
    }
    const health = await api.health(signal);
    return { health, scrape: new Map([["version", health.last_sequence]]) };
  }

  /** @param {Reading | undefined} reading none leaves a gap in the charts */
  #record(reading) {
    const [time, last] = [performance.now(), this.#last];
    if (!reading) this.#samples.push({ time, seconds: 0, rates: {} });
    else if (last && time - last.time < MAX_GAP_MS) {
      const seconds = (time - last.time) / 1000;
      const between = this.isPublic ? changeRate : rates;
      this.#samples.push({ time, seconds, rates: between(last.scrape, reading.scrape, seconds) });
    }
    this.#last = reading && { time, scrape: reading.scrape };
    this.#samples = this.#samples.filter((it) => it.time >= time - SPAN_MS);
    this.viewer?.show(reading, this.#samples);
  }
}

const scope = new Scope();
/** @type {Recorder | undefined} */
let recorder;

/** Hands each reading to `viewer`, until `signal` aborts.
 * @param {Viewer} viewer @param {AbortSignal} signal */
export function viewRecording(viewer, signal) {
  if (recorder?.token === token.get() && recorder.isPublic !== mayMonitor()) recorder.restart();
  else recorder = new Recorder(scope.renew());
  recorder.viewer = viewer;
  signal.addEventListener("abort", () => {
    if (recorder?.viewer === viewer) recorder.viewer = undefined;
  });
}
