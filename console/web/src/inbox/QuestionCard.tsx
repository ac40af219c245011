import { MessageCircleQuestionMark } from "lucide-react";
import { useAction } from "../api/cache";
import { api, data } from "../api/client";
import type { Question, Response } from "../api/schema";
import { useCan } from "../app/identity";
import { Badge } from "../ui/Badge";
import { Button } from "../ui/Button";
import { Expiry } from "../ui/Expiry";
import { Form } from "../ui/Form";
import { Input, TextArea } from "../ui/fields";
import { Problem } from "../ui/states";

const YES_OR_NO = [
  { id: "yes", label: "Yes" },
  { id: "no", label: "No" },
];
const AFFECTED = ["inbox", "sessions", "session", "turns"];

type Asked = { question: Question; responseId: string };

export function QuestionCard({ question, responseId, isPending }: Asked & { isPending: boolean }) {
  const { prompt, options = [], expires_at } = question;
  const canAnswer = useCan("run") && isPending;
  return (
    <section className="request" data-pending={isPending} aria-label="Question">
      <div className="row wrap">
        <MessageCircleQuestionMark />
        <span className="strong">Question</span>
        {isPending && <Badge tone="warn">Needs an answer</Badge>}
        {isPending && expires_at != null && <Expiry at={expires_at} />}
      </div>
      <p className="verbatim">{prompt}</p>
      {canAnswer ? (
        <Reply question={question} responseId={responseId} />
      ) : (
        options.length > 0 && <p className="muted">{options.map(({ label }) => label).join(" · ")}</p>
      )}
    </section>
  );
}

/** It needs no idempotency key, since a question takes one answer. So nothing of a secret is stored here. */
async function send({ question, responseId }: Asked, answer: string) {
  const params = { path: { response_id: responseId } };
  // The answer carries on the task that asked, so it keeps what that was set up with.
  const { model, instructions, text } = (await data(
    api.GET("/v1/responses/{response_id}", { params }),
  )) as Response;
  const input = [{ type: "input_response", input_request_id: question.id, answer }];
  await api.POST("/v1/responses", {
    body: { previous_response_id: responseId, input, model, instructions, text, background: true },
  });
}

function Reply(asked: Asked) {
  const { kind, options = [] } = asked.question;
  const choose = useAction((id: string) => send(asked, id), AFFECTED);

  if (kind === "free_text" || kind === "secret") {
    return (
      <Form submit="Answer" affects={AFFECTED} action={(form) => send(asked, form.exact("answer"))}>
        {kind === "secret" ? (
          <Input
            label="Secret"
            name="answer"
            type="password"
            autoComplete="new-password"
            required
            hint="It is never shown again. The agent gets it as a private file, which its commands can read."
          />
        ) : (
          <TextArea label="Your answer" name="answer" rows={2} required />
        )}
      </Form>
    );
  }
  return (
    <>
      <Problem error={choose.error} />
      <div className="row wrap options">
        {(options.length ? options : YES_OR_NO).map(({ id, label }) => (
          <Button
            key={id}
            busy={choose.isPending && choose.variables === id}
            onClick={() => choose.isPending || choose.mutate(id)}
          >
            {label}
          </Button>
        ))}
      </div>
    </>
  );
}
