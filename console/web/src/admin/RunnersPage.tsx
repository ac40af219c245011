import { useQuery } from "@tanstack/react-query";
import { Pause, Play, ServerOff } from "lucide-react";
import { useAction } from "../api/cache";
import { api, data } from "../api/client";
import { basesQuery } from "../api/queries";
import type { EgressEnforcement, Runner } from "../api/schema";
import { abilities, approvable } from "../harnesses/abilities";
import { BaseStatus } from "../harnesses/BaseStatus";
import { Badge } from "../ui/Badge";
import { Button } from "../ui/Button";
import { Page, Section } from "../ui/Page";
import { Empty, Loaded } from "../ui/states";
import { Table } from "../ui/Table";
import { Time } from "../ui/Time";

const ENFORCEMENTS: Record<EgressEnforcement, string> = {
  namespace: "By namespace",
  landlock: "By Landlock",
};

function Identity({ of: { id, separates_tenants, previews } }: { of: Runner }) {
  return (
    <>
      <span className="block mono">{id}</span>
      <span className="block muted small">
        {separates_tenants ? "A user for each session" : "One tenant only"} ·{" "}
        {previews ? "Office previews" : "No Office previews"}
      </span>
    </>
  );
}

function Status({ of: { connected, draining, running_tasks } }: { of: Runner }) {
  return (
    <div className="row wrap">
      {connected ? <Badge tone="good">Connected</Badge> : <Badge tone="warn">Away</Badge>}
      {draining && <Badge tone="warn">{running_tasks ? "Draining" : "Drained"}</Badge>}
    </div>
  );
}

function DrainButton({ of: { id, draining } }: { of: Runner }) {
  const params = { path: { runner_id: id } };
  const change = useAction(
    () => api.PATCH("/v1/runners/{runner_id}", { params, body: { draining: !draining } }),
    ["runners"],
  );
  const label = draining ? "Undrain" : "Drain";
  return (
    <div className="row wrap">
      <Button
        icon={draining ? Play : Pause}
        className="compact"
        aria-label={`${label} ${id}`}
        busy={change.isPending}
        onClick={() => change.mutate()}
      >
        {label}
      </Button>
      {change.error && (
        <p className="small trouble" role="alert">
          {change.error.message}
        </p>
      )}
    </div>
  );
}

export function RunnersPage() {
  const runners = useQuery({
    queryKey: ["runners"],
    queryFn: () => data(api.GET("/v1/runners")),
    refetchInterval: 5_000,
  });
  const none = (
    <Empty icon={ServerOff} title="No runner is connected">
      Tasks cannot start until one is. The server’s log says why.
    </Empty>
  );
  return (
    <Page
      title="Runners"
      about="The machines on which agents work. A draining runner finishes its tasks and gets no more."
    >
      <Loaded query={runners}>
        {({ runners }) => (
          <Table
            label="Runners"
            rows={runners}
            actions={(runner) => <DrainButton of={runner} />}
            rowKey={({ id }) => id}
            empty={none}
            columns={[
              { title: "Runner", cell: (runner) => <Identity of={runner} /> },
              { title: "Status", cell: (runner) => <Status of={runner} /> },
              {
                title: "Egress limits",
                cell: ({ egress }) => (egress ? ENFORCEMENTS[egress] : "Not possible"),
              },
              { title: "Lease until", cell: (runner) => <Time seconds={runner.lease_expires_at} exact /> },
              {
                title: "Tasks",
                cell: ({ running_tasks, capacity, draining }) =>
                  draining ? running_tasks : `${running_tasks} of ${capacity}`,
              },
            ]}
          />
        )}
      </Loaded>
      <Section title="Bases" about="The agent CLIs that a harness can be built on.">
        <Loaded query={useQuery(basesQuery)}>
          {(bases) => (
            <Table
              label="Bases"
              rows={bases}
              rowKey={({ id }) => id}
              empty={none}
              columns={[
                { title: "Base", cell: ({ label }) => <span className="strong">{label}</span> },
                { title: "Version", cell: ({ version }) => version ?? "The operator’s own" },
                { title: "Format", cell: ({ api }) => api },
                { title: "Supports", cell: abilities },
                { title: "Approvals", cell: approvable },
                { title: "Status", cell: (base) => <BaseStatus base={base} /> },
              ]}
            />
          )}
        </Loaded>
      </Section>
    </Page>
  );
}
