// Holds each tool call of Pi or Oh My Pi in a dialog, which the driver knows by its title.

export default function (pi) {
  pi.on('tool_call', async ({ toolCallId, toolName, input }, { ui, signal }) => {
    const answer = await ui.input('terret:permission', JSON.stringify({ toolCallId, toolName, input }), { signal })
    const { allowed, reason } = JSON.parse(answer ?? '{}')
    return allowed ? undefined : { block: true, reason }
  })
}
