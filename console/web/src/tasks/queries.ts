import { infiniteQueryOptions, queryOptions } from "@tanstack/react-query";
import { api, data } from "../api/client";
import type { Status, Turn } from "../api/schema";

/** Other clients start tasks too, and no feed covers a whole tenant. */
const POLL_MS = 5_000;

export type SessionFilter = { q?: string; status?: Status; harness?: string };

export const sessionsQuery = (filter: SessionFilter = {}) =>
  infiniteQueryOptions({
    queryKey: ["sessions", filter],
    queryFn: ({ pageParam: cursor }) =>
      data(api.GET("/v1/sessions", { params: { query: { ...filter, cursor, limit: 50 } } })),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
    select: ({ pages }) => pages.flatMap((page) => page.sessions),
    refetchInterval: POLL_MS,
  });

/** Any other turn has no response, trace or change of its own. */
export const ranHere = ({ imported, inherited }: Turn) => !imported && !inherited;

export const sessionQuery = (session_id: string) =>
  queryOptions({
    queryKey: ["session", session_id],
    queryFn: () => data(api.GET("/v1/sessions/{session_id}", { params: { path: { session_id } } })),
    refetchInterval: ({ state }) => state.data !== undefined && POLL_MS,
  });
