// Tells what came of a change, and offers the way back. It stays until it is dismissed or replaced.

import { Silence, isAbandoned } from "./api.js";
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
export function tell(news, undo) {
  dismiss();
  const undoOnce = undo && button("Undo", () => attempt("Undoing…", undo, "Undone."));
  notice.append(box("notice bar", box("grow", ...present(news)), undoOnce, button("Dismiss", dismiss)));
}

/** @type {(error: unknown) => string} */
export const failureOfChange = (error) =>
  error instanceof Silence ? `${error.message} The change may have been made all the same: the audit log will say.` : sentence(error);

/**
 * Does something that has no dialog.
 * @param {string} meanwhile
 * @param {() => Promise<unknown>} work
 * @param {string} done
 */
export async function attempt(meanwhile, work, done) {
  tell(meanwhile);
  try {
    await work();
    tell(done);
  } catch (error) {
    if (!isAbandoned(error)) tell(`That failed. ${sentence(error)}`);
  }
}
