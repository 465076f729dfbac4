// Formats numbers, times and the tracker's messages for display, and parses addresses.

/** @import { Ban } from "./types.js" */

/** The label of the checkbox that sets the API's `force` option. */
export const FORCE = "Allow wide networks";

/** @type {(count: number) => string} */
export const grouped = (count) => count.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * Formats a time in UTC, as the logs and the `muster` command do, so that admins in different time zones see
 * the same times.
 * @type {(time: string | Date) => string}
 */
export const moment = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** @type {(time: Date) => string} */
export const clock = (time) => moment(time).slice(11);

/** @type {(ban: Ban) => string} */
export function extentOf({ target, game, hosting_only, new_servers_only }) {
  if (new_servers_only) return game ? `New servers in ${game}` : "New servers";
  if (game) return `Hosting in ${game}`;
  if (splitAddress(target)?.port || target.startsWith("id:")) return "This server";
  return hosting_only ? "Hosting" : "Everything";
}

/**
 * Rewrites the timestamps in a text from the tracker in the console's form.
 * @type {(text: string) => string}
 */
export const withReadableTimes = (text) => text.replaceAll(/(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)[.\d]*Z/g, "$1 $2 UTC");

/**
 * Turns a message from the tracker into a sentence for the console. Messages are written for the API and the
 * command line, so this rewrites their option names and timestamps.
 * @param {unknown} message a string, or an error whose message is used
 */
export function sentence(message) {
  const text = withReadableTimes(message instanceof Error ? message.message : String(message))
    .replace("set `force` (--force)", `tick “${FORCE}”`)
    .replace(/^[a-z](?=[a-z]*\s)/, (first) => first.toUpperCase());
  return /[.!?]$/.test(text) ? text : `${text}.`;
}

/**
 * @param {string} text an IP, or IP:PORT
 * @returns {{ip: string, port?: string} | undefined}
 */
export function splitAddress(text) {
  const [, four, six, port] = /^(?:(\d+(?:\.\d+){3})|\[(.+)\])(?::(\d+))?$/.exec(text) ?? [];
  if (four || six) return { ip: four ?? six, port };
  return /^[\da-f:.]+$/i.test(text) && URL.canParse(`http://[${text}]`) ? { ip: text } : undefined;
}
