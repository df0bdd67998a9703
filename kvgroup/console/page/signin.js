// Asking for a token, which happens whenever the server answers 401.

import { h } from "./dom.js";
import { loadIdentity } from "./grants.js";
import { access, hasStatus, token } from "./http.js";
import { errorBox } from "./widgets.js";

/** @param {() => void} onSignedIn */
export function signInDialog(onSignedIn) {
  const secret = h("input", { type: "password", required: true, autocomplete: "off" });
  const errors = errorBox();
  const form = h(
    "form",
    {},
    h("h2", {}, "This server needs a token"),
    h("p", { class: "hint" }, "It is kept in this tab until you close it or sign out."),
    h("label", { class: "field" }, h("span", {}, "Token"), secret),
    errors.element,
    h("div", { class: "actions" }, h("button", { class: "primary" }, "Continue")),
  );
  const dialog = h("dialog", { "aria-label": "Sign in" }, form);

  form.onsubmit = async (event) => {
    event.preventDefault();
    token.set(secret.value.trim());
    try {
      await loadIdentity();
    } catch (error) {
      token.set("");
      return errors.report(hasStatus(error, 401) ? "the server does not know this token" : error);
    }
    secret.value = "";
    errors.report(null);
    dialog.close();
    onSignedIn();
  };
  access.addEventListener("unauthorized", () => {
    if (dialog.open) return;
    if (token.get()) errors.report("the server no longer knows the token that you gave");
    dialog.showModal();
  });
  return dialog;
}
