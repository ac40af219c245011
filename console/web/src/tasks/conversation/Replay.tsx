import { useQuery } from "@tanstack/react-query";
import { Repeat2 } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { api, data } from "../../api/client";
import { once } from "../../api/idempotency";
import { modelsQuery } from "../../api/queries";
import type { ReplayRequest, Response } from "../../api/schema";
import { DialogButton } from "../../ui/Dialog";
import { Form, type Values } from "../../ui/Form";
import { Options, Select, TextArea } from "../../ui/fields";
import { Loaded } from "../../ui/states";
import { HarnessSelect } from "./HarnessSelect";

const CHANGES = {
  nothing: "Nothing",
  harness: "The harness",
  model: "The model",
  input: "The prompt",
  instructions: "The instructions",
};
type Change = keyof typeof CHANGES;

type Props = { response: Response; prompt: string };

export function Replay(props: Props) {
  return (
    <DialogButton title="Replay this task" label="Replay" icon={Repeat2} tone="quiet">
      <ReplayForm {...props} />
    </DialogButton>
  );
}

function ReplayForm({ response, prompt }: Props) {
  const [, navigate] = useLocation();
  const [change, setChange] = useState<Change>("nothing");

  async function replay(form: Values) {
    const body: ReplayRequest = { background: true };
    if (change !== "nothing") body[change === "harness" ? "harness_id" : change] = form.exact(change);
    const path = { response_id: response.id };
    const started = (await once([path, body], (header) =>
      data(api.POST("/v1/responses/{response_id}/replay", { params: { path, header }, body })),
    )) as Response;
    navigate(`/tasks/${started.metadata.session_id}`);
  }

  return (
    <Form submit="Replay" action={replay} affects={["sessions"]}>
      <p className="muted">
        It runs again in a new session, from the files and the conversation that it found. Whatever the agent
        did outside its workspace, it may do again.
      </p>
      <Select label="Change" value={change} onChange={({ target }) => setChange(target.value as Change)}>
        <Options of={CHANGES} />
      </Select>
      {change === "harness" && (
        <HarnessSelect current={response.metadata.harness_id} hint="It keeps the model if it serves it." />
      )}
      {change === "model" && <ModelSelect response={response} />}
      {change === "input" && <TextArea label="Prompt" name="input" defaultValue={prompt} rows={5} required />}
      {change === "instructions" && (
        <TextArea
          label="Instructions"
          name="instructions"
          defaultValue={response.instructions ?? ""}
          rows={5}
        />
      )}
    </Form>
  );
}

function ModelSelect({ response: { model, metadata } }: { response: Response }) {
  return (
    <Loaded query={useQuery(modelsQuery(metadata.harness_id))}>
      {({ models }) => (
        <Select label="Model" name="model" defaultValue={model} required>
          {models
            .filter(({ available }) => available)
            .map(({ id }) => (
              <option key={id}>{id}</option>
            ))}
        </Select>
      )}
    </Loaded>
  );
}
