// What the Files tab says of a run.

import { formatNumber, joinPresent, plural } from "../frame/format.js";
import { WAITING } from "../frame/run_client.js";

/** Tell whether a run scores the files. One without a model only examines or opens them. */
export const isScoringRun = (view) => "model" in view.asked;

/** Count the table rows that a run will make: one for each input row and model, or in a comparison, each input row. */
export function rowsDue({ total, asked }) {
  if (asked.task === "compared") return total;
  const modelCount = 1 + (asked.others?.length ?? 0);
  return total * modelCount;
}

/** Return the status line for a view. `entries` are the rows on screen. */
export function describeRun(view, entries) {
  const count = view.slices ? entries.length : 0;
  const share = `${formatNumber(count)} of ${plural(rowsDue(view), "row")}`;
  const hasScoredSome = count > 0 && Boolean(view.total);
  switch (view.state) {
    case "reading":
      if (!view.total) return "Opening…";
      return count ? `Scored ${share}…` : `Reading, ${formatNumber(100 * view.share)}% done…`;
    case "stopped":
      return hasScoredSome ? `Stopped after ${share}.` : "Stopped.";
    case "cut":
      return joinPresent([view.message, hasScoredSome && `The run was cut off after ${share}.`]);
    case "failed":
      return hasScoredSome ? `Failed after ${share}. ${view.message}` : view.message;
    case "done":
      return describeDone(view, entries);
    default:
      return isScoringRun(view) ? WAITING[view.state] : "Reading the files…";
  }
}

/** Return the status line for a run that has finished examining, opening or scoring the files. */
function describeDone(view, entries) {
  const leftOut = view.left_out?.length ? `${plural(view.left_out.length, "file")} left out; see above.` : "";
  if (!view.slices) return `${plural(view.total, "row")} found. Ready to score. ${leftOut}`;
  const failures = entries.filter((entry) => entry.error).length;
  const failed = failures && `${formatNumber(failures)} could not be scored; sort by Remarks to see why.`;
  if (!view.total) {
    const opened = entries.length ? plural(entries.length, "result") : plural(view.suites.length, "suite");
    return joinPresent([`Opened ${opened}.`, failed, leftOut]);
  }
  const perModel = rowsDue(view) > view.total ? ", counting each model's" : "";
  return joinPresent([`Scored ${plural(entries.length - failures, "row")}${perModel}.`, failed, leftOut]);
}
