import type { Trace } from "../api/schema";
import { Badge, type BadgeTone } from "../ui/Badge";
import { duration } from "../ui/format";
import { Table } from "../ui/Table";
import { Time } from "../ui/Time";

type Attempt = Trace["attempts"][number];

const STATES: Record<Attempt["state"], [BadgeTone, string]> = {
  running: ["active", "Running"],
  ended: ["plain", "Ended"],
  not_delivered: ["plain", "Never arrived"],
  runner_restarted: ["warn", "Runner restarted"],
  lease_expired: ["warn", "Lease ran out"],
};

/** Each time that a task was handed to a runner. */
export function Attempts({ of: attempts }: { of: Attempt[] }) {
  if (!attempts.length) return null;
  return (
    <Table
      label="Attempts"
      rows={attempts}
      rowKey={({ number }) => String(number)}
      columns={[
        { title: "Attempt", cell: ({ number }) => number },
        { title: "Runner", cell: ({ runner_id }) => <span className="mono">{runner_id}</span> },
        { title: "Started", cell: ({ started_at_ms }) => <Time seconds={started_at_ms / 1000} exact /> },
        {
          title: "Lasted",
          cell: ({ started_at_ms, ended_at_ms }) =>
            ended_at_ms && duration(Math.max(ended_at_ms - started_at_ms, 0)),
        },
        { title: "State", cell: ({ state }) => <Badge tone={STATES[state][0]}>{STATES[state][1]}</Badge> },
      ]}
    />
  );
}
