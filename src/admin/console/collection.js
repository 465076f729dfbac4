// One of the API's collections as a search, a page of rows, and the way to its other pages.

import { element } from "./dom.js";
import { Feed } from "./feed.js";
import { box, button, enable } from "./parts.js";
import { inAddress, putInAddress, searchForm, searched } from "./search.js";
import { table } from "./table.js";
import { counted, grouped } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Position, Values } from "./types.js" */

const ROWS = 50;

/**
 * @template Row
 * @param {object} collection
 * @param {string} collection.name its path, and the member of the answer that has the rows
 * @param {string} collection.noun
 * @param {HTMLElement[]} collection.fields
 * @param {(Column<Row> | false)[]} collection.columns
 * @param {(row: Row) => string} collection.keyOf
 * @param {(values: Values) => Values} [collection.parametersOf] where they are not just what the fields hold
 */
export function collection({ name, noun, fields, columns, keyOf, parametersOf = (values) => values }) {
  /** @type {Position | undefined} */
  let position;
  const count = element("span", { id: "count", className: "count", role: "status" });
  const first = button("First", () => turnTo(""));
  const previous = button("Previous", () => turnTo(position?.previous ?? ""));
  const next = button("Next", () => turnTo(position?.next ?? ""));
  const form = searchForm(fields, () => feed.load(true));

  /** @param {string} cursor */
  function turnTo(cursor) {
    putInAddress({ ...searched(form), cursor });
    feed.load(true);
    if (section.getBoundingClientRect().top < 0) section.scrollIntoView();
  }

  /** @param {(Position & Record<string, Row[]>) | undefined} answer */
  function render(answer) {
    position = answer;
    enable(first, Boolean(inAddress("cursor")));
    enable(previous, Boolean(answer?.offset));
    enable(next, Boolean(answer?.next));
    const [rows, offset, total] = [answer?.[name] ?? [], answer?.offset ?? 0, answer?.total ?? 0];
    const range = rows.length && rows.length < total ? `${grouped(offset + 1)}–${grouped(offset + rows.length)} of ` : "";
    const words = answer ? range + counted(total, noun) : "";
    if (count.textContent !== words) count.textContent = words;

    const isSearch = Object.keys(searched(form)).length > 0;
    const nothing = total ? "The list has grown shorter, and ends before this page." : isSearch ? "Nothing matches." : "There are none.";
    return [table(name, columns, rows, keyOf), answer && !rows.length && element("p", { className: "empty" }, nothing)];
  }

  const request = () => ({ path: name, parameters: { ...parametersOf(searched(form)), cursor: inAddress("cursor"), limit: String(ROWS) } });
  const feed = new Feed({ form, request, render });
  const pages = element("nav", { className: "bar", ariaLabel: "Pages" }, first, previous, next);
  const section = element("section", { className: "panel" }, form, box("pager", count, pages, feed.controls), feed.body);
  render(undefined);
  return { parts: [section], feed };
}
