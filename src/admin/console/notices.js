// Shows a notice with the result of a change, and an Undo button if the change can be undone. The notice
// stays until it is dismissed or replaced.

import { NoResponseError, isAbandoned } from "./api.js";
import { byId } from "./dom.js";
import { box, button, present } from "./parts.js";
import { sentence } from "./words.js";

/** @import { Content } from "./types.js" */

const notice = byId("notice", HTMLElement);

export function dismiss() {
  if (notice.contains(document.activeElement)) byId("title", HTMLElement).focus({ preventScroll: true });
  notice.replaceChildren();
}

/**
 * @param {Content | Content[]} news
 * @param {() => Promise<unknown>} [undo]
 */
export function showNotice(news, undo) {
  dismiss();
  const undoOnce = undo && button("Undo", () => attempt("Undoing…", undo, "Undone."));
  notice.append(box("notice bar", box("grow", ...present(news)), undoOnce, button("Dismiss", dismiss)));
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
    if (!isAbandoned(error)) showNotice(`That failed. ${sentence(error)}`);
  }
}
