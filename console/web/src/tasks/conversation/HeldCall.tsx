import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { refresh } from "../../api/cache";
import { api, data } from "../../api/client";
import type { OutputItem } from "../../api/schema";
import { ApprovalCard } from "../../inbox/ApprovalCard";

export type Decision = Extract<OutputItem, { type: "approval_response" }>;

type Props = {
  call: Extract<OutputItem, { type: "approval_request" }>;
  decision?: Decision;
  isRunning: boolean;
};

export function HeldCall({ call, decision, isRunning }: Props) {
  // The response has a decision only once the CLI was told, which a task that was cut off never was.
  const stored = useQuery({
    queryKey: ["approval", call.id, isRunning],
    queryFn: () =>
      data(api.GET("/v1/approvals/{approval_id}", { params: { path: { approval_id: call.id } } })),
    enabled: !decision,
  }).data;
  const status = decision?.outcome ?? stored?.status ?? (isRunning ? "pending" : undefined);

  // The count in the navigation follows what is on show, rather than its next poll.
  useEffect(() => {
    if (status !== "pending") return;
    refresh("inbox");
    return () => void refresh("inbox");
  }, [status]);

  return <ApprovalCard call={call} status={status} reason={decision?.reason ?? stored?.reason} />;
}
