// Sends requests to the admin API, and manages the admin token. The token is kept in `sessionStorage`, so
// only this browser tab has it.

/** @import { Identity } from "./types.js" */

const ROLES = ["viewer", "moderator", "admin"];
const TOKEN_FAULTS = ["missing_key", "wrong_key", "rate_limited"];

/** The tracker answered the request with an error. */
export class Refusal extends Error {
  /** @param {{code: string, detail: string}} problem */
  constructor({ code, detail }) {
    super(detail);
    this.code = code;
  }
}
/** The tracker did not answer, so the request may or may not have taken effect. */
export class NoResponseError extends Error {}

/**
 * Whether the error only means that the console aborted the request because it no longer needs the answer.
 * @type {(error: unknown) => boolean}
 */
export const isAbandoned = (error) => error instanceof DOMException && error.name === "AbortError";

/**
 * Emits `changed` after the reply to any request that makes a change, and `signed-out`, whose `detail` is the
 * reason for signing out.
 */
export const events = new EventTarget();

let session = new AbortController();

/**
 * The signed-in admin. `identity` is unset until the tracker has reported who the token belongs to.
 * @type {{identity?: Identity}}
 */
export const you = {};

/** @type {(role: Identity["role"]) => boolean} */
export const hasRole = (role) => ROLES.indexOf(you.identity?.role ?? "") >= ROLES.indexOf(role);
export const seesAllGames = () => !you.identity?.games;
export const isAdminOfAll = () => hasRole("admin") && seesAllGames();
export const hasToken = () => sessionStorage.getItem("token") !== null;

/** @param {string} pasted the token; any quotes copied with it from the settings or a message are removed */
export function signIn(pasted) {
  session.abort();
  session = new AbortController();
  sessionStorage.setItem("token", pasted.trim().replace(/^["'“‘„«](.*)["'”’“»]$/, "$1"));
}

export function signOut(why = "") {
  session.abort();
  sessionStorage.removeItem("token");
  you.identity = undefined;
  events.dispatchEvent(new CustomEvent("signed-out", { detail: why }));
}

/**
 * Encodes a name as a URL path segment. Browsers resolve `.` and `..` in a path, so those two names are sent
 * with a `~` prefix, which the tracker strips.
 * @type {(name: string) => string}
 */
export const segment = (name) => encodeURIComponent(name).replace(/^\.\.?$/, "~$&");

/**
 * @typedef {object} Request
 * @property {Record<string, string | number | boolean | undefined>} [parameters] empty values are omitted
 * @property {object | ArrayBuffer} [body]
 * @property {AbortSignal} [signal]
 */

/**
 * @param {string} method
 * @param {string} path
 * @param {Request} request
 * @returns {Promise<{answer: any, headers: Headers, change?: string}>} `change` is the id of the audit entry that
 *   the request made, with which it can be undone
 */
export async function ask(method, path, { parameters = {}, body, signal } = {}) {
  const ownSession = session.signal;
  const isChange = method !== "GET" && !parameters.dry_run;
  const query = new URLSearchParams(Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));
  // `fetch` sends each character of a header as one byte, so convert the token to one character per UTF-8
  // byte.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem("token") ?? ""));
  let reply, text;
  try {
    reply = await fetch(`/admin/v1/${path}?${query}`, {
      method,
      headers: { Authorization: `Bearer ${token}` },
      body: body instanceof ArrayBuffer ? body : JSON.stringify(body),
      // A request that makes a change is never aborted, because the tracker would carry it out anyway.
      signal: isChange ? null : AbortSignal.any(signal ? [ownSession, signal] : [ownSession]),
    });
    text = await reply.text();
  } catch (error) {
    ownSession.throwIfAborted();
    if (isAbandoned(error) && signal?.reason?.name !== "TimeoutError") throw error;
    throw new NoResponseError(navigator.onLine ? "The tracker is not answering." : "You are offline.");
  }
  ownSession.throwIfAborted();
  const answer = reply.headers.get("Content-Type")?.endsWith("json") && text ? JSON.parse(text) : text;
  if (isChange) events.dispatchEvent(new Event("changed"));
  if (reply.ok) return { answer, headers: reply.headers, change: reply.headers.get("Muster-Change") ?? undefined };
  if (!answer.code) throw new NoResponseError(`The tracker is not answering: a proxy before it says ${reply.status}.`);
  if (TOKEN_FAULTS.includes(answer.code)) signOut(answer.detail);
  ownSession.throwIfAborted();
  throw new Refusal(answer);
}
