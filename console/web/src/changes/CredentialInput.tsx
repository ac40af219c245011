import { useQuery } from "@tanstack/react-query";
import { useId } from "react";
import { secretsQuery } from "../api/queries";
import { useCan } from "../app/identity";
import { Input } from "../ui/fields";

/** The form’s field `credential`. It takes only a secret’s name, so that a pasted token goes nowhere. */
export function CredentialInput(props: { hint: string; defaultValue?: string }) {
  const list = useId();
  const secrets = useQuery({ ...secretsQuery, enabled: useCan("manage") }).data;
  return (
    <>
      <Input
        label="Credential"
        name="credential"
        list={list}
        placeholder="secret:NAME"
        pattern="\s*secret:\S+\s*"
        title="secret:NAME"
        autoComplete="off"
        {...props}
      />
      <datalist id={list}>
        {secrets?.map(({ name }) => (
          <option key={name} value={`secret:${name}`} />
        ))}
      </datalist>
    </>
  );
}
