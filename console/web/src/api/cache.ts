import { QueryClient, useIsMutating, useMutation } from "@tanstack/react-query";
import { ApiError } from "./client";

export const cache = new QueryClient({
  defaultOptions: {
    // A server on this machine is there even when the browser believes that it is offline.
    queries: {
      networkMode: "always",
      staleTime: 2_000,
      retry: (failures, error) => failures < 2 && error instanceof ApiError && error.mayPass,
    },
    // What was sent may be a secret, so it is forgotten with its form.
    mutations: { networkMode: "always", gcTime: 0 },
  },
});

/** Reloads the queries whose keys start with these names. */
export async function refresh(...names: string[]) {
  await Promise.all(names.map((name) => cache.invalidateQueries({ queryKey: [name] })));
}

/** A change, which is pending until the queries that it `affects` have been reloaded. */
export function useAction<Result, Input = void>(
  run: (input: Input) => Promise<Result>,
  affects: string[] = [],
) {
  return useMutation({ mutationFn: run, onSuccess: () => refresh(...affects) });
}

/** A steer does not count: it can be pending for as long as a command runs. */
export function useIsChanging(): boolean {
  return useIsMutating({ predicate: ({ options }) => options.mutationKey?.[0] !== "steer" }) > 0;
}
