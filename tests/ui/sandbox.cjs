// A git repository with scripted coding agents, and the built binary run inside it.
'use strict';

const { execFileSync, spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const readline = require('node:readline');

const TARGET = path.join(__dirname, '../../target');

class Sandbox {
  constructor() {
    this.home = fs.mkdtempSync(path.join(os.tmpdir(), 'subagents-'));
    this.options = { cwd: this.path('.'), env: { PATH: `${TARGET}/debug:${process.env.PATH}`, HOME: this.home, LANG: 'C.UTF-8' } };
    this.processes = [];
    for (const folder of ['repo/agents', 'repo/src', 'sessions']) fs.mkdirSync(path.join(this.home, folder), { recursive: true });
    const acp = JSON.stringify([`${TARGET}/debug/examples/scripted-acp-agent`, `${this.home}/sessions`]);
    this.write('agents/fixer.toml', `description = 'Fixes one bug, with a test'\nacp = ${acp}\nisolation = 'worktree'`);
    this.write('agents/lead.toml', `description = 'Hands out the bugs, one each'\nacp = ${acp}\nsubagents = ['fixer']`);
    this.write('agents/sh.toml', `description = 'Runs its input in a shell'\ncommand = ['sh', '-c', 'eval "$(cat)"']`);
    this.write('src/page.rs', 'pub fn last_page(items: usize, size: usize) -> usize {\n    items / size\n}\n');
    this.write('.gitignore', 'subagents.db*\n');
    this.run('sh', '-c', 'git init -q && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm first');
  }

  path(name) {
    return path.join(this.home, 'repo', name);
  }

  write(name, text) {
    fs.writeFileSync(this.path(name), text);
  }

  run(program, ...words) {
    return execFileSync(program, words, { ...this.options, encoding: 'utf8', stdio: 'pipe' });
  }

  json(...words) {
    return JSON.parse(this.run('subagents', ...words, '--json'));
  }

  start(...words) {
    const child = spawn('subagents', words, { ...this.options, stdio: ['ignore', 'pipe', 'ignore'] });
    child.ended = once(child, 'exit');
    this.processes.push(child);
    return child;
  }

  // The network is the test's own, so the port is free.
  async serve() {
    const server = this.start('ui', '--port', '7400');
    [server.url] = await once(readline.createInterface(server.stdout), 'line');
    return server;
  }

  async remove() {
    for (const child of this.processes) child.kill('SIGKILL');
    await Promise.all(this.processes.map((child) => child.ended));
    fs.rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }
}

async function eventually(what, holds) {
  for (const started = Date.now(); !holds(); await new Promise((resolve) => setTimeout(resolve, 50))) {
    if (Date.now() - started > 60_000) throw new Error(`it never came about that ${what}`);
  }
}

module.exports = { Sandbox, TARGET, eventually };
