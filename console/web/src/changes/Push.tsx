import { GitBranchPlus } from "lucide-react";
import { useState } from "react";
import { api, data } from "../api/client";
import type { Push as Pushed, Session } from "../api/schema";
import { CopyField } from "../ui/CopyButton";
import { DialogButton } from "../ui/Dialog";
import { Form, type Values } from "../ui/Form";
import { Input, TextArea } from "../ui/fields";
import { Notice } from "../ui/states";
import { CredentialInput } from "./CredentialInput";

export function Push({ session }: { session: Session }) {
  return (
    <DialogButton title="Push a new branch" label="Push" icon={GitBranchPlus} tone="primary">
      <PushForm session={session} />
    </DialogButton>
  );
}

function PushForm({ session: { id, title, repository } }: { session: Session }) {
  const [pushed, setPushed] = useState<Pushed>();

  async function push(form: Values) {
    const [name, email] = [form.text("name"), form.text("email")];
    if (!name !== !email) throw new Error("An author needs both a name and an email address.");
    const body = {
      branch: form.text("branch"),
      message: form.text("message"),
      author: name ? { name, email } : undefined,
      credential: form.text("credential") || undefined,
    };
    setPushed(
      await data(api.POST("/v1/sessions/{session_id}/push", { params: { path: { session_id: id } }, body })),
    );
  }

  if (pushed) {
    return (
      <div className="stack">
        <Notice tone="good">
          Pushed <code>{pushed.branch}</code> to {pushed.url} as this commit:
        </Notice>
        <CopyField label="Commit" text={pushed.commit} />
      </div>
    );
  }
  return (
    <Form submit="Push" action={push} staysOpen>
      <p className="muted">The whole session’s change becomes one commit in {repository?.url}.</p>
      <Input label="Branch" name="branch" hint="It must not exist yet." required />
      <TextArea label="Commit message" name="message" defaultValue={title} required />
      <div className="columns">
        <Input label="Author’s name" name="name" placeholder="Optional" />
        <Input label="Author’s email" name="email" type="email" placeholder="Optional" />
      </div>
      <CredentialInput
        hint={
          repository?.credential
            ? `Left empty, it is ${repository.credential}.`
            : "One that may write to the repository."
        }
      />
    </Form>
  );
}
