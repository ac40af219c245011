import type { Hunk } from "../api/schema";
import { Exact } from "../text/Exact";

const KINDS: Record<string, string> = { "+": "added", "-": "removed", "\\": "aside" };

function rowsOf({ lines, old_start, new_start }: Hunk) {
  let [before, after] = [old_start, new_start];
  return lines.map((line, key) => {
    const sign = line.charAt(0);
    return {
      key,
      sign,
      text: line.slice(1),
      before: sign === " " || sign === "-" ? before++ : undefined,
      after: sign === " " || sign === "+" ? after++ : undefined,
    };
  });
}

export function Hunks({ of: hunks }: { of: Hunk[] }) {
  return (
    <table className="hunks mono">
      {hunks.map((hunk) => (
        <tbody key={`${hunk.old_start} ${hunk.new_start}`}>
          <tr className="hunk-head">
            <td
              colSpan={4}
            >{`@@ -${hunk.old_start},${hunk.old_lines} +${hunk.new_start},${hunk.new_lines} @@`}</td>
          </tr>
          {rowsOf(hunk).map(({ key, sign, text, before, after }) => (
            <tr key={key} className={KINDS[sign]}>
              <td className="gutter">{before}</td>
              <td className="gutter">{after}</td>
              <td className="gutter sign">{sign}</td>
              <td className="line">
                <Exact text={text} />
              </td>
            </tr>
          ))}
        </tbody>
      ))}
    </table>
  );
}
