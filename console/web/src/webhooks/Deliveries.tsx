import { useInfiniteQuery } from "@tanstack/react-query";
import { Eye, RotateCw, Send } from "lucide-react";
import { useState } from "react";
import { useAction, useIsChanging } from "../api/cache";
import { api, data } from "../api/client";
import type { DeliveryAttempt, WebhookDelivery } from "../api/schema";
import { Code } from "../text/Code";
import { Badge, type BadgeTone } from "../ui/Badge";
import { IconButton } from "../ui/Button";
import { DialogButton } from "../ui/Dialog";
import { duration } from "../ui/format";
import { Section } from "../ui/Page";
import { Empty, Loaded, More, Problem } from "../ui/states";
import { Table } from "../ui/Table";
import { Time } from "../ui/Time";

type Status = WebhookDelivery["status"];

const STATUSES: Record<Status, [BadgeTone, string]> = {
  pending: ["active", "Pending"],
  succeeded: ["good", "Succeeded"],
  failed: ["bad", "Failed"],
};
const POLL_MS = 3_000;

export const describeAttempt = ({ status_code, error, duration_ms }: DeliveryAttempt) =>
  `${status_code ? `HTTP ${status_code}` : (error ?? "No answer")} (${duration(duration_ms)})`;

export function Deliveries({ webhookId: webhook_id }: { webhookId: string }) {
  const [status, setStatus] = useState<Status>();
  const query = useInfiniteQuery({
    queryKey: ["deliveries", webhook_id, status],
    queryFn: ({ pageParam: cursor }) =>
      data(
        api.GET("/v1/webhooks/{webhook_id}/deliveries", {
          params: { path: { webhook_id }, query: { status, cursor, limit: 50 } },
        }),
      ),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
    select: ({ pages }) => pages.flatMap((page) => page.deliveries),
    // Polling pauses during a change, which may be the webhook’s deletion.
    refetchInterval: !useIsChanging() && POLL_MS,
  });
  const redeliver = useAction(
    (delivery_id: string) =>
      api.POST("/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/redeliver", {
        params: { path: { webhook_id, delivery_id } },
      }),
    ["deliveries"],
  );

  const filter = (
    <select
      aria-label="Filter by status"
      onChange={({ target }) => setStatus((target.value as Status) || undefined)}
    >
      <option value="">Any status</option>
      {Object.entries(STATUSES).map(([status, [, label]]) => (
        <option key={status} value={status}>
          {label}
        </option>
      ))}
    </select>
  );
  return (
    <Section title="Deliveries" about="The last seven days, newest first." actions={filter}>
      <Problem error={redeliver.error} />
      <Loaded query={query}>
        {(deliveries) => (
          <Table
            label="Deliveries"
            rows={deliveries}
            rowKey={({ id }) => id}
            empty={<Empty icon={Send} title={status ? "No delivery matches" : "Nothing has been sent yet"} />}
            columns={[
              { title: "Event", cell: ({ event }) => <span className="strong">{event.type}</span> },
              {
                title: "Status",
                cell: ({ status }) => <Badge tone={STATUSES[status][0]}>{STATUSES[status][1]}</Badge>,
              },
              { title: "Last attempt", cell: (delivery) => <LastAttempt of={delivery} /> },
              { title: "Created", cell: ({ created_at }) => <Time seconds={created_at} /> },
            ]}
            actions={(delivery) => (
              <>
                <DialogButton title="Delivery details" icon={Eye}>
                  <Details of={delivery} />
                </DialogButton>
                <IconButton
                  icon={RotateCw}
                  label="Redeliver"
                  busy={redeliver.isPending && redeliver.variables === delivery.id}
                  onClick={() => redeliver.mutate(delivery.id)}
                />
              </>
            )}
          />
        )}
      </Loaded>
      <More of={query} />
    </Section>
  );
}

function LastAttempt({ of: { attempts, next_attempt_at } }: { of: WebhookDelivery }) {
  const last = attempts.at(-1);
  if (!last) return <span className="muted">None yet</span>;
  return (
    <>
      {describeAttempt(last)}
      {next_attempt_at != null && (
        <span className="block muted small">
          Again at <Time seconds={next_attempt_at} exact />
        </span>
      )}
    </>
  );
}

function Details({ of: { event, attempts } }: { of: WebhookDelivery }) {
  return (
    <div className="stack">
      <Code label="Event" code={JSON.stringify(event, null, 2)} language="json" />
      <Table
        label="Attempts"
        rows={attempts.map((attempt, index) => ({ ...attempt, number: index + 1 }))}
        rowKey={({ number }) => String(number)}
        empty={<p className="muted">No attempt has been made yet.</p>}
        columns={[
          { title: "Attempt", cell: ({ number }) => number },
          { title: "Started", cell: ({ started_at }) => <Time seconds={started_at} exact /> },
          { title: "Result", cell: describeAttempt },
        ]}
      />
    </div>
  );
}
