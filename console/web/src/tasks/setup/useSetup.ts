import { useState } from "react";
import type { CreateResponse, RepositoryRequest } from "../../api/schema";
import { useStored } from "../composer/useStored";
import type { History } from "./history";

export type Setup = ReturnType<typeof useSetup>;

/** What a new session may be given besides its prompt and files. */
export function useSetup() {
  const [storedRepository, storeRepository] = useStored("terret.repository");
  const [schema, setSchema] = useStored("terret.schema");
  const [history, setHistory] = useState<History>();
  const repository: RepositoryRequest | undefined = storedRepository
    ? JSON.parse(storedRepository)
    : undefined;
  const setRepository = (repository?: RepositoryRequest) => storeRepository(JSON.stringify(repository) ?? "");

  const taskFor = (message: Record<string, unknown>): CreateResponse => ({
    input: [...(history?.messages ?? []), message],
    repository,
    text: schema
      ? { format: { type: "json_schema", name: "result", schema: JSON.parse(schema) } }
      : undefined,
  });

  function clear() {
    setRepository();
    setSchema("");
    setHistory(undefined);
  }
  return { repository, setRepository, schema, setSchema, history, setHistory, taskFor, clear };
}
