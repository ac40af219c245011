import { useQuery } from "@tanstack/react-query";
import { LockKeyhole, Pencil, Plus } from "lucide-react";
import { api } from "../api/client";
import { secretsQuery } from "../api/queries";
import { DeleteButton } from "../ui/DeleteButton";
import { DialogButton } from "../ui/Dialog";
import { Form } from "../ui/Form";
import { Input } from "../ui/fields";
import { Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/states";
import { Table } from "../ui/Table";
import { Time } from "../ui/Time";

export function SecretsPage() {
  const query = useQuery(secretsQuery);
  const add = (
    <DialogButton title="Add a secret" label="Add secret" icon={Plus} tone="primary">
      <SecretForm />
    </DialogButton>
  );
  return (
    <Page
      title="Secrets"
      about="Credentials for MCP servers and repositories. They are encrypted, and no agent ever sees one."
      actions={add}
    >
      <Loaded query={query}>
        {(secrets) => (
          <Table
            label="Secrets"
            rows={secrets}
            rowKey={({ name }) => name}
            empty={
              <Empty icon={LockKeyhole} title="No secrets yet">
                Add one, and a harness or a task can use it as <code>secret:NAME</code>.
              </Empty>
            }
            columns={[
              { title: "Name", cell: ({ name }) => <span className="strong">{name}</span> },
              { title: "Use as", cell: ({ name }) => <span className="mono muted">secret:{name}</span> },
              { title: "Updated", cell: (secret) => <Time seconds={secret.updated_at} /> },
            ]}
            actions={({ name }) => (
              <>
                <DialogButton title={`Replace ${name}`} icon={Pencil}>
                  <SecretForm name={name} />
                </DialogButton>
                <DeleteButton
                  name={name}
                  affects={["secrets"]}
                  action={() => api.DELETE("/v1/secrets/{name}", { params: { path: { name } } })}
                >
                  Tasks will run without the MCP servers that use it, and it will no longer clone or push.
                </DeleteButton>
              </>
            )}
          />
        )}
      </Loaded>
    </Page>
  );
}

function SecretForm({ name }: { name?: string }) {
  return (
    <Form
      submit="Save"
      affects={["secrets"]}
      action={(form) =>
        api.PUT("/v1/secrets/{name}", {
          params: { path: { name: name ?? form.text("name") } },
          body: { value: form.exact("value") },
        })
      }
    >
      {!name && (
        <Input
          label="Name"
          name="name"
          required
          pattern="\s*[\w\-][\w.\-]*\s*"
          hint="Letters, digits, “-”, “_” and “.”. It replaces a secret of the same name."
        />
      )}
      <Input label="Value" name="value" type="password" autoComplete="new-password" required />
    </Form>
  );
}
