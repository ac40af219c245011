import { type MutationState, useMutation, useMutationState } from "@tanstack/react-query";
import { api, data } from "../../api/client";
import type { Steer } from "../../api/schema";

type Message = { responseId: string; input: string };
export type SteerState = MutationState<Steer, Error, Message>;

const REMEMBERED_MS = 3_600_000;

/** The answer can come after a long command, so the last steer is remembered while other screens are shown. */
export function useSteer(sessionId: string | undefined, onLanded: () => void) {
  const mutationKey = ["steer", sessionId];
  const { mutate } = useMutation({
    mutationKey,
    gcTime: REMEMBERED_MS,
    mutationFn: ({ responseId, input }: Message) =>
      data(
        api.POST("/v1/responses/{response_id}/steer", {
          params: { path: { response_id: responseId } },
          body: { input },
        }),
      ),
    onSuccess: ({ outcome }) => outcome === "landed" && onLanded(),
  });
  const last = useMutationState({ filters: { mutationKey } }).at(-1) as SteerState | undefined;
  return { send: mutate, last, isPending: last?.status === "pending" };
}
