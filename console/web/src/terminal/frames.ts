/** The server’s controls, which the API’s description cannot hold. */

import type { Error as ErrorBody, Warning } from "../api/schema";

type Closed = {
  type: "closed";
  reason: string;
  exit_code: number | null;
  error: ErrorBody | null;
  warnings: Warning[];
};

export type Control =
  | { type: "ready"; replay_bytes: number }
  | { type: "replaced" }
  | { type: "error"; error: ErrorBody }
  | Closed;

export type Ending = { tone: "info" | "warn" | "bad"; message: string };

const REASONS: Record<string, string> = {
  cancelled: "The terminal was stopped from elsewhere.",
  timeout: "The terminal reached its time limit.",
};

export function endingOf({ reason, exit_code, error, warnings }: Closed): Ending {
  const why =
    reason === "exited"
      ? `The shell exited with status ${exit_code}.`
      : (error?.message ?? REASONS[reason] ?? "The terminal is closed.");
  return {
    tone: error ? "bad" : warnings.length ? "warn" : "info",
    message: [why, ...warnings.map(({ message }) => message)].join(" "),
  };
}
