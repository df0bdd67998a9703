// The console's frame: the bar at the top, and under it the screen that the address names.
//
// A screen is a function that takes an `AbortSignal`, and gives an element that it keeps up to date
// until that aborts. Screens use `api` to ask the server, `live` to ask again, and `dom` to draw.

import { current, link } from "./address.js";
import { h, update } from "./dom.js";
import { drafts, isChanged } from "./draft.js";
import { identity, loadIdentity, mayWriteAnywhere } from "./grants.js";
import { healthMonitor } from "./health.js";
import { token } from "./http.js";
import { jobsScreen } from "./jobs.js";
import { keysScreen } from "./keys.js";
import { leasesScreen } from "./leases.js";
import { Scope, poll } from "./live.js";
import { logsScreen } from "./logs.js";
import { printable } from "./names.js";
import { overviewScreen } from "./overview.js";
import { signInDialog } from "./signin.js";
import { advanceClocks, button, errorBox, name } from "./widgets.js";

/** How soon the page follows a reload of the tokens. */
const GRANTS_EVERY_MS = 5000;
const HOME = { id: "keys", title: "Keys", open: keysScreen };
const SCREENS = [
  HOME,
  { id: "leases", title: "Leases", open: leasesScreen },
  { id: "jobs", title: "Jobs", open: jobsScreen },
  { id: "logs", title: "Logs", open: logsScreen },
  { id: "overview", title: "Overview", open: overviewScreen },
];

const [nav, account, main] = [
  h("nav", { class: "tabs", "aria-label": "Screens" }),
  h("span", { class: "account" }),
  h("main"),
];
const scope = new Scope();
/** @type {{id: string, screen: import("./address.js").Screen} | undefined} */
let shown;

/** @param {string} id the screen that is shown */
function drawTabs(id) {
  const tabs = SCREENS.map((it, index) => {
    if (it.id === "leases" && !mayWriteAnywhere()) return null;
    const state = { "aria-current": it.id === id && "page", "aria-keyshortcuts": index + 1 };
    return h("a", { href: link(it.id), ...state }, it.title);
  });
  update(nav, tabs);
}

function route() {
  const { screen, params } = current();
  const { id, title, open } = SCREENS.find((it) => it.id === screen) ?? HOME;
  document.title = `${printable(params.key ?? params.log ?? title)} · kvgroup`;
  drawTabs(id);
  if (!identity) return;
  update(
    account,
    identity.name && name(identity.name),
    token.get() && button("Sign out", signOut, { class: "quiet" }),
  );
  if (shown?.id !== id) {
    shown = { id, screen: open(scope.renew()) };
    main.replaceChildren(shown.screen.element);
  }
  shown.screen.show?.(params);
}

function reopen() {
  shown = undefined;
  route();
}

function signOut() {
  token.set("");
  location.reload();
}

/** Presses the control whose `aria-keyshortcuts` is the key. @param {KeyboardEvent} event */
function shortcut(event) {
  const isTyping =
    event.target instanceof Element && event.target.closest("input, textarea, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!(control instanceof HTMLElement)) return;
  event.preventDefault();
  control.focus();
  control.click();
}

const forever = new AbortController().signal;
const { light, banner } = healthMonitor(forever);
// The first screen takes its place.
const errors = errorBox();
main.append(h("div", { class: "page" }, errors.element));
const followGrants = poll(GRANTS_EVERY_MS, forever, errors.report, async (signal) => {
  if (await loadIdentity(signal)) reopen();
});
const brand = h(
  "a",
  { class: "brand", href: link("keys") },
  h("img", { src: "console/icon.svg", alt: "" }),
  "kvgroup",
);
document.body.append(
  h(
    "header",
    { class: "bar" },
    brand,
    nav,
    h("span", { class: "host" }, location.host),
    light,
    account,
  ),
  banner,
  main,
  signInDialog(() => {
    reopen();
    followGrants();
  }),
  h("div", { id: "toasts", role: "status" }),
);
addEventListener("hashchange", route);
addEventListener("keydown", shortcut);
addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some(isChanged)) event.preventDefault();
});
setInterval(advanceClocks, 1000);
route();
