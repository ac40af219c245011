/** Controls and spaces but the usual three, and what is invisible or turns the text around. */
const HIDDEN = /((?:(?![\t\n ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}])+)/u;

const name = (character: string) =>
  character === "\r" ? "CR" : `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;

/** Text that somebody is to vouch for, in which no character can hide. */
export function Exact({ text }: { text: string }) {
  return text.split(HIDDEN).map((part, index) =>
    index % 2 ? (
      <span key={index} className="control">
        {[...part].map(name).join(" ")}
      </span>
    ) : (
      part
    ),
  );
}
