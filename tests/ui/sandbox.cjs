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
    this.options = { cwd: this.path('.'), env: { ...process.env, PATH: `${TARGET}/debug:${process.env.PATH}`, HOME: this.home } };
    this.processes = [];
    fs.mkdirSync(path.join(this.home, 'sessions'));
    const acp = JSON.stringify([`${TARGET}/debug/examples/scripted-acp-agent`, `${this.home}/sessions`]);
    this.write('agents/fixer.toml', `description = 'Fixes one bug, with a test'\nacp = ${acp}\nisolation = 'worktree'\non_crash = 'resume'`);
    this.write('agents/lead.toml', `description = 'Hands out the bugs, one each'\nacp = ${acp}\nsubagents = ['fixer']`);
    this.write('agents/sh.toml', `description = 'Runs its input in a shell'\ncommand = ['sh', '-c', 'eval "$(cat)"']`);
    this.write('src/page.rs', 'pub fn last_page(items: usize, size: usize) -> usize {\n    items / size\n}\n');
    this.sh('git init -qb main && git config user.name test && git config user.email test@example.invalid');
    this.commit('First');
  }

  path(name) {
    return path.join(this.home, 'repo', name);
  }

  write(name, text) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), text);
  }

  has(name) {
    return fs.existsSync(this.path(name));
  }

  // A shell command that waits until the test has written this file.
  until(name) {
    return `until [ -e ${this.path(name)} ]; do sleep 0.05; done`;
  }

  commit(title) {
    this.sh(`git add -A && git commit -qm '${title}'`);
  }

  sh(command) {
    return this.run('sh', '-c', command).trim();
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

  async serve(...flags) {
    const server = this.start('ui', ...flags);
    [server.url] = await once(readline.createInterface(server.stdout), 'line');
    return server;
  }

  async remove() {
    for (const child of this.processes) child.kill('SIGKILL');
    await Promise.all(this.processes.map((child) => child.ended));
    // The page starts processes in the background.
    for (const id of fs.readdirSync('/proc').filter((name) => /^\d+$/.test(name))) {
      try {
        if (fs.readlinkSync(`/proc/${id}/cwd`).startsWith(this.home)) process.kill(Number(id), 'SIGKILL');
      } catch {
        // It has ended meanwhile.
      }
    }
    fs.rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }
}

async function eventually(what, holds) {
  for (const started = Date.now(); !(await holds()); await new Promise((resolve) => setTimeout(resolve, 50))) {
    if (Date.now() - started > 60_000) throw new Error(`it never came about that ${what}`);
  }
}

module.exports = { Sandbox, TARGET, eventually };
