import { ApiError } from "../../api/client";
import { Notice } from "../../ui/states";
import type { SteerState } from "./useSteer";

/** Why a steer’s text is still in the composer. One that landed is in the conversation instead. */
export function SteerStatus({ of: { status, data, error } }: { of: SteerState }) {
  if (status === "pending") return <Notice>Sent. The agent takes a message between its steps.</Notice>;
  if (error) {
    const wasRefused = error instanceof ApiError && error.status >= 400 && error.status < 500;
    return (
      <Notice tone="bad">
        {error.message}{" "}
        {!wasRefused && "The message may still land: look for it above before you send it again."}
      </Notice>
    );
  }
  if (data?.outcome === "missed")
    return (
      <Notice tone="warn">The task ended before the agent had this. You can send it as a follow-up.</Notice>
    );
  if (data?.outcome === "unknown")
    return (
      <Notice tone="warn">The task was interrupted, and it is unknown whether the agent had this.</Notice>
    );
  return null;
}
