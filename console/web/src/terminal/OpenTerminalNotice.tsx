import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { Notice } from "../ui/states";
import { terminalQuery } from "./queries";

/** It asks only about a terminal that this tab has seen open, so most sessions cost no request. */
export function OpenTerminalNotice({ sessionId }: { sessionId: string }) {
  const { data } = useQuery({
    ...terminalQuery(sessionId),
    enabled: ({ state }) => state.data?.open === true,
    refetchInterval: 5_000,
  });
  if (!data?.open) return null;
  return (
    <Notice>
      No task can start while <Link href={`/tasks/${sessionId}/terminal`}>the terminal</Link> is open.
    </Notice>
  );
}
