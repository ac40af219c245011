import type { Budget, Response } from "../../api/schema";
import { StatusBadge } from "../../ui/Badge";
import { dollars, plural } from "../../ui/format";
import { Notice } from "../../ui/states";
import { Time } from "../../ui/Time";
import { Interruption, isInterrupted } from "./Interruption";

const BUDGETS: Record<Budget, string> = {
  max_steps: "steps",
  timeout: "time",
  max_output_tokens: "output tokens",
  max_output_bytes: "output",
  max_cost_usd: "cost",
};

/** How a task ended, and what it used. */
export function Outcome({ response, isLast }: { response: Response; isLast: boolean }) {
  const { status, error, incomplete_details, metadata, model, usage } = response;
  const warnings = new Set([
    metadata.model_fallback_reason,
    ...(metadata.warnings ?? []).map(({ message }) => message),
  ]);
  return (
    <>
      {isInterrupted(response) ? (
        <Interruption response={response} isLast={isLast} />
      ) : (
        status === "failed" && <Notice tone="bad">{error?.message}</Notice>
      )}
      {incomplete_details && (
        <Notice tone="warn">
          The task reached its limit on {BUDGETS[incomplete_details.reason]}. A follow-up continues it.
        </Notice>
      )}
      {[...warnings].filter(Boolean).map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      <p className="facts" role="status">
        <StatusBadge status={status} />
        <span>{model}</span>
        {usage && <span>{plural(usage.total_tokens, "token")}</span>}
        {usage && <span>{dollars(usage.cost_usd)}</span>}
        <Time seconds={response.completed_at ?? response.created_at} />
      </p>
    </>
  );
}
