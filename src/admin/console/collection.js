// Shows one of the admin API's collections as a search form, a table with one page of rows, and paging
// buttons.

import { element } from "./dom.js";
import { PolledView } from "./polled_view.js";
import { box, button, enable } from "./parts.js";
import { urlParam, setUrlParams, searchForm, searched } from "./search.js";
import { table } from "./table.js";
import { counted, grouped } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Position, Values } from "./types.js" */

const ROWS = 50;

/**
 * @template Row
 * @param {object} collection
 * @param {string} collection.name the API path, which is also the reply's field that holds the rows
 * @param {string} collection.noun
 * @param {HTMLElement[]} collection.fields
 * @param {(Column<Row> | false)[]} collection.columns
 * @param {(row: Row) => string} collection.keyOf
 * @param {(values: Values) => Values} [collection.parametersOf] maps form values to query parameters
 */
export function collection({ name, noun, fields, columns, keyOf, parametersOf = (values) => values }) {
  /** @type {Position | undefined} */
  let position;
  const count = element("span", { id: "count", className: "count", role: "status" });
  const first = button("First", () => turnTo(""));
  const previous = button("Previous", () => turnTo(position?.previous ?? ""));
  const next = button("Next", () => turnTo(position?.next ?? ""));
  const form = searchForm(fields, () => polledView.load(true));

  /** @param {string} cursor */
  function turnTo(cursor) {
    setUrlParams({ ...searched(form), cursor });
    polledView.load(true);
    if (section.getBoundingClientRect().top < 0) section.scrollIntoView();
  }

  /** @param {(Position & Record<string, Row[]>) | undefined} answer */
  function render(answer) {
    position = answer;
    enable(first, Boolean(urlParam("cursor")));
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

  const request = () => ({ path: name, parameters: { ...parametersOf(searched(form)), cursor: urlParam("cursor"), limit: String(ROWS) } });
  const polledView = new PolledView({ form, request, render });
  const pages = element("nav", { className: "bar", ariaLabel: "Pages" }, first, previous, next);
  const section = element("section", { className: "panel" }, form, box("pager", count, pages, polledView.controls), polledView.body);
  render(undefined);
  return { parts: [section], polledView, form };
}
