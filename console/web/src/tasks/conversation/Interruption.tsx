import { RotateCw } from "lucide-react";
import type { Response } from "../../api/schema";
import { useCan } from "../../app/identity";
import { DialogButton } from "../../ui/Dialog";
import { Form, type Values } from "../../ui/Form";
import { TextArea } from "../../ui/fields";
import { Notice } from "../../ui/states";
import { useStartTask } from "../composer/useStartTask";

const WORKSPACES: Record<string, string> = {
  kept: "Its files are as it left them.",
  checkpoint: "Its files are back as they were last saved, so its latest changes are gone.",
  lost: "Its files were lost.",
};

export const isInterrupted = ({ error }: Response) => error?.detail?.reason === "interrupted";

/** Only a session’s last task can be resumed. */
export function Interruption({ response, isLast }: { response: Response; isLast: boolean }) {
  const canResume = useCan("run") && isLast;
  const { message, detail } = response.error ?? {};
  return (
    <Notice tone="warn" action={canResume && <Resume id={response.id} />}>
      {message} {WORKSPACES[String(detail?.workspace)]}
    </Notice>
  );
}

function Resume({ id }: { id: string }) {
  const start = useStartTask();
  const resume = (values: Values) =>
    start.mutateAsync({
      previous_response_id: id,
      input: [{ type: "resume", note: values.text("note") || undefined }],
    });
  return (
    <DialogButton title="Resume the task" label="Resume" icon={RotateCw}>
      <Form submit="Resume" action={resume}>
        <p>
          The agent is told that it was cut off, and carries on. A step that was under way may have taken
          effect, and could be done twice.
        </p>
        <TextArea label="Note" name="note" hint="Optional. Say what it should check or leave out." />
      </Form>
    </DialogButton>
  );
}
