import { Pencil, Send } from "lucide-react";
import { useLocation } from "wouter";
import { useAction } from "../api/cache";
import { api, data } from "../api/client";
import type { Webhook } from "../api/schema";
import { Button } from "../ui/Button";
import { DeleteButton } from "../ui/DeleteButton";
import { DialogButton } from "../ui/Dialog";
import { Page } from "../ui/Page";
import { Notice, Problem } from "../ui/states";
import { Deliveries, describeAttempt } from "./Deliveries";
import { describeEvents, EditWebhook } from "./WebhookForm";

export function WebhookPage({ webhook }: { webhook: Webhook }) {
  const [, navigate] = useLocation();
  const params = { path: { webhook_id: webhook.id } };
  const test = useAction(() => data(api.POST("/v1/webhooks/{webhook_id}/test", { params })), ["deliveries"]);
  const attempt = test.data?.attempts.at(-1);
  const arrived = test.data?.status === "succeeded";

  async function remove() {
    await api.DELETE("/v1/webhooks/{webhook_id}", { params });
    navigate("/webhooks", { replace: true });
  }

  const actions = (
    <>
      <Button icon={Send} busy={test.isPending} onClick={() => test.mutate()}>
        Send a test
      </Button>
      <DialogButton title="Edit the webhook" label="Edit" icon={Pencil}>
        <EditWebhook webhook={webhook} />
      </DialogButton>
      <DeleteButton name="webhook" action={remove} affects={["webhooks"]}>
        Its pending deliveries are not sent, and its log is erased.
      </DeleteButton>
    </>
  );
  const about = (
    <>
      <span className="block mono">{webhook.url}</span> {describeEvents(webhook)}
    </>
  );
  return (
    <Page title={webhook.description || "Webhook"} about={about} actions={actions}>
      {!webhook.enabled && (
        <Notice tone="warn">It is disabled: it gets no new events, and pending deliveries wait.</Notice>
      )}
      <Problem error={test.error} />
      {test.data && (
        <Notice tone={arrived ? "good" : "bad"}>
          {arrived ? "The test arrived" : "The test failed"}
          {attempt && `: ${describeAttempt(attempt)}`}
        </Notice>
      )}
      <Deliveries webhookId={webhook.id} />
    </Page>
  );
}
