// Empties the workspace's modules, for a CLI on Bun that would load and run them unasked.

// The agent's own commands are not to be affected.
delete process.env.BUN_OPTIONS

const filter = new RegExp(`^${RegExp.escape(process.cwd())}/`)
Bun.plugin({ name: 'terret', setup: (build) => build.onLoad({ filter }, () => ({ contents: '', loader: 'js' })) })
