// Requests to the admin API, and the token that they carry. It lives only in this tab.

/** @import { Identity } from "./types.js" */

const ROLES = ["viewer", "moderator", "admin"];
const TOKEN_FAULTS = ["missing_key", "wrong_key", "rate_limited"];

/** The tracker said no. */
export class Refusal extends Error {}
/** Nothing came from the tracker, so what was asked may or may not have been done. */
export class Silence extends Error {}

/** Whether nobody waits for the answer any more. @type {(error: unknown) => boolean} */
export const isAbandoned = (error) => error instanceof DOMException && error.name === "AbortError";

/** Gives `changed` after any change was asked for, and `signed-out`, whose `detail` says why. */
export const events = new EventTarget();

let session = new AbortController();

/** Who is signed in, once the tracker has said. @type {{identity?: Identity}} */
export const you = {};

/** @type {(role: Identity["role"]) => boolean} */
export const hasRole = (role) => ROLES.indexOf(you.identity?.role ?? "") >= ROLES.indexOf(role);
export const seesAllGames = () => !you.identity?.games;
export const isAdminOfAll = () => hasRole("admin") && seesAllGames();
export const hasToken = () => sessionStorage.getItem("token") !== null;

/** @param {string} pasted perhaps with the quotes that it had in the settings, or in a message */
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

/** A browser takes `.` and `..` for steps in a path, so the tracker reads them after a `~`. @type {(name: string) => string} */
export const segment = (name) => encodeURIComponent(name).replace(/^\.\.?$/, "~$&");

/**
 * @typedef {object} Request
 * @property {Record<string, string | number | boolean | undefined>} [parameters] empty ones are left out
 * @property {object | ArrayBuffer} [body]
 * @property {AbortSignal} [signal]
 */

/**
 * @param {string} method
 * @param {string} path
 * @param {Request} request
 * @returns {Promise<{answer: any, headers: Headers}>}
 */
export async function ask(method, path, { parameters = {}, body, signal } = {}) {
  const ownSession = session.signal;
  const isChange = method !== "GET" && !parameters.dry_run;
  const query = new URLSearchParams(Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));
  // A header is bytes, which `fetch` takes as one character each.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem("token") ?? ""));
  let reply, text;
  try {
    reply = await fetch(`/admin/v1/${path}?${query}`, {
      method,
      headers: { Authorization: `Bearer ${token}` },
      body: body instanceof ArrayBuffer ? body : JSON.stringify(body),
      // To hang up would not stop a change.
      signal: isChange ? null : AbortSignal.any(signal ? [ownSession, signal] : [ownSession]),
    });
    text = await reply.text();
  } catch (error) {
    ownSession.throwIfAborted();
    if (isAbandoned(error) && signal?.reason?.name !== "TimeoutError") throw error;
    throw new Silence(navigator.onLine ? "The tracker is not answering." : "You are offline.");
  }
  ownSession.throwIfAborted();
  const answer = reply.headers.get("Content-Type")?.endsWith("json") && text ? JSON.parse(text) : text;
  if (isChange) events.dispatchEvent(new Event("changed"));
  if (reply.ok) return { answer, headers: reply.headers };
  if (!answer.code) throw new Silence(`The tracker is not answering: a proxy before it says ${reply.status}.`);
  if (TOKEN_FAULTS.includes(answer.code)) signOut(answer.detail);
  ownSession.throwIfAborted();
  throw new Refusal(answer.detail);
}
