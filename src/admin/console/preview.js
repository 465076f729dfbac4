// The dialog for a change that can unlist servers. It previews the change with a dry run, and lets the admin
// apply only the change that was previewed.

import { Refusal, isAbandoned } from "./api.js";
import { Dialog } from "./dialog.js";
import { addressOf, element } from "./dom.js";
import { clearErrors, showError, valuesOf } from "./forms.js";
import { box, button, enable, facts, present, bidiIsolated } from "./parts.js";
import { table } from "./table.js";
import { counted, sentence } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Content, Outcome, Server, Values } from "./types.js" */

const TYPING_MS = 400;

/**
 * @typedef {object} Preview
 * @property {Outcome} outcome
 * @property {Record<string, Content>} facts
 * @property {(reason: string, expected_hits: string) => Promise<void>} apply makes exactly the change that was
 *   previewed. The tracker refuses it if it would now unlist more servers than `expected_hits`
 */

/** @param {Preview} preview */
function render({ outcome: { hits, warnings }, facts: all }) {
  /** @type {(Column<Server> | false)[]} */
  const columns = [
    ["Name", "main", (server) => bidiIsolated(server.name)],
    ["Address", "address", addressOf],
    ["Game", "name", (server) => server.game],
    hits.servers.some((server) => server.field) && ["Word in", "name", (server) => server.field],
  ];
  const servers = box("panel scroll", table("hits", columns, hits.servers, (server) => `${server.game} ${addressOf(server)}`));
  Object.assign(servers, { tabIndex: 0, role: "group", ariaLabel: "Servers that would be unlisted" });
  return present([
    facts(all),
    warnings.length > 0 && element("ul", { className: "notice warnings" }, ...warnings.map((warning) => element("li", {}, sentence(warning)))),
    hits.total > hits.servers.length && element("p", { className: "quiet" }, `The first ${hits.servers.length}:`),
    hits.total > 0 && servers,
  ]);
}

/**
 * @param {string} title
 * @param {Content[]} fields
 * @param {(values: Values, signal: AbortSignal, form: HTMLFormElement) => Promise<Preview>} dryRun
 * @param {boolean} isFilled whether the fields are already filled in, so that the preview starts immediately
 */
export function propose(title, fields, dryRun, isFilled = false) {
  /** @type {Preview | undefined} */
  let preview;
  let request = new AbortController();
  let [typing, hasPreviewed] = [0, false];
  const shown = Object.assign(box("stack"), { id: "preview" });
  const apply = button("Apply", applyPreviewed);
  apply.className = "primary";
  const dialog = new Dialog(title, [...fields, shown], [element("button", {}, "Preview"), apply]);
  const { form } = dialog;

  async function applyPreviewed() {
    const error = await dialog.apply(apply, async ({ reason }) => preview?.apply(reason, String(preview.outcome.hits.total)));
    if (error instanceof Refusal && error.code === "hits_changed") run("Nothing was changed, because more servers match now. ");
  }

  function forget() {
    request.abort();
    clearTimeout(typing);
    preview = undefined;
    enable(apply, false);
    shown.replaceChildren();
    dialog.say("Preview it, to see whom it would hit.");
  }

  /** @param {string} news what to say before the result of the preview */
  async function run(news = "") {
    if (dialog.isApplying) return;
    forget();
    clearErrors(form);
    if (form.querySelector(":invalid:not([name=reason])")) return;
    const { signal } = (request = new AbortController());
    hasPreviewed = true;
    dialog.say("Previewing…");
    try {
      const made = await dryRun(valuesOf(form), signal, form);
      signal.throwIfAborted();
      preview = made;
      const { hits, would_be_refused: isRefused = false } = made.outcome;
      shown.append(...render(made));
      dialog.say(isRefused ? "This would be refused." : `${news}This would unlist ${counted(hits.total, "server")}.`, isRefused || news !== "");
      enable(apply, !isRefused);
    } catch (error) {
      if (!isAbandoned(error) && !signal.aborted) dialog.say(showError(form, error) ? "" : sentence(error), true);
    }
  }

  form.addEventListener("submit", () => (form.querySelector(":invalid:not([name=reason])") ? form.reportValidity() : run()));
  form.addEventListener("input", ({ target }) => {
    if (target instanceof HTMLInputElement && target.name === "reason") return;
    forget();
    if (hasPreviewed) typing = setTimeout(() => run(), TYPING_MS);
  });
  dialog.onClose(forget);
  forget();
  if (isFilled) {
    /** @type {HTMLElement} */ (form.elements.namedItem("reason")).focus();
    run();
  }
}

/** @type {(form: HTMLFormElement) => Promise<ArrayBuffer>} */
export const fileOf = (form) => /** @type {File} */ (new FormData(form).get("file")).arrayBuffer();
