import { useQuery } from "@tanstack/react-query";
import { basesQuery } from "../api/queries";
import type { Base, Harness } from "../api/schema";

export function useBase(harness: Harness | undefined): Base | undefined {
  return useQuery(basesQuery).data?.find(({ id }) => id === harness?.base);
}
