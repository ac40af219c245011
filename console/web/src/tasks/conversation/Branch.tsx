import { Split } from "lucide-react";
import { useLocation } from "wouter";
import type { Response } from "../../api/schema";
import { DialogButton } from "../../ui/Dialog";
import { Form, type Values } from "../../ui/Form";
import { TextArea } from "../../ui/fields";
import { useStartTask } from "../composer/useStartTask";
import { HarnessSelect } from "./HarnessSelect";

export function Branch({ response: { id, model, metadata } }: { response: Response }) {
  const [, navigate] = useLocation();
  const start = useStartTask();

  async function branch(form: Values) {
    const started = await start.mutateAsync({
      previous_response_id: id,
      branch: true,
      input: form.exact("input"),
      model,
      metadata: { harness_id: form.text("harness") },
    });
    navigate(`/tasks/${started.metadata.session_id}`);
  }

  return (
    <DialogButton title="Branch from this task" label="Branch" icon={Split} tone="quiet">
      <Form submit="Branch" action={branch}>
        <p className="muted">
          A new session starts with the files and the conversation as this task left them. This one does not
          change.
        </p>
        <TextArea label="Task" name="input" required />
        <HarnessSelect
          current={metadata.harness_id}
          hint="Its agent is told the prompts and answers, without tool calls."
        />
      </Form>
    </DialogButton>
  );
}
