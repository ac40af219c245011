import { queryOptions } from "@tanstack/react-query";
import { api, data } from "../api/client";

/** Whether a session’s terminal is open. Asking opens nothing. */
export const terminalQuery = (session_id: string) =>
  queryOptions({
    queryKey: ["terminal", session_id],
    queryFn: () => data(api.GET("/v1/sessions/{session_id}/terminal", { params: { path: { session_id } } })),
    staleTime: 0,
  });
