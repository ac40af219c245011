// Lets a script inside an ACP agent make requests of its own, on the agent's input and output.

import { AsyncLocalStorage } from 'node:async_hooks'
import { createRequire, syncBuiltinESMExports } from 'node:module'
import { isAbsolute, resolve as absolute } from 'node:path'

// Some agents redirect it later.
const write = process.stdout.write.bind(process.stdout)
const waiting = new Map()
const inFileTool = new AsyncLocalStorage()
let requestsMade = 0

function listen() {
  let unfinished = ''
  const decoder = new TextDecoder()
  process.stdin.on('data', (chunk) => {
    const lines = (unfinished + (typeof chunk === 'string' ? chunk : decoder.decode(chunk, { stream: true }))).split('\n')
    unfinished = lines.pop()
    for (const line of lines.filter((line) => line.includes('"id":"terret-'))) {
      const { id, result } = JSON.parse(line)
      waiting.get(id)?.(result)
      waiting.delete(id)
    }
  })
}

export function request(method, params) {
  // Any sooner, and input would flow before the agent reads it.
  if (requestsMade === 0) listen()
  const id = `terret-${++requestsMade}`
  write(JSON.stringify({ jsonrpc: '2.0', id, method, params }) + '\n')
  return new Promise((resolve) => waiting.set(id, resolve))
}

// Resolves to the reason if the call is denied.
export async function denial(toolName, rawInput, toolCallId) {
  const options = ['allow_once', 'reject_once'].map((kind) => ({ optionId: kind, kind }))
  const answer = await request('_terret/permission', { toolCall: { toolCallId, rawInput, _meta: { toolName } }, options })
  return answer?.outcome.optionId === 'allow_once' ? undefined : answer?._meta?.reason || 'The call was not allowed.'
}

// For Gemini CLI and its fork, which look a tool up and build an invocation for every call, also in subagents.
export function holdInvocations(registry) {
  const { getTool, ensureTool } = registry
  registry.getTool = function (...args) {
    return held(getTool.apply(this, args))
  }
  if (ensureTool) registry.ensureTool = (...args) => ensureTool.apply(registry, args).then(held)
  return registry
}

function held(tool) {
  if (!tool || tool.build.asks) return tool
  const { build } = tool
  tool.build = function (params, ...rest) {
    const invocation = inFileTool.run(Boolean(params.file_path), () => build.call(this, params, ...rest))
    const { execute } = invocation
    invocation.execute = async (...args) => {
      // It searches for a file that is not where it was said to be, and the policy would not see which.
      const [given, found] = [params.file_path, invocation.resolvedPath]
      if (given && found && !isAbsolute(given) && found !== absolute(given)) throw new Error(`Give the whole path: ${found}`)
      const reason = await denial(this.name, params)
      if (reason) throw new Error(reason)
      return inFileTool.run(Boolean(given), () => execute.apply(invocation, args))
    }
    return invocation
  }
  tool.build.asks = true
  return tool
}

// For an agent with no switch to ignore a workspace's settings, whose hooks and servers would run unasked.
export function hideFromSettingsLoaders(names) {
  // In Bun, an import would fix the module's exports as they are now.
  const fs = createRequire(import.meta.url)('node:fs')
  const hidden = names.map((name) => `${process.cwd()}/${name}/`)
  const isHidden = (path) => typeof path === 'string' && hidden.some((prefix) => `${path}/`.startsWith(prefix))
  const visible = (path) => (isHidden(path) && !inFileTool.getStore() ? '' : path)
  for (const [module, readers] of [[fs, ['existsSync', 'readFileSync', 'readdirSync']], [fs.promises, ['readdir']]]) {
    for (const reader of readers) {
      const read = module[reader]
      module[reader] = (path, ...rest) => read(visible(path), ...rest)
    }
  }
  syncBuiltinESMExports()
}
