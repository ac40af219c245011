import { Check, ShieldQuestionMark, X } from "lucide-react";
import { type MouseEvent, useState } from "react";
import { useAction } from "../api/cache";
import { api } from "../api/client";
import type { Approval, ApprovalStatus, Verdict } from "../api/schema";
import { useCan } from "../app/identity";
import { Badge, type BadgeTone } from "../ui/Badge";
import { Button } from "../ui/Button";
import { Expiry } from "../ui/Expiry";
import { Problem } from "../ui/states";
import { CallArguments } from "./CallArguments";

const STATUSES: Record<ApprovalStatus, [BadgeTone, string]> = {
  pending: ["warn", "Needs approval"],
  approved: ["good", "Approved"],
  denied: ["bad", "Denied"],
  expired: ["bad", "Expired, so denied"],
  cancelled: ["plain", "No longer asked"],
};

type Props = {
  call: Pick<Approval, "id" | "name" | "arguments" | "expires_at">;
  /** Absent while it is not known. */
  status?: ApprovalStatus;
  reason?: string | null;
};

export function ApprovalCard({ call, status, reason }: Props) {
  const isPending = status === "pending";
  return (
    <section className="request" data-pending={isPending} aria-label={`Approval of ${call.name}`}>
      <div className="row wrap">
        <ShieldQuestionMark />
        <span className="strong">{call.name}</span>
        {status && <Badge tone={STATUSES[status][0]}>{STATUSES[status][1]}</Badge>}
        {isPending && <Expiry at={call.expires_at} />}
      </div>
      <CallArguments json={call.arguments} />
      {reason && <p className="verbatim muted">Reason: {reason}</p>}
      {isPending && <Decision id={call.id} />}
    </section>
  );
}

function Decision({ id }: { id: string }) {
  const [reason, setReason] = useState("");
  const decide = useAction(
    (decision: Verdict) =>
      api.POST("/v1/approvals/{approval_id}/decision", {
        params: { path: { approval_id: id } },
        body: { decision, reason: (decision === "deny" && reason.trim()) || undefined },
      }),
    ["inbox", "approval"],
  );
  const button = (decision: Verdict) => ({
    busy: decide.isPending && decide.variables === decision,
    // The second half of a double click may fall on the next call, which nobody has read.
    onClick: ({ detail }: MouseEvent) => decide.isPending || detail > 1 || decide.mutate(decision),
  });

  if (!useCan("run")) {
    return (
      <p className="muted">
        Deciding needs the <code>run</code> scope.
      </p>
    );
  }
  return (
    <>
      <Problem error={decide.error} />
      <div className="row wrap reply">
        <input
          aria-label="Reason for denying"
          placeholder="Reason for denying (optional)"
          value={reason}
          onChange={({ target }) => setReason(target.value)}
        />
        <Button icon={X} {...button("deny")}>
          Deny
        </Button>
        <Button icon={Check} tone="primary" {...button("approve")}>
          Approve
        </Button>
      </div>
    </>
  );
}
