import type { FileDiff, FileStatus } from "../api/schema";
import { Exact } from "../text/Exact";
import { Badge, type BadgeTone } from "../ui/Badge";
import { Fold } from "../ui/Fold";
import { count } from "../ui/format";
import { Hunks } from "./Hunks";

const STATUSES: Record<FileStatus, [BadgeTone, string]> = {
  added: ["good", "Added"],
  modified: ["plain", "Modified"],
  deleted: ["bad", "Deleted"],
  renamed: ["active", "Renamed"],
};
const PLAIN = "100644";
const MODES: Record<string, string> = { [PLAIN]: "a plain file", "100755": "executable", "120000": "a link" };

export function LineCounts({
  of: { additions, deletions },
}: {
  of: { additions: number; deletions: number };
}) {
  return (
    <span className="line-counts mono nowrap">
      {additions > 0 && <span className="good">+{count(additions)}</span>}{" "}
      {deletions > 0 && <span className="bad">−{count(deletions)}</span>}
    </span>
  );
}

/** What the lines do not tell. */
function remarks({ status, binary, truncated, hunks, old_mode, new_mode }: FileDiff): string {
  const mode = new_mode && new_mode !== (old_mode ?? PLAIN) && (MODES[new_mode] ?? new_mode);
  const isBare = !binary && !truncated && !hunks.length;
  return [
    mode && `It is ${old_mode ? "now " : ""}${mode}.`,
    binary && "It is binary or very large, so its change is only in the patch.",
    truncated && "Its change is too long to show whole. The patch has all of it.",
    isBare && (status === "added" || status === "deleted" ? "It is empty." : "Its content is the same."),
  ]
    .filter(Boolean)
    .join(" ");
}

export function FileChange({ file, startsOpen }: { file: FileDiff; startsOpen: boolean }) {
  const [tone, status] = STATUSES[file.status];
  const remark = remarks(file);
  const summary = (
    <>
      <span className="grow mono">
        <Exact text={file.old_path ? `${file.old_path} → ${file.path}` : file.path} />
      </span>
      <LineCounts of={file} />
      <Badge tone={tone}>{status}</Badge>
    </>
  );
  return (
    <Fold className="panel file-change" summary={summary} startsOpen={startsOpen}>
      {remark && <p className="muted">{remark}</p>}
      {file.hunks.length > 0 && <Hunks of={file.hunks} />}
    </Fold>
  );
}
