// The Rules screen, and the dialogs that add and remove a word rule.

import { ask, hasRole } from "./api.js";
import { collection } from "./collection.js";
import { confirm } from "./dialog.js";
import { gameField, input, reasonField } from "./forms.js";
import { showNotice } from "./notices.js";
import { button, facts, bidiIsolated, time } from "./parts.js";
import { propose } from "./preview.js";
import { counted } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Outcome, Rule, Screen } from "./types.js" */

/** @type {(rule: Rule) => string} */
const gameOf = ({ game }) => game ?? "Every game";

/** @type {(rule: {word: string, reason: string, game?: string}) => Promise<Rule & Outcome>} */
const add = async ({ word, reason, game }) => (await ask("POST", "rules", { body: { word, reason, game } })).answer;

/** @type {(rule: Rule, reason: string) => Promise<unknown>} */
const remove = ({ id }, reason) => ask("DELETE", `rules/${id}`, { parameters: { reason } });

function proposeRule() {
  const fields = [input("Word", "word", { required: true }), reasonField("Reason, which the server is shown"), gameField("In the game")];
  propose("New rule", fields, async ({ word, game }, signal) => {
    /** @type {Rule & Outcome} */
    const outcome = (await ask("POST", "rules", { parameters: { dry_run: true }, body: { word, game, reason: "" }, signal })).answer;
    /** @param {string} reason */
    async function apply(reason) {
      const rule = await add({ word, reason, game });
      showNotice(["Refused “", bidiIsolated(rule.word), `”, and unlisted ${counted(rule.hits.total, "server")}.`], () => remove(rule, "undone"));
    }
    return { outcome, facts: { "Matches the word": bidiIsolated(outcome.word), In: gameOf(outcome) }, apply };
  });
}

/** @param {Rule} rule */
function confirmRemoval(rule) {
  const contents = [facts({ In: gameOf(rule), By: bidiIsolated(rule.author) }), facts({ "Refused for": bidiIsolated(rule.reason) }), reasonField()];
  confirm(`Remove the rule for “${rule.word}”`, contents, "Remove", async ({ reason }) => {
    await remove(rule, reason);
    showNotice(["Removed the rule for “", bidiIsolated(rule.word), "”."], () => add(rule));
  });
}

/** @type {() => (Column<Rule> | false)[]} */
const columns = () => [
  ["Word", "subject main", (rule) => bidiIsolated(rule.word)],
  ["Reason", "text", (rule) => bidiIsolated(rule.reason)],
  ["In", "name", gameOf],
  ["By", "name", (rule) => bidiIsolated(rule.author)],
  ["Made", "time", (rule) => time(rule.created_at)],
  hasRole("moderator") && ["Actions", "actions one", (rule) => button("Remove…", () => confirmRemoval(rule), rule.word)],
];

/** @type {Screen} */
export const rules = {
  path: "/admin/rules",
  title: "Rules",
  build: () => ({
    actions: [hasRole("moderator") && button("New rule…", proposeRule)],
    ...collection({
      name: "rules",
      noun: "rule",
      fields: [input("Text in a word, reason, author or game", "q", { type: "search" })],
      columns: columns(),
      keyOf: (rule) => rule.id,
    }),
  }),
};
