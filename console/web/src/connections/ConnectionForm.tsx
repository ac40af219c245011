import { Plus } from "lucide-react";
import { useState } from "react";
import { refresh } from "../api/cache";
import { api, data } from "../api/client";
import type { InTenant } from "../api/queries";
import type { Connection, ModelApi, Provider } from "../api/schema";
import { useCan } from "../app/identity";
import type { Tone } from "../ui/Button";
import { DialogButton } from "../ui/Dialog";
import { Form, type Values } from "../ui/Form";
import { Checkbox, Input, Options, Select, TextArea } from "../ui/fields";
import { formatPairs, parsePairs } from "../ui/pairs";
import { AFFECTED, FORMATS, PROVIDERS } from "./providers";

export function AddConnection({ tenant = {}, tone }: { tenant?: InTenant; tone?: Tone }) {
  return (
    <DialogButton title="Add a connection" label="Add connection" icon={Plus} tone={tone}>
      <ConnectionForm tenant={tenant} />
    </DialogButton>
  );
}

export function testConnection(connection_id: string, tenant: InTenant) {
  return data(
    api.POST("/v1/connections/{connection_id}/test", { params: { path: { connection_id }, query: tenant } }),
  );
}

export function ConnectionForm({ tenant, connection }: { tenant: InTenant; connection?: Connection }) {
  const isOperator = useCan("operator");
  // After a failed test, the form goes on to edit what it has just made.
  const [saved, setSaved] = useState(connection);
  const [provider, setProvider] = useState<Provider>(connection?.provider ?? "anthropic");
  const { url } = PROVIDERS[provider];

  async function save(form: Values) {
    const body = {
      name: saved?.name ?? (form.text("name") || provider),
      provider,
      api_key: form.text("key") || undefined,
      base_url: form.text("url") || undefined,
      api: (form.text("api") as ModelApi) || undefined,
      models: form.text("models") ? form.list("models") : undefined,
      aliases: parsePairs(form.text("aliases"), "=", "the aliases"),
      shared: saved?.shared ?? form.checked("shared").length > 0,
    };
    const stored = await data(
      saved
        ? api.PUT("/v1/connections/{connection_id}", {
            params: { path: { connection_id: saved.id }, query: tenant },
            body,
          })
        : api.POST("/v1/connections", { params: { query: tenant }, body }),
    );
    setSaved(stored);
    const trial = await testConnection(stored.id, tenant).catch((error: Error) => ({
      ok: false,
      problem: error.message,
    }));
    if (trial.ok) return;
    refresh(...AFFECTED);
    throw new Error(`It is saved, but its test failed. ${trial.problem}`);
  }

  const address = (
    <Input
      label="Base URL"
      name="url"
      type="url"
      required={url !== undefined}
      placeholder={url ?? "The provider’s own"}
      defaultValue={connection?.base_url ?? ""}
    />
  );
  return (
    <Form submit="Save and test" action={save} affects={AFFECTED}>
      <div className="columns">
        <Select
          label="Provider"
          value={provider}
          onChange={(event) => setProvider(event.target.value as Provider)}
        >
          {Object.entries(PROVIDERS).map(([id, { label }]) => (
            <option key={id} value={id}>
              {label}
            </option>
          ))}
        </Select>
        <Input
          label="Name"
          name="name"
          placeholder={provider}
          defaultValue={connection?.name}
          disabled={saved !== undefined}
        />
      </div>
      <Input
        label="API key"
        name="key"
        type="password"
        autoComplete="new-password"
        required={!saved && provider !== "compatible"}
        hint={
          saved ? "Leave it empty to keep the stored one." : "The test makes one model call of a few tokens."
        }
      />
      {url && address}
      {isOperator && !saved && (
        <Checkbox
          label="Share with every tenant"
          name="shared"
          hint="A shared connection may also be at a private address."
        />
      )}
      <details className="advanced">
        <summary>Advanced</summary>
        <div className="stack">
          {!url && address}
          <Select label="Format" name="api" defaultValue={connection?.api ?? ""}>
            <Options of={{ "": "Automatic", ...FORMATS }} />
          </Select>
          <Input
            label="Models"
            name="models"
            placeholder="The provider’s own list"
            defaultValue={connection?.models?.join(", ")}
            hint="The provider’s ids, separated by commas."
          />
          <TextArea
            label="Aliases"
            name="aliases"
            className="mono"
            placeholder="gpt-5.5 = my-deployment"
            defaultValue={formatPairs(connection?.aliases, " = ")}
          />
        </div>
      </details>
    </Form>
  );
}
