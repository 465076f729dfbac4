// The Rules screen, and the dialogs that add and remove a word rule.

import { ask, hasRole } from "./api.js";
import { collection } from "./collection.js";
import { confirm } from "./dialog.js";
import { gameField, input, reasonField } from "./forms.js";
import { showNotice } from "./notices.js";
import { button, facts, link, bidiIsolated, time } from "./parts.js";
import { propose } from "./preview.js";
import { counted } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Preview } from "./preview.js" */
/** @import { Outcome, Rule, Screen } from "./types.js" */

/** @type {(rule: Rule) => string} */
const gameOf = ({ game }) => game ?? "Every game";

function proposeRule() {
  const fields = [input("Word or phrase", "word", { required: true }), reasonField("Reason, which the server is shown"), gameField("In the game")];
  propose("New rule", fields, async ({ word, game }, signal) => {
    /** @type {Rule & Outcome} */
    const outcome = (await ask("POST", "rules", { parameters: { dry_run: true }, body: { word, game, reason: "" }, signal })).answer;
    /** @type {Preview["apply"]} */
    async function apply(reason, expected_hits) {
      const { answer: rule, change } = await ask("POST", "rules", { parameters: { expected_hits }, body: { word, reason, game } });
      showNotice(["Refused “", bidiIsolated(rule.word), `”, and unlisted ${counted(rule.hits.total, "server")}.`], change);
    }
    return { outcome, facts: { "Matches the word": bidiIsolated(outcome.word), In: gameOf(outcome) }, apply };
  });
}

/** @param {Rule} rule */
function confirmRemoval(rule) {
  const contents = [facts({ In: gameOf(rule), By: bidiIsolated(rule.author) }), facts({ "Refused for": bidiIsolated(rule.reason) }), reasonField()];
  confirm(`Remove the rule for “${rule.word}”`, contents, "Remove", async ({ reason }) => {
    const { headers, change } = await ask("DELETE", `rules/${rule.id}`, { parameters: { reason } });
    const remaining = headers.get("Muster-Remaining-Rules");
    const other = remaining ? [" ", link("rules", { q: remaining }, "Another rule"), " still refuses it."] : [];
    showNotice(["Removed the rule for “", bidiIsolated(rule.word), "”.", ...other], change);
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
