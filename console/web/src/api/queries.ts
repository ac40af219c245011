/** The reads that more than one screen shares. */

import { queryOptions } from "@tanstack/react-query";
import { allPages, api, data } from "./client";
import type { Response } from "./schema";

/** Names another tenant, for an operator. */
export type InTenant = { tenant_id?: string };

export const basesQuery = queryOptions({
  queryKey: ["bases"],
  queryFn: async () => (await data(api.GET("/v1/bases"))).bases,
  refetchInterval: ({ state }) => state.data?.some((base) => base.status === "installing") && 2_000,
});

export const harnessesQuery = queryOptions({
  queryKey: ["harnesses"],
  queryFn: async () => (await data(api.GET("/v1/harnesses"))).harnesses,
});

export const modelsQuery = (harness_id: string) =>
  queryOptions({
    queryKey: ["models", harness_id],
    queryFn: () => data(api.GET("/v1/harnesses/{harness_id}/models", { params: { path: { harness_id } } })),
  });

/** What some harness can run. */
export const anyModelQuery = queryOptions({
  queryKey: ["models"],
  queryFn: async () => (await data(api.GET("/v1/models"))).data,
});

export const connectionsQuery = (query: InTenant = {}) =>
  queryOptions({
    queryKey: ["connections", query],
    queryFn: async () => (await data(api.GET("/v1/connections", { params: { query } }))).connections,
  });

export const keysQuery = (tenant: InTenant) =>
  queryOptions({
    queryKey: ["keys", tenant],
    queryFn: () =>
      allPages(
        (cursor) => api.GET("/v1/keys", { params: { query: { ...tenant, cursor, limit: 100 } } }),
        (page) => page.keys,
      ),
  });

export const usersQuery = (tenant: InTenant) =>
  queryOptions({
    queryKey: ["users", tenant],
    queryFn: () =>
      allPages(
        (cursor) => api.GET("/v1/users", { params: { query: { ...tenant, cursor, limit: 100 } } }),
        (page) => page.users,
      ),
  });

export const tenantsQuery = queryOptions({
  queryKey: ["tenants"],
  queryFn: () =>
    allPages(
      (cursor) => api.GET("/v1/tenants", { params: { query: { cursor, limit: 100 } } }),
      (page) => page.tenants,
    ),
});

export const turnsQuery = (session_id: string) =>
  queryOptions({
    queryKey: ["turns", session_id],
    queryFn: () =>
      allPages(
        (cursor) =>
          api.GET("/v1/sessions/{session_id}/turns", { params: { path: { session_id }, query: { cursor } } }),
        (page) => page.turns,
      ),
  });

export const responseQuery = (response_id: string) =>
  queryOptions({
    queryKey: ["response", response_id],
    queryFn: async () =>
      (await data(api.GET("/v1/responses/{response_id}", { params: { path: { response_id } } }))) as Response,
  });

export const secretsQuery = queryOptions({
  queryKey: ["secrets"],
  queryFn: async () => (await data(api.GET("/v1/secrets"))).secrets,
});

export const artifactsQuery = (session_id: string) =>
  queryOptions({
    queryKey: ["artifacts", session_id],
    queryFn: async () =>
      (await data(api.GET("/v1/sessions/{session_id}/files", { params: { path: { session_id } } }))).files,
  });

type InputPart = { type: string; filename?: string | null };

/** What a turn’s text does not tell: its attachments, and for a resume the person’s note. */
export const inputQuery = (response_id: string) =>
  queryOptions({
    queryKey: ["input", response_id],
    staleTime: Infinity,
    queryFn: async () => {
      const params = { path: { response_id } };
      const items = (await data(api.GET("/v1/responses/{response_id}/input_items", { params }))).data;
      const resume = items.find(({ type }) => type === "resume");
      const attachments = items
        .flatMap((item) => (item.content ?? []) as InputPart[])
        .filter(({ type }) => type === "input_file" || type === "input_image")
        .map(({ type, filename }) => filename ?? (type === "input_image" ? "an image" : "a file"));
      return { attachments, resume: resume && { note: String(resume.note ?? "") } };
    },
  });
