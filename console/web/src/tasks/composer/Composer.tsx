import { useQuery } from "@tanstack/react-query";
import { ArrowUp, CornerDownRight, Paperclip, Square } from "lucide-react";
import { type KeyboardEvent, useState } from "react";
import { useAction } from "../../api/cache";
import { api } from "../../api/client";
import { harnessesQuery } from "../../api/queries";
import type { CreateResponse, Session, Turn } from "../../api/schema";
import { useBase } from "../../harnesses/useBase";
import { Button } from "../../ui/Button";
import { FileButton } from "../../ui/FileButton";
import { Notice, Problem } from "../../ui/states";
import { SetupBar } from "../setup/SetupBar";
import { SetupChips } from "../setup/SetupChips";
import { useSetup } from "../setup/useSetup";
import { Attachments } from "./Attachments";
import { ModelPicker } from "./ModelPicker";
import { SteerStatus } from "./SteerStatus";
import { useAttachments } from "./useAttachments";
import { useStartTask } from "./useStartTask";
import { useSteer } from "./useSteer";
import { useStored } from "./useStored";

const PLACEHOLDERS = {
  task: "Describe a task",
  followUp: "Send a follow-up",
  steer: "Steer the running task",
  later: "Write a follow-up, to send when this task ends",
};

type Props = { session?: Session; lastTurn?: Turn; onSent: (sessionId: string) => void };

/** Starts a session, or continues `session`, or steers its running task. */
export function Composer({ session, lastTurn, onSent }: Props) {
  const harnesses = useQuery(harnessesQuery).data;
  const [text, setText] = useStored(`terret.draft.${session?.id ?? "new"}`);
  const [chosenHarness, setChosenHarness] = useStored("terret.harness");
  const [chosenModel, setChosenModel] = useState<string>();
  const attachments = useAttachments();
  const setup = useSetup();
  const start = useStartTask();
  const steer = useSteer(session?.id, () => setText(""));
  const stop = useAction(
    (session_id: string) =>
      api.POST("/v1/sessions/{session_id}/cancel", { params: { path: { session_id } } }),
    ["sessions", "session"],
  );

  // With none, the gateway picks the one that suits the model best.
  const harness = harnesses?.find(({ id }) => id === (session?.harness_id ?? chosenHarness));
  const base = useBase(harness);
  if (session && harnesses && !harness)
    return <Notice>This session’s harness was deleted, so it cannot go on.</Notice>;

  const model = chosenModel ?? lastTurn?.model;
  const isRunning = session?.status === "in_progress";
  const steerable =
    isRunning && base?.capabilities.steer && lastTurn?.status === "in_progress" && lastTurn.id;
  const isSending = start.isPending || steer.isPending;
  const canSend = text.trim() !== "" && (isRunning ? !!steerable : attachments.areReady);

  const message = { role: "user", content: [{ type: "input_text", text }, ...attachments.parts] };
  const task: CreateResponse = session
    ? { input: [message], model, metadata: { session_id: session.id } }
    : { ...setup.taskFor(message), model, metadata: { harness_id: harness?.id } };

  async function send() {
    if (!canSend || isSending) return;
    if (steerable) return steer.send({ responseId: steerable, input: text });
    // Not `mutate`, whose callback is dropped if the reloaded lists have replaced this component.
    const response = await start.mutateAsync(task).catch(() => null);
    if (!response) return;
    setText("");
    attachments.clear();
    if (!session) setup.clear();
    onSent(response.metadata.session_id);
  }

  function onKeyDown(event: KeyboardEvent) {
    const isNewLine =
      event.shiftKey || event.nativeEvent.isComposing || matchMedia("(pointer: coarse)").matches;
    if (event.key !== "Enter" || isNewLine) return;
    event.preventDefault();
    send();
  }

  const form = (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        send();
      }}
      onDragOver={(event) => event.dataTransfer.types.includes("Files") && event.preventDefault()}
      onDrop={(event) => {
        if (event.dataTransfer.files.length) event.preventDefault();
        attachments.add([...event.dataTransfer.files]);
      }}
    >
      <Problem error={start.error ?? stop.error} />
      {steer.last?.variables?.input === text && <SteerStatus of={steer.last} />}
      {!session && <SetupChips of={setup} />}
      <Attachments of={attachments} />
      {steerable && attachments.list.length > 0 && (
        <p className="muted small">A steer is only text. These files wait for your next follow-up.</p>
      )}
      <textarea
        aria-label={session ? "Follow-up" : "Task"}
        placeholder={PLACEHOLDERS[!session ? "task" : steerable ? "steer" : isRunning ? "later" : "followUp"]}
        value={text}
        readOnly={isSending}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={onKeyDown}
        onPaste={({ clipboardData }) =>
          clipboardData.getData("text") || attachments.add([...clipboardData.files])
        }
      />
      <div className="row tight">
        <FileButton label="Attach files" icon={Paperclip} iconOnly multiple onPick={attachments.add} />
        {!session && (
          <select
            aria-label="Harness"
            value={harness?.id ?? ""}
            onChange={(event) => {
              setChosenHarness(event.target.value);
              setChosenModel(undefined);
            }}
          >
            <option value="">Automatic</option>
            {harnesses?.map(({ id, name }) => (
              <option key={id} value={id}>
                {name}
              </option>
            ))}
          </select>
        )}
        {harnesses && <ModelPicker harnessId={harness?.id} value={model} onChange={setChosenModel} />}
        <span className="grow" />
        {isRunning && (
          <Button icon={Square} busy={stop.isPending} onClick={() => stop.mutate(session.id)}>
            Stop
          </Button>
        )}
        {(!isRunning || steerable) && (
          <Button
            type="submit"
            tone="primary"
            icon={steerable ? CornerDownRight : ArrowUp}
            busy={isSending}
            disabled={!canSend}
          >
            {steerable ? "Steer" : session ? "Send" : "Run"}
          </Button>
        )}
      </div>
    </form>
  );
  if (session) return form;
  return (
    <div className="stack tight starter">
      {form}
      <SetupBar setup={setup} task={canSend ? task : undefined} />
    </div>
  );
}
