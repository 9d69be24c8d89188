// Runs one program inside the sandbox of the npm package `@anthropic-ai/sandbox-runtime`. This file itself runs outside.
//
// The package's own command, `srt`, does not say what it has blocked, and exits with 0 if its program dies of SIGTERM.
//
// Its arguments are the program's words, and SUBAGENTS_SANDBOX_PLAN has the JSON of a `Plan`.
import { spawn } from 'node:child_process'
import { appendFileSync, existsSync, readFileSync, realpathSync } from 'node:fs'
import { constants } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'

const CANNOT_START = 125
const OLDEST_VERSION = '0.0.84'
const MOST_REPORTS = 100
// The system's own files, Python's compiled modules, and two places that Claude Code does well without.
const ROUTINE = /^\/(proc|dev|sys)\/|\/__pycache__\b|^\/tmp\/cc-socks-|\/\.claude\/state\//
const plan = JSON.parse(process.env.SUBAGENTS_SANDBOX_PLAN)

function checkVersion() {
  const { version } = JSON.parse(readFileSync(join(plan.package, 'package.json'), 'utf8'))
  if (version.localeCompare(OLDEST_VERSION, 'en', { numeric: true }) < 0) {
    throw new Error(`srt is at version ${version}, and must be at ${OLDEST_VERSION} or later`)
  }
}

function settings() {
  const literal = (paths) => paths.map((path) => ({ path, literal: true }))
  const ownPorts = plan.ports.flatMap((port) => ['localhost', '127.0.0.1', '[::1]'].map((name) => `${name}:${port}`))
  return {
    network: { allowedDomains: [...plan.hosts, ...ownPorts], deniedDomains: [], allowLocalPorts: plan.ports },
    filesystem: {
      denyRead: literal(plan.hidden),
      allowRead: literal(plan.readable),
      allowWrite: literal(plan.writable),
      denyWrite: literal(plan.read_only),
    },
  }
}

// What a line of the package's says was blocked. It gives nothing for the attempts that every program makes.
function describe(line) {
  const [, action, target] = line.match(/deny(?:\(\d+\))? (\S+) (.*)/) ?? []
  if (target === undefined) return undefined
  if (!target.startsWith('/')) return action.startsWith('network') ? `connect to ${target.split(' ')[0]}` : undefined
  const isRoutine = ROUTINE.test(target) || (action.startsWith('mkdir') && existsSync(target))
  return isRoutine ? undefined : `${action.includes('read') ? 'read' : 'write to'} ${target}`
}

function reportWhatIsBlocked(store) {
  const reported = { connect: new Set(), other: new Set() }
  store.subscribe((violations) => {
    const what = describe(violations.at(-1)?.line ?? '')
    const ofItsKind = what?.startsWith('connect') ? reported.connect : reported.other
    if (what === undefined || ofItsKind.has(what) || ofItsKind.size >= MOST_REPORTS) return
    ofItsKind.add(what)
    appendFileSync(join(plan.control, 'blocked'), `${what}\n`)
  })
}

// The words travel in variables, so that no shell reads them.
function variablesInside(folder) {
  const variables = { ...process.env, SUBAGENTS_SANDBOX_FOLDER: folder, SUBAGENTS_SANDBOX_PORTS: plan.ports.join(' ') }
  for (const [place, word] of process.argv.slice(2).entries()) {
    variables[`SUBAGENTS_SANDBOX_WORD_${place}`] = word
  }
  variables.SUBAGENTS_SANDBOX_ENTER = join(plan.control, 'enter.sh')
  for (const name of Object.keys(variables)) {
    // Our own way out may have a password.
    if (/^(https?|all|ftp)_proxy$/i.test(name)) delete variables[name]
  }
  return variables
}

async function run() {
  // The package puts placeholders into its current folder if that can be written, so that must not be the agent's.
  const folder = process.cwd() === realpathSync(plan.control) ? plan.folder : process.cwd()
  process.chdir(plan.control)
  process.env.TMPDIR = plan.control
  checkVersion()
  const library = await import(pathToFileURL(join(plan.package, 'dist/index.js')))
  const manager = library.SandboxManager
  const watchesFiles = true
  await manager.initialize(library.SandboxRuntimeConfigSchema.parse(settings()), undefined, watchesFiles)
  const lacksFilter = manager.checkDependencies().warnings.find((warning) => warning.includes('seccomp'))
  if (lacksFilter) throw new Error(lacksFilter)
  reportWhatIsBlocked(manager.getSandboxViolationStore())

  // The id becomes the proxy's user name, in Base64. With this length it needs no padding, which a URL would escape.
  const line = await manager.wrapWithSandbox('exec /bin/sh "$SUBAGENTS_SANDBOX_ENTER"', undefined, undefined, undefined, {
    commandId: 'subagents',
  })
  const program = spawn(line, { shell: true, stdio: 'inherit', env: variablesInside(folder) })
  process.on('SIGTERM', () => process.exit(128 + constants.signals.SIGTERM))
  return new Promise((resolve, reject) => {
    program.on('error', reject)
    program.on('exit', (code, signal) => resolve(code ?? 128 + constants.signals[signal]))
  })
}

try {
  const code = await run()
  // The last reports may still be on their way.
  await new Promise(setImmediate)
  process.exit(code)
} catch (error) {
  console.error(`the sandbox cannot start: ${error.message}`)
  process.exit(CANNOT_START)
}
