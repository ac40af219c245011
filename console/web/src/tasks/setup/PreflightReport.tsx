import { useQuery } from "@tanstack/react-query";
import { harnessesQuery } from "../../api/queries";
import type { Preflight } from "../../api/schema";
import { Notice } from "../../ui/states";

export function PreflightReport({ of: { ok, harness_id, model, blockers, warnings } }: { of: Preflight }) {
  const harness = useQuery(harnessesQuery).data?.find(({ id }) => id === harness_id);
  return (
    <>
      {ok && (
        <Notice tone="good">
          It would be accepted, and run on {harness?.name ?? harness_id} with {model}.
          <span className="block muted small">No model, MCP server or repository was contacted.</span>
        </Notice>
      )}
      {blockers.map(({ message }) => (
        <Notice key={message} tone="bad">
          {message}
        </Notice>
      ))}
      {warnings.map(({ message }) => (
        <Notice key={message} tone="warn">
          {message}
        </Notice>
      ))}
    </>
  );
}
