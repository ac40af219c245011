import { useQuery } from "@tanstack/react-query";
import { harnessesQuery } from "../../api/queries";
import { Select } from "../../ui/fields";
import { Loaded } from "../../ui/states";

/** The form’s field `harness`, which starts on the one that ran the task. */
export function HarnessSelect({ current, hint }: { current: string; hint: string }) {
  return (
    <Loaded query={useQuery(harnessesQuery)}>
      {(harnesses) => (
        <Select label="Harness" name="harness" defaultValue={current} hint={hint} required>
          {harnesses.map(({ id, name }) => (
            <option key={id} value={id}>
              {name}
            </option>
          ))}
        </Select>
      )}
    </Loaded>
  );
}
