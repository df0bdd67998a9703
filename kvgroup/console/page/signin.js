// Asking for a token, which happens whenever the server answers 401.

import * as api from "./api.js";
import { h } from "./dom.js";
import { access, hasStatus, homePrefix, token } from "./http.js";
import { errorBox } from "./widgets.js";

/** @param {() => void} onSignedIn */
export function signInDialog(onSignedIn) {
  const secret = h("input", { type: "password", required: true, autocomplete: "off" });
  const prefix = h("input", { spellcheck: "false", autocapitalize: "off", placeholder: "app/" });
  const errors = errorBox();
  const form = h(
    "form",
    {},
    h("h2", {}, "This server needs a token"),
    h("p", { class: "hint" }, "It is kept in this tab until you close it or sign out."),
    h("label", { class: "field" }, h("span", {}, "Token"), secret),
    h("label", { class: "field" }, h("span", {}, "Prefix, if it is bound to one"), prefix),
    errors.element,
    h("div", { class: "actions" }, h("button", { class: "primary" }, "Continue")),
  );
  const dialog = h("dialog", { "aria-label": "Sign in" }, form);

  form.onsubmit = async (event) => {
    event.preventDefault();
    token.set(secret.value.trim());
    homePrefix.set(prefix.value.trim());
    try {
      await api.listKeys({ prefix: homePrefix.get(), limit: 1 });
    } catch (error) {
      // A token that is refused this list is still a known one, and may be for the metrics.
      const isKnown = hasStatus(error, 403) && !homePrefix.get();
      // A server without its archive refuses the list too, and that is when its admin must get in.
      if (!isKnown && !hasStatus(error, 503)) {
        token.set("");
        return errors.report(hasStatus(error, 401) ? "the server does not know this token" : error);
      }
    }
    secret.value = "";
    errors.report(null);
    dialog.close();
    onSignedIn();
  };
  access.addEventListener("unauthorized", () => {
    if (dialog.open) return;
    if (token.get()) errors.report("the server no longer knows the token that you gave");
    prefix.value = homePrefix.get();
    dialog.showModal();
  });
  return dialog;
}
