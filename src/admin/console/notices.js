// Shows a notice with the result of a change, and an Undo button if the change can be undone. The notice
// stays until it is dismissed or replaced.

import { NoResponseError, Refusal, ask, isAbandoned } from "./api.js";
import { byId } from "./dom.js";
import { box, button, present } from "./parts.js";
import { counted, sentence } from "./words.js";

/** @import { Content } from "./types.js" */

const notice = byId("notice", HTMLElement);

export function dismiss() {
  if (notice.contains(document.activeElement)) byId("title", HTMLElement).focus({ preventScroll: true });
  notice.replaceChildren();
}

/**
 * @param {Content | Content[]} news
 * @param {string} [change] the id of the change that the Undo button undoes
 */
export function showNotice(news, change) {
  dismiss();
  const undoButton = change && button("Undo", () => undoFromNotice(change));
  notice.append(box("notice bar", box("grow", ...present(news)), undoButton, button("Dismiss", dismiss)));
}

/** @type {typeof showNotice} */
export function showFailure(news, change) {
  showNotice(news, change);
  notice.firstElementChild?.classList.add("failed");
}

/**
 * Asks the tracker to undo a change, and shows the result. The tracker refuses if things have changed since.
 * @param {string} change
 */
export async function undo(change, reason = "undone") {
  const { hits } = (await ask("POST", `audit/${change}/undo`, { parameters: { reason } })).answer;
  showNotice(hits?.total ? `Undone, which unlisted ${counted(hits.total, "server")}.` : "Undone.");
}

/** @param {string} change */
async function undoFromNotice(change) {
  showNotice("Undoing…");
  try {
    await undo(change);
  } catch (error) {
    if (isAbandoned(error)) return;
    // The tracker undoes a change only once, so it is safe to ask again.
    if (error instanceof NoResponseError) showFailure(`${error.message} The change may or may not have been undone. It is safe to press Undo again.`, change);
    else showFailure(sentence(error), error instanceof Refusal && error.code === "store_unavailable" ? change : undefined);
  }
}

/** @type {(error: unknown) => string} */
export const failureOfChange = (error) =>
  error instanceof NoResponseError ? `${error.message} The change may have been made all the same: the audit log will say.` : sentence(error);

/**
 * Runs an action that has no dialog, and reports its progress and result in the notice.
 * @param {string} meanwhile the text to show while `work` runs
 * @param {() => Promise<unknown>} work
 * @param {string} done the text to show if `work` succeeds
 */
export async function attempt(meanwhile, work, done) {
  showNotice(meanwhile);
  try {
    await work();
    showNotice(done);
  } catch (error) {
    if (!isAbandoned(error)) showFailure(`That failed. ${sentence(error)}`);
  }
}
