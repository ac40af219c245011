import { useAction } from "../../api/cache";
import { api, data } from "../../api/client";
import { once } from "../../api/idempotency";
import type { CreateResponse, Response } from "../../api/schema";

export function useStartTask() {
  return useAction(
    (body: CreateResponse) =>
      once(body, (header) =>
        data(api.POST("/v1/responses", { body: { ...body, background: true }, params: { header } })),
      ) as Promise<Response>,
    ["sessions", "session", "turns", "inbox"],
  );
}
